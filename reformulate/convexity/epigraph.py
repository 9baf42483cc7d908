"""Convexity, shown by construction: an affine bound on each expression, and the cones that enforce it.

These are CVXPY's composition rules, applied to the normal form and with signs taken from the
constraints. Where no rule applies the bound is a free variable, marked with the fault.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..forms.ratio import magnitudes
from ..graph.nodes import ZERO, Call, Kind, Memo, Nodes, Terms
from ..graph.normal import are_equal, factors
from ..graph.quadratic import Quadratic, as_squares
from ..graph.ranges import Ranges
from ..graph.text import show, show_range
from .cone_builder import ConeBuilder
from .perspective import Perspectives
from .respelling import Respelling

_SHAPE = {1: "convex", -1: "concave"}


class Shape(Enum):
    """Which rule showed a term to be convex, where CVXPY would need an atom for it."""

    SQUARES = auto()
    LOG_SUM_EXP = auto()
    ROOT = auto()
    QUOTIENT = auto()
    GEOMETRIC_MEAN = auto()
    POWER_MEAN = auto()
    PERSPECTIVE = auto()


@dataclass(frozen=True, eq=False)
class Fault:
    """A batch of subexpressions that are not convex (side 1) or not concave (side -1), as they need to be.

    `unsigned` holds, for each, the factor whose sign would have to be known.
    """

    marks: Array
    nodes: Nodes
    side: int
    reason: str
    unsigned: Nodes | None


class Epigraph(ConeBuilder):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__(ranges.graph)
        self.ranges, self.respelling = ranges, Respelling(ranges)
        self.faults: list[Fault] = []
        self.shapes: list[tuple[Shape, Nodes]] = []
        self._bounds = {1: Memo(), -1: Memo()}
        self._marks = Memo()  # for each new variable, the fault that it rests on

    def upper(self, nodes: Nodes) -> Nodes:
        """Affine nodes that the cones keep above these, and that can meet them."""
        nodes = self.prepared(nodes)
        if nodes.is_affine().all():
            return nodes
        squares, rest = self._squares(nodes)
        terms = rest.terms()
        bounds = nodes.at(terms.node)
        for side in (1, -1):
            chosen = (np.sign(terms.weight) == side) & (bounds.kind > Kind.VARIABLE)
            bounds = (
                bounds.updated(chosen, side * self._bound(nodes.at(terms.node[chosen]), side))
                if chosen.any()
                else bounds
            )
        return squares + bounds.totals(terms.row, terms.size, terms.weight)

    def prepared(self, nodes: Nodes) -> Nodes:
        """The expressions as the rules should see them; or something above them that can meet them."""
        return self.respelling(nodes)

    def otherwise(self, atoms: Nodes, kind: Kind, side: int) -> Nodes:
        """A bound on side * atom, for a kind that has no convex rule on that side."""
        return self._fail(atoms, side, "{0} is not {shape}")

    def lower(self, nodes: Nodes) -> Nodes:
        return -self.upper(-nodes)

    def exact(self, nodes: Nodes) -> Nodes:
        """The nodes themselves, which must be affine."""
        is_curved = ~nodes.is_affine()
        return nodes.updated(is_curved, self._fail(nodes[is_curved], 0, "{0} would have to be affine"))

    def marks(self, bounds: Nodes) -> Array:
        """For each bound, a fault that it rests on, or -1."""
        terms = bounds.terms()
        return terms.most(self._marks[terms.node], -1)

    def explain(self, mark: int) -> str:
        fault = next(fault for fault in self.faults if mark in fault.marks)
        which = fault.marks == mark
        sign = -1 if np.all(fault.nodes[which].terms().weight < 0) else 1  # as the user is likely to have typed it
        reason = fault.reason.format(show(fault.nodes[which] * sign), shape=_SHAPE.get(sign * fault.side))
        if fault.unsigned is None:
            return reason
        return f"{reason}: {missing_sign(fault.unsigned[which], self.ranges)}"

    def _fail(self, nodes: Nodes, side: int, reason: str, unsigned: Nodes | None = None) -> Nodes:
        free = self.graph.variables(len(nodes))
        if len(nodes):
            self._marks[free.ids] = free.ids
            self.faults.append(Fault(free.ids, nodes, side, reason, unsigned))
        return free

    def _blame(self, bounds: Nodes, atoms: Nodes, side: int) -> Nodes:
        """Where a rule's own intermediate expressions failed, name the user's instead."""
        failed = self.marks(bounds) >= 0
        return bounds.updated(failed, self._fail(atoms[failed], side, "{0} is not {shape}"))

    def _fresh(self, count: int, owner: Array | None = None, *inputs: Nodes) -> Nodes:
        """New variables, each resting on the inputs that it owns; by default, on those at its own position."""
        variables = self.graph.variables(count)
        if self.faults:
            marks = np.full(count, -1)
            for nodes in inputs:
                np.maximum.at(marks, np.arange(count) if owner is None else owner, self.marks(nodes))
            self._marks[variables.ids] = marks
        return variables

    def _either(self, atoms: Nodes, side: int, *cases: tuple[Array, Callable[[Nodes], Nodes]]) -> Nodes:
        """Apply to each atom the first rule whose condition it meets."""
        bounds, pending = atoms, np.ones(len(atoms), bool)
        for condition, rule in cases:
            if (chosen := pending & condition).any():
                bounds, pending = bounds.updated(chosen, rule(atoms[chosen])), pending & ~chosen
        return bounds.updated(pending, self._fail(atoms[pending], side, "{0} is not {shape}"))

    def _squares(self, nodes: Nodes) -> tuple[Nodes, Nodes]:
        """A bound on each expression's quadratic part, and what remains."""
        squares, total = as_squares(nodes), nodes.at(np.full(len(nodes), ZERO))
        rows, owner = np.unique(squares.row, return_inverse=True)
        t = self.graph.variables(len(rows))
        self.shapes.append((Shape.SQUARES, nodes[rows]))
        self.rotated(t, self.ones(len(rows)), owner, squares.bases)
        total = total.updated(rows, t)
        if not squares.holds.all():
            bad = nodes[~squares.holds]
            total = total.updated(~squares.holds, self._fail(bad - Quadratic.of(bad).rest, 1, "{0} is not {shape}"))
        return total, squares.rest

    def _bound(self, atoms: Nodes, side: int) -> Nodes:
        """An upper bound on side * atom. Each atom gets its cones once."""
        known = self._bounds[side]
        todo = atoms.at(self.graph.distinct(atoms.ids[known[atoms.ids] < 0]))
        for kind in np.unique(todo.kind):
            batch = todo[(todo.kind == kind) & (known[todo.ids] < 0)]
            if len(batch) and (rule := _RULES.get((kind, side))):
                known[batch.ids] = rule(self, batch).ids
            elif len(batch):
                known[batch.ids] = self.otherwise(batch, Kind(kind), side).ids
        return atoms.at(known[atoms.ids])

    def _above(self, count: int, owner: Array, nodes: Nodes) -> Nodes:
        bounds = self.upper(nodes)
        t = self._fresh(count, owner, bounds)
        self.add("nonneg", t[owner] - bounds)
        return t

    def _abs(self, atoms: Nodes) -> Nodes:
        inner = atoms.at(atoms.children().node)
        return self._above(len(atoms), np.tile(np.arange(len(atoms)), 2), self.graph.concatenate([inner, -inner]))

    def _max(self, atoms: Nodes) -> Nodes:
        children = atoms.children()
        return self._above(len(atoms), children.row, atoms.at(children.node))

    def _exp(self, atoms: Nodes) -> Nodes:
        x = self.upper(atoms.at(atoms.children().node))
        t = self._fresh(len(atoms), None, x)
        self.exponential(x, self.ones(1), t)
        return t

    def _negative_log(self, atoms: Nodes) -> Nodes:
        z = self.lower(atoms.at(atoms.children().node))
        t = self._fresh(len(atoms), None, z)
        self.exponential(-t, self.ones(1), z)
        return t

    def _log(self, atoms: Nodes) -> Nodes:
        """The logarithm of a sum of terms whose logarithms are convex."""

        def log_sum_exp(atoms: Nodes) -> Nodes:
            terms = atoms.at(atoms.children().node).terms()
            logs = self.upper(Respelling(self.ranges)(atoms.at(terms.node).apply(Kind.LOG) + np.log(terms.weight)))
            t, shares = self._fresh(len(atoms), terms.row, logs), self.graph.variables(len(logs))
            self.exponential(logs - t[terms.row], self.ones(1), shares)
            self.add("nonneg", 1 - shares.totals(terms.row, terms.size))
            self.shapes.append((Shape.LOG_SUM_EXP, atoms))
            return self._blame(t, atoms, 1)

        return self._either(atoms, 1, (self._is_positive_sum(atoms.at(atoms.children().node)), log_sum_exp))

    def _is_positive_sum(self, nodes: Nodes) -> Array:
        terms = nodes.terms()
        is_sum = (terms.counts > 1) & terms.all(terms.weight > 0) & ~nodes.is_affine()
        terms = terms[is_sum[terms.row]]
        return is_sum & terms.all(self.ranges.sign(nodes.at(terms.node)) > 0)

    def _entropy(self, atoms: Nodes) -> Nodes:
        a, b = map(atoms.at, atoms.children().node.reshape(-1, 2).T)
        a, b = self.exact(a), self.lower(b)
        t = self._fresh(len(atoms), None, a, b)
        self.exponential(-t, a, b)
        return t

    def _map(self, atoms: Nodes, side: int) -> Nodes:
        """One vectorised call for each function and each sign of its argument, on which monotonicity may depend."""
        children, bounds = atoms.children(), atoms
        inner = atoms.at(children.node)
        sign = self.ranges.sign(inner)
        for function, known in np.unique(np.c_[children.weight.astype(int), sign], axis=0):
            chosen = (children.weight == function) & (sign == known)
            standin = cp.Variable(int(chosen.sum()), nonneg=bool(known > 0), nonpos=bool(known < 0))
            call = Call(self.graph.functions[function].copy([standin]), (None,))
            outputs = self._outputs(call, inner[chosen], side, is_elementwise=True)
            failed = self._fail(atoms[chosen], side, "{0} is not {shape}") if outputs is None else outputs
            bounds = bounds.updated(chosen, failed)
        return bounds

    def _call(self, atoms: Nodes, side: int) -> Nodes:
        bounds, calls = atoms, atoms.children().node
        for node in np.unique(calls):
            chosen, inputs = calls == node, atoms.at(atoms.at([node]).children().node)
            if (outputs := self._outputs(self.graph.calls[node], inputs, side)) is None:
                bounds = bounds.updated(chosen, self._fail(atoms[chosen], side, "{0} is not {shape}"))
            else:
                self._bounds[side][node + 1 + np.arange(len(outputs))] = outputs.ids
                bounds = bounds.updated(chosen, outputs[atoms.ids[chosen] - node - 1])
        return bounds

    def _outputs(self, call: Call, inputs: Nodes, side: int, is_elementwise: bool = False) -> Nodes | None:
        """Bounds on side * atom by the atom's own curvature and monotonicity, if it has that curvature."""
        template, arguments = call.template, []
        if not (template.is_atom_convex() if side > 0 else template.is_atom_concave()):
            return None
        for k, argument in enumerate(map(inputs.at, np.split(inputs.ids, np.cumsum(call.widths())[:-1]))):
            slope = side * (1 if template.is_incr(k) else -1 if template.is_decr(k) else 0)
            arguments.append(slope * self.upper(slope * argument) if slope and len(argument) else self.exact(argument))
        inputs, outputs = self.graph.concatenate(arguments), self.graph.variables(template.size)
        self._marks[outputs.ids] = self.marks(inputs) if is_elementwise else self.marks(inputs).max(initial=-1)
        self.call(call, inputs, outputs, side)
        return side * outputs

    def _product(self, atoms: Nodes, side: int) -> Nodes:
        """With b, y >= 0: bᵖ / Π yᵉ is convex for p >= 1 + Σ e, and Π yᵉ is concave for Σ e <= 1."""
        sizes = magnitudes(atoms, self.ranges)
        parts, sign = sizes.parts, sizes.sign
        bare = factors(atoms)  # an even exponent spares the sign only of an affine numerator
        needs_sign = (parts.node != bare.node) & (atoms.at(parts.node).kind == Kind.ABS)
        needs_sign &= (bare.weight < 0) | ~atoms.at(bare.node).is_affine()
        unsigned = np.maximum(sizes.unsigned, bare.most(bare.node * needs_sign))
        is_lone, degree, tops = parts.counts == 1, parts.total(parts.weight), parts.total(parts.weight > 0)
        is_convex, is_concave = sign == side, sign != side
        is_mean = (tops == parts.counts) & ((degree < 1) | are_equal(degree, 1.0))

        perspectives = Perspectives.among(atoms, self.ranges)

        def rule(shape: Shape, method: Callable[[Terms], Nodes], blame: bool = False) -> Callable[[Nodes], Nodes]:
            def apply(chosen: Nodes) -> Nodes:
                bounds = method(parts.select(np.searchsorted(atoms.ids, chosen.ids)))
                self.shapes.append((shape, chosen))
                return self._blame(bounds, chosen, side) if blame else bounds

            return apply

        def lacks_sign(chosen: Nodes) -> Nodes:
            return self._fail(chosen, side, "{0} is not {shape}", atoms.at(unsigned[np.isin(atoms.ids, chosen.ids)]))

        return self._either(
            atoms,
            side,
            (perspectives.holds, lambda _: self._perspective(perspectives, side)),
            (unsigned > 0, lacks_sign),
            (is_convex & is_lone & is_mean, rule(Shape.ROOT, self._root, blame=True)),
            (is_convex & (tops <= 1), rule(Shape.QUOTIENT, self._quotient, blame=True)),
            (is_concave & is_mean, rule(Shape.GEOMETRIC_MEAN, self._negative_mean)),
            (is_concave & is_lone, rule(Shape.POWER_MEAN, self._negative_power_mean, blame=True)),
        )

    def _perspective(self, found: Perspectives, side: int) -> Nodes:
        """t f(x / t) has the cones of f, with t for every constant."""
        inner = Epigraph(found.ranges)
        bounds = inner.upper(side * found.functions)
        failed = inner.marks(bounds) >= 0
        layout = inner.finish(found.quotients, bounds)
        slack, bounds = found.homogenised(layout, bounds)
        self.add_all(slack, layout.feasible.cones)
        self.shapes.append((Shape.PERSPECTIVE, found.atoms))
        return bounds.updated(failed, self._fail(found.atoms[failed], side, "{0} is not {shape}"))

    def _quotient(self, parts: Terms) -> Nodes:
        """t >= bᵖ / Π yᵉ. Where p is too small, a root of b must itself be convex, as in ‖x‖² / y."""
        tops, bottoms, each = parts[parts.weight > 0], parts[parts.weight < 0], np.arange(parts.size)
        least = 1 - bottoms.total(bottoms.weight)
        power = np.maximum(least, tops.total(tops.weight))
        numerator = self.ones(parts.size)
        numerator = numerator.updated(tops.row, self.upper(numerator.at(tops.node) ** (tops.weight / power[tops.row])))
        denominators = self.lower(numerator.at(bottoms.node))
        t = self._fresh(parts.size, np.append(each, bottoms.row), self.graph.concatenate([numerator, denominators]))
        padding = Terms.table(self.ones(parts.size).ids[:, None], (power - least)[:, None])
        mean = [Terms.table(t.ids[:, None]), bottoms.with_nodes(denominators.ids, -bottoms.weight)]
        self.geometric(Terms.join([*mean, padding[~are_equal(power, least)]]), numerator)
        return t

    def _negative_mean(self, parts: Terms) -> Nodes:
        bases = self.lower(Nodes(self.graph, parts.node))
        t = self._fresh(parts.size, parts.row, bases)
        degree = parts.total(parts.weight)
        padding = Terms.table(self.ones(parts.size).ids[:, None], 1 - degree[:, None])
        self.geometric(Terms.join([parts.with_nodes(bases.ids), padding[~are_equal(degree, 1.0)]]), t)
        return -t

    def _root(self, parts: Terms) -> Nodes:
        """bᵖ for p < 1: a power of a Euclidean norm where b is a sum of squares, and otherwise a 1/p-norm."""
        bases, p = Nodes(self.graph, parts.node), parts.weight
        squares = as_squares(bases, whole=True)
        is_norm = squares.holds & (p >= 0.5)
        kept = is_norm[squares.row]
        norms = self.graph.variables(int(is_norm.sum()))
        self.rotated(norms, norms, (np.cumsum(is_norm) - 1)[squares.row[kept]], squares.bases[kept])
        is_power = p[is_norm] > 0.5
        if is_power.any():
            norms = norms.updated(
                is_power, self._quotient(Terms.table(norms.ids[is_power, None], 2 * p[is_norm][is_power, None]))
            )
        return bases.updated(is_norm, norms).updated(~is_norm, self._power_mean(parts.select(~is_norm), 1))

    def _negative_power_mean(self, parts: Terms) -> Nodes:
        return -self._power_mean(parts, -1)

    def _power_mean(self, parts: Terms, side: int) -> Nodes:
        """A bound on (Σ a)ᵖ = (Σ uʳ)ᵖ, with u = aᵖ and r = 1/p: convex in u for r >= 1, and concave for r < 1."""
        bases = Nodes(self.graph, parts.node)
        fits = self._is_positive_sum(bases) if parts.size else np.zeros(0, bool)
        bounds = bases.updated(~fits, self._fail(bases[~fits], side, "{0} is not {shape}"))
        if not fits.any():
            return bounds
        terms = bases[fits].terms()
        p = parts.weight[fits][terms.row]
        u = side * self.upper(side * terms.weight**p * bases.at(terms.node) ** p)
        t, share = self._fresh(terms.size, terms.row, u), self.graph.variables(len(u))
        self.add("zero", t - share.totals(terms.row, terms.size))
        # Each share is tied to uʳ t¹⁻ʳ. Which of the three is the mean of the other two depends on r.
        whole, r = t.ids[terms.row], 1 / p
        x, y, mean, alpha = np.where(
            r > 1,
            [share.ids, whole, u.ids, p],
            np.where(r > 0, [u.ids, whole, share.ids, r], [share.ids, u.ids, whole, 1 / (1 - r)]),
        )
        self.geometric(Terms.table(np.c_[x, y].astype(int), np.c_[alpha, 1 - alpha]), bases.at(mean.astype(int)))
        return bounds.updated(fits, t)


