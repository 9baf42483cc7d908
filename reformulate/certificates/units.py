"""The natural units of a conic program, fitted to its data."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from ..arrays import Array, Sparse, entry_rows
from .cones import Cones

# Units serve for other data while each number is within this factor of the one that they were fitted to.
ALIKE = 3
# An entry below these shares of its row's largest, as typed and in fitted units too, is noise such as cos(π / 2).
NOISE_AS_TYPED = 1e-14
NOISE_AS_FITTED = 1e-4
# What an entry of the cost counts for in the fit, beside one of a constraint.
COST_WEIGHT = 1e-3
# This keeps a unit that nothing determines at 1.
RIDGE = 1e-8


@dataclass(frozen=True, eq=False)
class Units:
    """Typical magnitudes: of each variable, each row and the cost."""

    columns: Array
    rows: Array
    cost: float


class _Entries(NamedTuple):
    """The nonzero data. Each asks that log_size + power * log(its column's unit) = log(its row's unit)."""

    row: Array
    column: Array
    power: Array
    log_size: Array

    def only(self, kept: Array) -> "_Entries":
        return _Entries(self.row[kept], self.column[kept], self.power[kept], self.log_size[kept])


@dataclass(frozen=True, eq=False)
class UnitFit:
    """A conic program's data, and the units that bring their logarithms nearest to zero, in least squares."""

    P: Sparse
    q: Array
    A: Sparse
    b: Array
    cones: Cones

    def resembles(self, other: "UnitFit") -> bool:
        """Whether the other's units would serve for these data."""
        has_same_pattern = (
            self.A.shape == other.A.shape
            and np.array_equal(self.A.indptr, other.A.indptr)
            and np.array_equal(self.A.indices, other.A.indices)
        )
        if not has_same_pattern:
            return False
        ours = self._sizes()
        theirs = other._sizes()
        return bool(np.all((ours <= ALIKE * theirs) & (theirs <= ALIKE * ours)))

    @cached_property
    def units(self) -> Units:
        if not len(self.q):
            return Units(np.ones(0), np.ones(len(self.b)), 1.0)
        entries = self._entries()
        rows, columns = self._fitted(entries)
        is_noise = _is_below_peak(entries.row, entries.log_size, NOISE_AS_TYPED)
        if is_noise.any():
            log_effect = entries.log_size + entries.power * np.log(columns[entries.column])
            is_noise &= _is_below_peak(entries.row, log_effect, NOISE_AS_FITTED)
            rows, columns = self._fitted(entries.only(~is_noise))
        effects = np.abs(self.q) * columns + self.P.diagonal() * columns**2
        cost = float(effects[effects > 0].mean()) if effects.any() else 1.0
        return Units(columns, rows, cost)

    def _sizes(self) -> Array:
        return np.abs(np.concatenate([self.A.data, self.b, self.q, self.P.diagonal()]))

    def _entries(self) -> _Entries:
        """In the order of `_sizes`. The cost is row m, and a constant has the power 0 of any column."""
        m, n = self.A.shape
        A = self.A
        size = self._sizes()
        is_nonzero = size > 0
        return _Entries(
            row=np.concatenate([entry_rows(A), np.arange(m), np.full(2 * n, m)])[is_nonzero],
            column=np.concatenate([A.indices, np.zeros(m, int), np.arange(n), np.arange(n)])[is_nonzero],
            power=np.repeat([1.0, 0.0, 1.0, 2.0], [A.nnz, m, n, n])[is_nonzero],
            log_size=np.log(size[is_nonzero]),
        )

    def _fitted(self, entries: _Entries) -> tuple[Array, Array]:
        """The units of the rows and of the columns, from the normal equations. Rows move only as their cones allow."""
        m, n = self.A.shape
        row, column, power, log_size = entries
        weight = np.where(row == m, COST_WEIGHT, 1.0)
        ties = _with_free_row(self.cones.ties)
        untie = ties.T
        among_rows = np.bincount(row, weight, m + 1)
        among_columns = np.bincount(column, weight * power**2, n)
        between = sp.coo_array((weight * power, (row, column)), shape=(m + 1, n))
        flipped = between.T

        def normal(logs: Array) -> Array:
            """Building this matrix would take several times as long as the few products with it."""
            of_rows = ties @ logs[: m + 1]
            of_columns = logs[m + 1 :]
            by_row = among_rows * of_rows - between @ of_columns
            by_column = among_columns * of_columns - flipped @ of_rows
            return np.append(untie @ by_row, by_column) + RIDGE * logs

        by_row = untie @ np.bincount(row, weight * log_size, m + 1)
        by_column = -np.bincount(column, weight * power * log_size, n)
        diagonal = np.append(among_rows @ ties.power(2), among_columns) + RIDGE
        shape = (len(diagonal), len(diagonal))
        matrix = LinearOperator(shape, normal, dtype=float)
        jacobi = LinearOperator(shape, lambda residual: residual / diagonal, dtype=float)
        logs, _ = cg(matrix, np.append(by_row, by_column), rtol=0, atol=1e-3, maxiter=100, M=jacobi)

        rows = np.exp(ties @ logs[: m + 1])[:m]
        columns = np.exp(logs[m + 1 :])
        return rows, columns


def _with_free_row(ties: Sparse) -> Sparse:
    """With one more row, the cost's, which is tied only to itself."""
    pointers = np.append(ties.indptr, ties.nnz + 1)
    return sp.csr_array((np.append(ties.data, 1.0), np.append(ties.indices, ties.shape[1]), pointers))


def _is_below_peak(row: Array, logs: Array, share: float) -> Array:
    """Which entries are below this share of the largest in their row, given their logarithms."""
    peak = np.full(row.max(initial=0) + 1, -np.inf)
    np.maximum.at(peak, row, logs)
    return logs < peak[row] + np.log(share)
