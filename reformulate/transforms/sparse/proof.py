"""Witnesses for problems that count nonzeros."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from ...arrays import Array, starts
from ...certificates.pieces import Pieces
from ...certificates.proof import Bound, Proof
from ...certificates.rounding import is_rounding, least_sum, rounding

BATCH = 2000  # supports that are factorised at once


@dataclass(frozen=True, eq=False)
class Selection:
    """Minimise offset + Σ losses(x) + the prices of the groups that have an entry off its `reference`.

    `at_reference` holds each entry's loss there, which is infinite outside its limits.
    `group` is -1 for an entry that never pays. At most `limits[b]` of the groups in budget b may pay.
    """

    losses: Pieces
    offset: float
    group: Array
    reference: Array
    at_reference: Array
    prices: Array
    budgets: Array
    limits: Array

    def savings(self, least: Array) -> Array:
        """What letting go of each group saves, given each entry's least loss. Infinite where there is no choice."""
        inside = self.group >= 0
        gains = np.where(np.isinf(self.at_reference), np.inf, self.at_reference - least)
        return np.bincount(self.group[inside], gains[inside], len(self.prices)) - self.prices

    def is_free(self, chosen: Array) -> Array:
        """Which entries may move, once the chosen groups are let go."""
        return np.append(chosen, True)[self.group]

    def is_infeasible(self, least: Array) -> bool:
        """Whether some entry can take no value, or more groups must leave their references than a limit allows."""
        must_move = np.isinf(self.at_reference) & (self.group >= 0)
        is_forced = np.isin(np.arange(len(self.prices)), self.group[must_move])
        return bool(np.any(least == np.inf) or np.any(self.count_by_budget(is_forced) > self.limits))

    def count_by_budget(self, chosen: Array) -> Array:
        return np.bincount(self.budgets + 1, chosen, len(self.limits) + 1)[1:]

    def ranks(self, savings: Array) -> Array:
        """Each group's place in its budget, the largest saving first."""
        order = np.lexsort((-savings, self.budgets))
        counts = np.bincount(self.budgets + 1)
        places = np.empty(len(order), int)
        places[order] = np.arange(len(order)) - starts(counts)[self.budgets[order] + 1]
        return places


@dataclass(frozen=True, eq=False)
class BestGroups(Proof):
    """Letting go of the `chosen` groups is best: no other in a budget saves more, and none is left that saves."""

    selection: Selection
    chosen: Array

    recomputes = "the bound, from each entry's own minimum and the ranking of the savings"

    def bound(self) -> Bound:
        selection = self.selection
        chosen = np.asarray(self.chosen) == 1
        _, least = selection.losses.minimum()
        if selection.is_infeasible(least):
            return Bound(np.inf)
        if not self._is_best(chosen, selection.savings(least)):
            return Bound()
        losses = np.where(selection.is_free(chosen), least, selection.at_reference)
        varying = np.append(losses, selection.prices[chosen])
        if least_sum(varying) == 0:
            return Bound(selection.offset)
        return Bound(least_sum(np.append(varying, selection.offset)))

    def _is_best(self, chosen: Array, savings: Array) -> bool:
        """To get into a full budget, a group must save more than the worst that is in it; elsewhere, more than 0."""
        selection = self.selection
        # The last place of each array is for the groups in no budget, whose number is -1.
        is_full = np.append(selection.count_by_budget(chosen) >= selection.limits, False)
        worst = np.full(len(is_full), np.inf)
        np.minimum.at(worst, selection.budgets[chosen], savings[chosen])
        to_get_in = np.where(is_full, worst, 0)[selection.budgets[~chosen]]
        return not (np.any(savings[chosen] < 0) or np.any(savings[~chosen] > to_get_in))


