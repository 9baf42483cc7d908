"""Constraints M(x, t) >> 0 that are affine in x, and that loosen as one number t moves."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...arrays import Array
from ...certificates.rounding import cancelled, is_semidefinite, rounding
from ...forms.monotone import peel_objective
from ...graph.dependence import involves, support
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Kind, Nodes
from ...graph.normal import Substitution, factors, proportional, simplify
from ...graph.ranges import Ranges
from ...graph.text import show


def slope_of(matrix: Nodes, cost: Nodes, model: Model) -> Nodes | str:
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
    floors = [cone.matrix for cone in model.memberships if cone.matrix is not None]
    total = matrix * 0.0
    for function in np.setdiff1d(functions.ids, ONE):
        direction = _direction(t.at([function]), cost, model)
        own = terms.with_nodes(multiplied.ids)[functions.ids == function]
        slope = simplify(graph.add(Kind.SUM, own) * direction).reshape(*matrix.ids.shape)
        if not direction or not _is_semidefinite(slope, floors, model.ranges):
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


def _is_semidefinite(matrix: Nodes, floors: list[Nodes], ranges: Ranges) -> bool:
    """Whether each diagonal block is a multiple of a matrix that is kept semidefinite, plus such a constant one."""
    _, labels = connected_components(matrix.ids != ZERO, directed=False)
    is_alone = np.bincount(labels)[labels] == 1
    if np.any(ranges.sign(matrix[is_alone, is_alone]) <= 0):
        return False
    for label in np.unique(labels[~is_alone]):
        block = matrix[np.ix_(labels == label, labels == label)]
        candidates = [each for each in floors if each.ids.shape == block.ids.shape]
        if not any(_is_above_a_multiple(block, floor) for floor in [block * 0.0, *candidates]):
            return False
    return True


def _is_above_a_multiple(block: Nodes, floor: Nodes) -> bool:
    floor = symmetric_part(floor)
    share = max(_slope_of_trace(block) / (_slope_of_trace(floor) or np.inf), 0.0)
    if len(simplify(block - floor * share).terms().varying().node):
        return False
    own, lower = (each.offset().reshape(block.ids.shape) for each in (block, floor * share))
    sizes = np.abs(own) + np.abs(lower)
    return bool(is_semidefinite(cancelled(own - lower, sizes), rounding(sizes)))


def _slope_of_trace(matrix: Nodes) -> float:
    diagonal: Array = matrix.ids.diagonal()
    return float(proportional(matrix.at(diagonal).reduce().reshape(1))[0][0])
