"""A model in the operations that SCIP takes as expressions, with binary variables for all else."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...convexity.cone_builder import Block
from ...convexity.respelling import Respelling, is_interpolation
from ...graph.folding import fold, largest_child
from ...graph.memo import Memo
from ...graph.model import IMPLIED, Model
from ...graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ...graph.normal import Substitution, simplify
from .kinks import Kinks

WAVES = (cp.nlp.sin, cp.nlp.cos)


def _applied(function: type, a: Nodes) -> Nodes:
    return a.graph.map(function(cp.Variable()), a)


# Elementwise atoms in SCIP's operations.
_SPELLINGS: dict[type, Callable[[Nodes], Nodes]] = {
    cp.xexp: lambda a: a * a.apply(Kind.EXP),
    cp.nlp.sinh: lambda a: (a.apply(Kind.EXP) - (-a).apply(Kind.EXP)) / 2,
    cp.nlp.tanh: lambda a: 1 - 2 / ((2 * a).apply(Kind.EXP) + 1),
    cp.nlp.atanh: lambda a: ((1 + a).apply(Kind.LOG) - (1 - a).apply(Kind.LOG)) / 2,
    cp.nlp.tan: lambda a: _applied(cp.nlp.sin, a) / _applied(cp.nlp.cos, a),
}


class SmoothForm(Kinks):
    """Its bounds are not affine: sums, products, powers, abs, exp, log, sin and cos stay as they are."""

    def __init__(self, model: Model, highest: Callable[[Nodes], Array]) -> None:
        self._standins = Memo()
        super().__init__(model, highest)

    def lifted(self) -> "tuple[Model, Array] | str":
        """The model in the old variables and then the new, and each row's narrow clearance; or why there is none."""
        model = self.model
        objective = self.upper(model.objective)
        self.add("nonneg", self.exact(model.open_domains))
        self.canonicalise()
        if reason := self._obstacle_to_scip():
            return reason
        lists = [_as_rows(block) for block in self.blocks]
        counts = list(map(len, lists))
        rows = simplify(self.graph.concatenate(lists))
        narrow = {edge.block: edge.narrow for edge in self.edges}
        clearances = [narrow.get(block, np.zeros(count)) for block, count in zip(self.blocks, counts)]

        below = rows.at(self.graph.below(np.append(rows.ids, objective.ids)))
        added = below[below.kind == Kind.VARIABLE].without(model.variables)
        lifted = model.extended(added)
        lifted = lifted.edited(
            objective=simplify(objective),
            rows=rows,
            equal=np.repeat([block.cone == "zero" for block in self.blocks], counts),
            origin=np.full(len(rows), IMPLIED),
            integer=np.isin(lifted.variables.ids, self.whole.ids),
            memberships=(),
            domains=rows[:0],
        )
        return lifted, np.concatenate(clearances)

    def _obstacle_to_scip(self) -> str | None:
        if len(self.model.partial_atoms) or any(block.cone == "psd" for block in self.blocks):
            return "SCIP takes no semidefinite constraint"
        if self.faults:
            return self.obstacle() or self.explain(self.faults[0].marks[0])
        return self.obstacle()

    def prepared(self, nodes: Nodes) -> Nodes:
        """SCIP does best with terms as they were typed, unless it cannot take them or they have no finite range."""
        terms = simplify(nodes).terms()
        atoms = nodes.at(terms.node)
        atoms = atoms.updated(atoms.kind == Kind.MAP, self._spelled_out(atoms[atoms.kind == Kind.MAP]))
        low, high = self.ranges.of(atoms)
        has_logarithm = _has_logarithm(atoms)
        is_respelled = is_interpolation(atoms) | (has_logarithm & ~np.isfinite(high - low))
        atoms = atoms.updated(is_respelled, Respelling(self.ranges)(atoms[is_respelled]))
        return self.with_groups_bounded(simplify(atoms.sums(terms)))

    def _spelled_out(self, maps: Nodes) -> Nodes:
        places = maps.children().weight.astype(int)
        arguments = maps.inner()
        for place in np.unique(places):
            if spelling := _SPELLINGS.get(type(self.graph.functions[place])):
                maps = maps.updated(places == place, spelling(arguments[places == place]))
        return maps

    def _equalities(self, rows: Nodes) -> Nodes:
        return self.exact(rows)

    def _squares(self, nodes: Nodes) -> tuple[Nodes, Nodes]:
        return nodes.at(np.full(len(nodes), ZERO)), nodes

    def _bound(self, atoms: Nodes, side: int) -> Nodes:
        is_rough = _is_rough(atoms)
        bounds = atoms.updated(is_rough, super()._bound(atoms[is_rough], side))
        return bounds.updated(~is_rough, self.exact(atoms[~is_rough]) * side)

    def exact(self, nodes: Nodes, reason: str = "") -> Nodes:
        """The expressions with a variable for each outermost atom that SCIP lacks, tied to it from both sides."""
        nodes = simplify(nodes)
        rough = _outermost_rough(nodes)
        if not len(rough):
            return nodes
        new = rough[self._standins[rough.ids] < 0]
        t = self.graph.variables(len(new))
        self._standins[new.ids] = t.ids
        low, high = self.ends(new)
        self.add("nonneg", self.graph.concatenate([t - self.upper(new), self.lower(new) - t]))
        self.add("nonneg", t[np.isfinite(low)] - low[np.isfinite(low)])
        self.add("nonneg", high[np.isfinite(high)] - t[np.isfinite(high)])
        return Substitution(rough, rough.at(self._standins[rough.ids]))(nodes)


def _is_rough(nodes: Nodes) -> Array:
    is_rough = np.isin(nodes.kind, (Kind.MAX, Kind.NONZERO, Kind.OUTPUT))
    is_map = nodes.kind == Kind.MAP
    functions = (nodes.graph.functions[int(place)] for place in nodes[is_map].children().weight)
    is_rough[is_map] = [not isinstance(function, WAVES) for function in functions]
    return is_rough


def _outermost_rough(nodes: Nodes) -> Nodes:
    found = [nodes[:0]]
    while len(nodes):
        nodes = nodes[~nodes.is_affine()].distinct()
        is_rough = _is_rough(nodes)
        found.append(nodes[is_rough])
        nodes = nodes[~is_rough].inner()
    return nodes.graph.concatenate(found).distinct()


def _has_logarithm(nodes: Nodes) -> Array:
    found = nodes.graph.kind[: nodes.graph.size] == Kind.LOG
    return fold(nodes, found, otherwise=lambda layer, inner: found[layer.index] | largest_child(layer, inner))


def _as_rows(block: Block) -> Nodes:
    """Expressions that are at most zero, or zero, where the block's rows lie in their cones."""
    rows = block.rows
    graph = rows.graph
    if block.cone == "soc":
        lists = Terms.counted(block.data, rows.ids, np.ones(len(rows)))
        place = np.arange(len(rows)) - np.searchsorted(lists.row, lists.row)
        u = rows[place == 0]
        v = rows[place == 1]
        squares = (rows[place > 1] ** 2).sums(lists[place > 1])
        return graph.concatenate([squares - u * v, -u, -v])
    if block.cone not in ("exp", "power"):
        return -rows
    x, y, z = rows[::3], rows[1::3], rows[2::3]
    if block.cone == "power":
        return graph.concatenate([z.apply(Kind.ABS) - x**block.data * y ** (1 - block.data), -x, -y])
    is_plain = simplify(y).ids == ONE
    excess = (x + y.apply(Kind.ENTROPY, z)).updated(is_plain, (x.apply(Kind.EXP) - z)[is_plain])
    return graph.concatenate([excess, -y, -z])