@dataclass(frozen=True, eq=False)
class NormalisedEquations:
    """A x == y, where A's columns and y have unit length. `sizes` are those of the terms that made up y."""

    A: Array
    y: Array
    sizes: Array

    def row_sizes(self, x: Array) -> Array:
        return np.abs(self.A) @ np.abs(x) + self.sizes

    def hold_at(self, x: Array) -> bool:
        return bool(is_rounding(self.A @ x - self.y, self.row_sizes(x)).all())

    def fitting_support(self, size: int) -> Array | None:
        """At most so many independent columns, whose span cannot be shown to miss y."""
        for batch in _supports(self.A.shape[1], size):
            columns = self.A.T[batch].swapaxes(1, 2)
            with_y = np.dstack([columns, np.broadcast_to(self.y, columns.shape[:2])])
            may_fit = _may_be_dependent(with_y, float(np.linalg.norm(self.sizes)))
            # Dependent columns span no more than some of them do, and those have been tried.
            are_independent = ~_may_be_dependent(_in_their_own_units(columns[may_fit]))
            if are_independent.any():
                return batch[may_fit][are_independent][0]
        return None


def _supports(n: int, size: int) -> Iterator[Array]:
    """Every set of up to so many of n columns, the smaller first. Each batch has sets of one size, as its rows."""
    for count in range(1, size + 1):
        supports = combinations(range(n), count)
        while batch := list(islice(supports, BATCH)):
            yield np.array(batch)


def _may_be_dependent(matrices: Array, extra_size: float = 0.0) -> Array:
    """Which matrices, of unit columns, are within their rounding and the factorisation's of a lower rank."""
    _, m, k = matrices.shape
    if m < k:
        return np.ones(len(matrices), bool)
    error = rounding(k + extra_size)
    R = np.asarray(np.linalg.qr(matrices, mode="r"))
    # With unit columns the least singular value is over half the determinant, which is far quicker to find.
    determinants = np.abs(R.diagonal(axis1=1, axis2=2).prod(axis=1))
    suspects = np.flatnonzero(determinants <= 2 * error)
    may_be = np.zeros(len(matrices), bool)
    may_be[suspects] = np.linalg.svd(R[suspects], compute_uv=False)[:, -1] <= error
    return may_be


def _in_their_own_units(matrices: Array) -> Array:
    """With rows of unit length, and then columns."""
    for axis in (2, 1):
        lengths = np.linalg.norm(matrices, axis=axis, keepdims=True)
        matrices = matrices / np.where(lengths > 0, lengths, 1)
    return matrices


@dataclass(frozen=True, eq=False)
class Spark(Proof):
    """A sparser solution differs from x by nearly a null vector, which has at least spark(A) nonzeros.

    For any row of `duals`, entry j of a null vector is at most |e_j - A'dual_j|∞ of its ℓ1 norm. Those shares must add
    up to 1 over its support. The two solutions' misses add to the shares: the difference has a whole entry of x in it.
    """

    equations: NormalisedEquations
    x: Array
    duals: Array

    recomputes = "the bound, from a lower bound on the matrix's spark"

    def bound(self) -> Bound:
        count = np.count_nonzero(self.x)
        totals = np.cumsum(np.sort(self._shares())[::-1])
        is_short = totals + len(self.x) * rounding(totals) < 1
        spark = np.inf if is_short.all() else is_short.sum() + 1
        at_least = 0 if self.equations.hold_at(0 * self.x) else 1
        return Bound(float(max(min(count, spark - count), at_least)))

    def _shares(self) -> Array:
        equations = self.equations
        A = equations.A
        x = self.x
        misses = np.abs(A @ x - equations.y) + (np.count_nonzero(x) + 1) * rounding(equations.row_sizes(x))
        smallest_entry = np.abs(x[x != 0]).min(initial=np.inf)
        shares = np.abs(np.eye(len(x)) - self.duals @ A).max(axis=1)
        shares += len(A) * rounding(np.linalg.norm(self.duals, axis=1))
        shares += np.abs(self.duals) @ misses / smallest_entry
        return shares


@dataclass(frozen=True, eq=False)
class NoSmallSupport(Proof):
    """No `size` columns span y."""

    equations: NormalisedEquations
    size: float

    recomputes = "the bound, by ruling out every smaller support"

    def bound(self) -> Bound:
        is_ruled_out = self.size >= 1 and self.equations.fitting_support(int(self.size)) is None
        return Bound(int(self.size) + 1.0) if is_ruled_out else Bound()