_RULES: dict[tuple[int, int], Callable[[Epigraph, Nodes], Nodes]] = {
    (Kind.ABS, 1): Epigraph._abs,
    (Kind.MAX, 1): Epigraph._max,
    (Kind.EXP, 1): Epigraph._exp,
    (Kind.LOG, 1): Epigraph._log,
    (Kind.LOG, -1): Epigraph._negative_log,
    (Kind.ENTROPY, 1): Epigraph._entropy,
    (Kind.PRODUCT, 1): lambda epigraph, atoms: epigraph._product(atoms, 1),
    (Kind.PRODUCT, -1): lambda epigraph, atoms: epigraph._product(atoms, -1),
    (Kind.MAP, 1): lambda epigraph, atoms: epigraph._map(atoms, 1),
    (Kind.MAP, -1): lambda epigraph, atoms: epigraph._map(atoms, -1),
    (Kind.OUTPUT, 1): lambda epigraph, atoms: epigraph._call(atoms, 1),
    (Kind.OUTPUT, -1): lambda epigraph, atoms: epigraph._call(atoms, -1),
}


def missing_sign(node: Nodes, ranges: Ranges) -> str:
    (low,), (high,) = ranges.of(node)
    advice = f"; add {show(node)} >= 0 if that holds" if node.is_affine().all() else ", so its sign is not known"
    return f"{show(node)} ranges over {show_range(low, high)}{advice}"


def is_convex(nodes: Nodes, ranges: Ranges) -> Array:
    """Which expressions the rules show to be convex on the feasible set."""
    known, ids = ranges.convexity, nodes.ids.ravel()
    if len(todo := ids[~nodes.is_affine() & (known[ids] < 0)]):
        scratch = Epigraph(ranges)
        known[todo] = scratch.marks(scratch.upper(nodes.at(todo))) < 0
    return known[ids] != 0
