"""Whether an affine matrix is semidefinite wherever some others are, its floors, and the variables are in range."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...arrays import Array, starts
from ...certificates.rounding import cancelled, is_rounding, is_semidefinite, rounding
from ...graph.dependence import involves
from ...graph.nodes import ZERO, Nodes
from ...graph.normal import Substitution
from ...graph.ranges import Ranges

MOST_SLOPES = 20_000_000  # the entries of a matrix, times its variables


def is_kept_semidefinite(matrix: Nodes, floors: Sequence[Nodes], ranges: Ranges) -> bool:
    """Whether each diagonal block is a sum of semidefinite terms. The matrix and the floors are symmetric.

    Those are E' F E for a floor F, a semidefinite matrix times a variable's distance from its limit, and a constant.
    """
    _, labels = connected_components(matrix.ids != ZERO, directed=False)
    is_alone = np.bincount(labels)[labels] == 1
    if np.any(ranges.sign(matrix[is_alone, is_alone]) <= 0):
        return False
    blocks = (matrix[np.ix_(labels == label, labels == label)] for label in np.unique(labels[~is_alone]))
    return all(_is_such_a_sum(block, np.abs(_constant(block)), floors, ranges) for block in blocks)


def _is_such_a_sum(block: Nodes, sizes: Array, floors: Sequence[Nodes], ranges: Ranges) -> bool:
    """`sizes` are those of the terms that its constant came from."""
    for place, floor in enumerate(floors):
        for E in _likely_factors(block, floor):
            rest = _without(block, E, floor)
            larger = sizes + _between(np.abs(E), np.abs(_constant(floor)))
            if rest is not None and _is_such_a_sum(rest, larger, floors[place + 1 :], ranges):
                return True
    return _is_semidefinite_by_limits(block, sizes, ranges)


def _likely_factors(block: Nodes, floor: Nodes) -> Iterator[Array]:
    """Guesses at the E for which E' F E has the block's slopes in the floor's variables."""
    own = _variables(floor)
    entries = floor.reshape(-1).terms().varying()
    is_too_large = max(len(own), entries.size) * max(block.ids.size, entries.size) > MOST_SLOPES
    if is_too_large or not involves(_variables(block), own).any():
        return
    if block.ids.shape == floor.ids.shape:
        (ours,), (theirs,) = _slopes(block, own[:1]), _slopes(floor, own[:1])
        share = ours.flat[np.abs(theirs).argmax()] / theirs.flat[np.abs(theirs).argmax()]
        if share > 0:
            yield np.sqrt(share) * np.eye(len(block))
    if entries.counts.all():
        first = entries[starts(entries.counts)]
        slopes = _slopes(block, floor.at(first.node)) / first.weight[:, None, None]
        yield _congruence(slopes.reshape(floor.ids.shape + block.ids.shape))


def _without(block: Nodes, E: Array, floor: Nodes) -> Nodes | None:
    """The block less E' F E, if that leaves only rounding of the floor's variables."""
    own = _variables(floor)
    slopes = _slopes(floor, own)
    sizes = 2 * _between(np.abs(E), np.abs(slopes))  # the same terms stand on both sides
    if not is_rounding(_slopes(block, own) - _between(E, slopes), sizes).all():
        return None
    return Substitution(own, own * 0.0)(block) - _between(E, _constant(floor))


def _between(E: Array, matrices: Array) -> Array:
    return E.T @ matrices @ E


def _congruence(slopes: Array) -> Array:
    """The E, if there is one, in whose rows the slope along a floor's entry (k, l) is e e' or eₖ eₗ' + eₗ eₖ'."""
    rows = np.array([_root(slopes[k, k]) for k in range(len(slopes))])
    pivot = np.abs(rows).sum(axis=1).argmax()
    agreement = np.einsum("kij,i,kj->k", slopes[pivot], rows[pivot], rows)
    return rows * np.where(agreement < 0, -1, 1)[:, None]


def _root(square: Array) -> Array:
    """An e with e e' equal to the matrix, if there is one."""
    pivot = square.diagonal().argmax()
    return square[pivot] / np.sqrt(square[pivot, pivot] if square[pivot, pivot] > 0 else np.inf)


def _is_semidefinite_by_limits(block: Nodes, sizes: Array, ranges: Ranges) -> bool:
    """Whether each variable has a semidefinite slope away from a limit, and the block is so at those limits."""
    variables = _variables(block)
    if len(variables) * block.ids.size > MOST_SLOPES:
        return False
    slopes = _slopes(block, variables)
    side = np.sign(np.trace(slopes, axis1=1, axis2=2))
    limits = np.where(side > 0, *ranges.of(variables))
    if not (side.all() and np.isfinite(limits).all()):
        return False
    if not is_semidefinite(slopes * side[:, None, None], rounding(np.abs(slopes))).all():
        return False
    least = _constant(block) + np.tensordot(limits, slopes, 1)
    sizes = sizes + np.tensordot(np.abs(limits), np.abs(slopes), 1)
    return bool(is_semidefinite(cancelled(least, sizes), rounding(sizes)))


def _variables(matrix: Nodes) -> Nodes:
    return matrix.at(np.unique(matrix.terms().varying().node))


def _constant(matrix: Nodes) -> Array:
    return matrix.offset().reshape(matrix.ids.shape)


def _slopes(matrix: Nodes, variables: Nodes) -> Array:
    """A matrix for each of the variables, which may repeat."""
    ids, which = np.unique(variables.ids, return_inverse=True)
    terms = matrix.terms()
    slopes = terms[np.isin(terms.node, ids)].matrix(ids).toarray()
    return slopes.T[which].reshape(len(which), *matrix.ids.shape)
