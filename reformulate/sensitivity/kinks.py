"""Gives each kink a variable of its own, held by cones. What remains of the problem is smooth."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ..arrays import Array
from ..convexity.cone_builder import Layout
from ..convexity.conic_form import ConicForm
from ..convexity.epigraph import is_convex
from ..graph.calls import Call
from ..graph.folding import Layer, layers_of
from ..graph.model import Model
from ..graph.nodes import ZERO, Kind, Nodes, Terms
from .cones import SmoothConic

NO_COST = 1e-6  # a root that adds only this share of the cost is taken to be at zero


def bend(call: Call) -> int:
    """1 for a convex atom, -1 for a concave one, and 0 for one that is both or neither."""
    return int(call.template.is_atom_convex()) - int(call.template.is_atom_concave())


@dataclass(frozen=True, eq=False)
class Choice:
    """The nodes that get variables, and the roots that are held at zero, where their slopes are infinite.

    is_relaxed  Some of those variables may be pressed away from their atoms, and then the problem has changed.
    """

    kinks: Array
    cusps: Array
    is_relaxed: bool = False


def choices(model: Model, x: Array) -> list[Choice]:
    """A variable above a convex atom stands for it only if something presses it down.

    An atom that is pressed up has no kink at an optimum, and keeps its gradient. Where constraints may press either
    way, both are tried.
    """
    values = model.at(model.graph.concatenate([model.objective, model.rows]), x)
    parts = model.parts()
    sides = _sides(model, parts)
    is_concave_root = (sides == 0) & _is_root(parts)
    is_candidate = (sides != 0) | is_concave_root
    ids = parts.ids[is_candidate]
    is_concave_root = is_concave_root[is_candidate]
    rates = sp.coo_array(values.derivatives(values.roots.ids, ids))
    pressure = rates.data * np.where(is_concave_root, 1, sides[is_candidate])[rates.col]
    is_in_equality = np.append(False, model.equal)[rates.row] & (pressure != 0)
    is_pressed_down = np.bincount(rates.col, is_in_equality | (pressure > 0), len(ids)) > 0
    is_pressed_up = np.bincount(rates.col, is_in_equality | (pressure < 0), len(ids)) > 0

    price = np.bincount(rates.col, (rates.row == 0) * pressure, len(ids))  # in the objective
    costs_nothing = price * values.all[ids] <= NO_COST * abs(values.value[0])
    cusps = ids[is_concave_root & ~is_pressed_up & (price > 0) & costs_nothing]
    safe = Choice(ids[~is_concave_root & ~is_pressed_up], cusps)
    pressed_both_ways = ids[~is_concave_root & is_pressed_down & is_pressed_up]
    if not len(pressed_both_ways):
        return [safe]
    return [Choice(np.append(safe.kinks, pressed_both_ways), cusps, is_relaxed=True), safe]


def _is_root(nodes: Nodes) -> Array:
    factors = nodes.children()
    is_power = (nodes.kind == Kind.PRODUCT) & (factors.counts == 1)
    return is_power & factors.all((factors.weight > 0) & (factors.weight < 1))


def _sides(model: Model, nodes: Nodes) -> Array:
    """1 for each node that may have a convex kink, -1 for a concave one, and otherwise 0."""
    sides = np.isin(nodes.kind, (Kind.ABS, Kind.MAX)).astype(int)
    is_root = _is_root(nodes)
    if is_root.any():  # a root that is convex is a norm
        sides[is_root] = is_convex(nodes[is_root], _unconstrained(model, nodes[:0]).ranges)
    is_output = nodes.kind == Kind.OUTPUT
    calls, which = np.unique(nodes[is_output].inner().ids, return_inverse=True)
    sides[is_output] = np.array([bend(model.graph.calls[call]) for call in calls], int)[which]
    return sides


def _unconstrained(model: Model, added: Nodes) -> Model:
    """A model with the same variables and some more, but no objective, limits or constraints."""
    nothing = model.rows[:0]
    bare = model.keeping(np.zeros(0, int)).edited(
        objective=model.graph.constants(np.zeros(1)),
        lower=np.full(len(model.variables), -np.inf),
        upper=np.full(len(model.variables), np.inf),
        memberships=(),
        domains=nothing,
    )
    return bare.extended(added)


class KinkFreeModel:
    """A model as a smooth problem over cones. Its expressions are copies, with variables in place of the kinks."""

    def __init__(self, model: Model, x: Array, choice: Choice) -> None:
        graph = model.graph
        self.graph = graph
        self._added: list[Nodes] = []
        self._start = [x]
        self._equalities: list[Nodes] = []
        self._inequalities: list[Nodes] = []
        self._convex_rows: list[Nodes] = []
        self._values = model.at(model.expressions, x)
        self._copies = np.arange(graph.size)
        self._copy_all(choice)

        memberships = tuple(replace(cone, arguments=self._affine(cone.arguments.ids)) for cone in model.memberships)
        convex = _unconstrained(model, graph.concatenate(self._added)).adding(graph.concatenate(self._convex_rows))
        form = ConicForm(convex.edited(memberships=memberships))
        self.obstacle = form.obstacle()
        layout = form.layout()
        known = np.concatenate(self._start)
        self.start = np.append(known, np.zeros(len(layout.columns) - len(known)))

        self._join(model, layout)
        self._to_memberships = form.multipliers(layout)[len(convex.rows) :]

    def _join(self, model: Model, layout: Layout) -> None:
        """The smooth rows join the conic form's own: equalities before its equalities, inequalities before the rest."""
        graph = self.graph
        rows = self._copy(model.rows)
        edges = -model.domains[model.domains.is_affine()]
        zero = graph.concatenate([rows[model.equal], *self._equalities])
        nonneg = graph.concatenate([rows[~model.equal], model.limits_of(True), edges, *self._inequalities])
        conic = layout.feasible
        inner = conic.b - layout.columns.combined(conic.A)
        slacks = graph.concatenate([-zero, inner[: conic.cones.zero], -nonneg, inner[conic.cones.zero :]])
        cones = replace(conic.cones, zero=conic.cones.zero + len(zero), nonneg=conic.cones.nonneg + len(nonneg))
        self.problem = SmoothConic(layout.columns, self._copy(model.objective), slacks, cones)

        self._row_places = np.where(model.equal, model.equal.cumsum(), cones.zero + (~model.equal).cumsum()) - 1
        self._inner_places = np.r_[len(zero) : cones.zero, cones.zero + len(nonneg) : len(slacks)]

    def multipliers(self, dual: Array) -> Array:
        """Those of the model's rows, and then of its memberships."""
        return np.append(dual[self._row_places], self._to_memberships @ dual[self._inner_places])

    def _copy(self, nodes: Nodes) -> Nodes:
        return nodes.at(self._copies[nodes.ids])

    def _variables_for(self, ids: Array) -> Nodes:
        self._added.append(self.graph.variables(len(ids)))
        self._start.append(self._values.all[ids])
        return self._added[-1]

    def _affine(self, ids: Array) -> Nodes:
        """The copies of these nodes, with a variable tied to each that is not affine."""
        copies = Nodes(self.graph, self._copies[ids])
        is_curved = ~copies.is_affine()
        named = self._variables_for(ids[is_curved])
        self._equalities.append(named - copies[is_curved])
        return copies.updated(is_curved, named)

    def _copy_all(self, choice: Choice) -> None:
        for layer in layers_of(self._values.roots):
            if layer.kind == Kind.CALL:
                for node in layer.ids:
                    self._copy_call(int(node), choice.kinks)
            elif layer.kind != Kind.OUTPUT:  # outputs are copied with their calls
                self._copy_layer(layer, choice)

    def _copy_layer(self, layer: Layer, choice: Choice) -> None:
        is_kink = np.isin(layer.ids, choice.kinks)
        smooth = layer.ids[~is_kink]
        if len(smooth):
            self._copies[smooth] = self.graph.add(layer.kind, self._children(smooth)).ids
        if is_kink.any():
            self._lift(layer.kind, layer.ids[is_kink])
        self._hold_at_zero(layer.ids[np.isin(layer.ids, choice.cusps)])

    def _children(self, ids: Array) -> Terms:
        children = self.graph.children(ids)
        return children.with_nodes(self._copies[children.node])

    def _lift(self, kind: Kind, ids: Array) -> None:
        """Put a variable above each of these kinks, in its place."""
        above = self._variables_for(ids)
        self._copies[ids] = above.ids
        if kind == Kind.PRODUCT:  # a norm
            self._convex_rows.append(above.at(ids) - above)
            return
        children = self._children(ids)
        self._inequalities.append(above.at(children.node) - above[children.row])
        if kind == Kind.ABS:
            self._inequalities.append(-above.at(children.node) - above)

    def _hold_at_zero(self, cusps: Array) -> None:
        self._equalities.append(Nodes(self.graph, self._children(cusps).node))
        self._copies[cusps] = ZERO

    def _copy_call(self, node: int, kinks: Array) -> None:
        call = self.graph.calls[node]
        inputs = self.graph.children(np.array([node])).node
        outputs = node + 1 + np.arange(call.template.size)
        if np.isin(outputs, kinks).any():
            atoms = self.graph.call(call, self._affine(inputs).ids).reshape(-1)
            named = self._variables_for(outputs)
            self._convex_rows.append((atoms - named) * float(bend(call)))
            self._copies[outputs] = named.ids
        elif not np.array_equal(inputs, self._copies[inputs]):
            self._copies[outputs] = self.graph.call(call, self._copies[inputs]).ids.ravel()
