"""Constraints M(x, t) >> 0 that are affine in x, and that loosen as one number t moves."""

import numpy as np

from ...arrays import Array
from ...forms.monotone import peel_objective
from ...graph.dependence import involves, support
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import Substitution, factors, proportional, simplify
from ...graph.ranges import Ranges
from ...graph.text import show
from .floors import is_kept_semidefinite


def slope_of(matrix: Nodes, cost: Nodes, model: Model, floors: list[Nodes]) -> Nodes | str:
    """For a symmetric A(x) + Σ f(t) B(x) that only grows with the cost, a multiple of t: Σ ±B(x). Or else why not."""
    graph = matrix.graph
    _, t, _ = proportional(cost)
    terms = _opened(matrix.reshape(-1), t).terms()
    parts = factors(t.at(terms.node))
    is_own = _is_in_t_alone(t.at(parts.node), t)
    functions = simplify(graph.add(Kind.PRODUCT, parts[is_own]))
    multiplied = simplify(graph.add(Kind.PRODUCT, parts[~is_own]))
    if not multiplied.is_affine().all() or involves(multiplied, t).any():
        return f"at a fixed {show(t)}, a constraint that holds it is not affine"
    total = matrix * 0.0
    for function in np.setdiff1d(functions.ids, ONE):
        direction = _direction(t.at([function]), cost, model)
        own = terms.with_nodes(multiplied.ids)[functions.ids == function]
        slope = simplify(graph.add(Kind.SUM, own) * direction).reshape(*matrix.ids.shape)
        if not direction or not is_kept_semidefinite(slope, floors, model.ranges):
            return f"what {show(t.at([function]))} multiplies is not known to be semidefinite of the right sign"
        total = total + slope
    return simplify(total)


def symmetric_part(matrix: Nodes) -> Nodes:
    return simplify((matrix + matrix.at(matrix.ids.T)) / 2)


def _is_in_t_alone(nodes: Nodes, t: Nodes) -> Array:
    first, last = support(nodes)
    return (first == t.ids) & (last == t.ids)


def _opened(entries: Nodes, t: Nodes) -> Nodes:
    """Multiplied out, except for powers of functions of t: (1 - t)² is monotone where its terms pull both ways."""
    parts = t.at(t.graph.below(entries.ids))
    powers = parts[parts.kind == Kind.PRODUCT].children()
    bases = t.at(powers.node)
    kept = bases[(bases.kind == Kind.SUM) & (powers.weight != 1) & _is_in_t_alone(bases, t)].distinct()
    standins = t.graph.variables(len(kept))
    return Substitution(standins, kept)(expand(Substitution(kept, standins)(entries)))


def _direction(function: Nodes, cost: Nodes, model: Model) -> int:
    """1 if it rises with the cost over the whole of that cost's range, -1 if it falls, and otherwise 0."""
    (least,), (most,) = model.ranges.of(cost)
    ends = [end for end, limit in ((least - cost, least), (cost - most, most)) if np.isfinite(limit)]
    ranges = Ranges(cost.graph.concatenate(ends), cost[:0])
    while not function.is_affine().all():
        peeled = peel_objective(function, ranges)
        if peeled is None:
            return 0
        function, _ = peeled
    return int(np.sign(proportional(function)[0] * proportional(cost)[0])[0])
