"""Whether an affine matrix is semidefinite wherever some others are, its floors, and the variables are in range."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...arrays import Array, starts
from ...certificates.rounding import cancelled, is_semidefinite, rounding
from ...graph.dependence import involves
from ...graph.nodes import ZERO, Nodes
from ...graph.normal import simplify
from ...graph.ranges import Ranges

MOST_SLOPES = 5_000_000  # the entries of a matrix, times its variables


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
    held = _variables(block)
    for place, floor in enumerate(floors):
        own = _variables(floor)
        for part in _parts_along(block, floor) if involves(held, own).any() else ():
            rest = simplify(block - part)
            is_taken_out = not involves(_variables(rest), own).any()
            if is_taken_out and _is_such_a_sum(rest, sizes + np.abs(_constant(part)), floors[place + 1 :], ranges):
                return True
    return _is_semidefinite_by_limits(block, sizes, ranges)


def _parts_along(block: Nodes, floor: Nodes) -> Iterator[Nodes]:
    """Guesses at the E' F E that has the block's slopes in the floor's variables."""
    if block.ids.shape == floor.ids.shape:
        probe = _variables(floor)[:1]
        (ours,), (theirs,) = _slopes(block, probe), _slopes(floor, probe)
        share = ours.flat[np.abs(theirs).argmax()] / theirs.flat[np.abs(theirs).argmax()]
        if share > 0:
            yield floor * share
    terms = floor.reshape(-1).terms().varying()
    if terms.counts.all() and terms.size * block.ids.size <= MOST_SLOPES:
        first = terms[starts(terms.counts)]
        slopes = _slopes(block, floor.at(first.node)) / first.weight[:, None, None]
        E = _congruence(slopes.reshape(floor.ids.shape + block.ids.shape))
        yield floor.reshape(-1).combined(np.kron(E.T, E.T)).reshape(*block.ids.shape)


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
