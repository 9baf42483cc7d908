"""Conic programs as arrays, the geometry of their cones, and their natural units."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg
from scipy.special import rel_entr

from ..arrays import TINY, Array, Sparse, starts
from .rounding import cancelled, is_rounding, is_semidefinite, rounding


def _none() -> Array:
    return np.zeros(0, int)


@dataclass(frozen=True, eq=False)
class Cones:
    """A product of cones, in the order of the fields.

    soc    The lengths of rotated cones (u, v, w...): u v >= ‖w‖².
    psd    The orders of semidefinite blocks: the lower triangle by rows, with √2 off the diagonal.
    exp    The number of triples (x, y, z): y exp(x / y) <= z.
    power  The exponents a of triples (x, y, z): xᵃ y¹⁻ᵃ >= |z|.
    """

    zero: int = 0
    nonneg: int = 0
    soc: Array = field(default_factory=_none)
    psd: Array = field(default_factory=_none)
    exp: int = 0
    power: Array = field(default_factory=_none)

    @cached_property
    def rows(self) -> dict[str, Array]:
        counts = [self.zero, self.nonneg, self.soc.sum(), triangle(self.psd).sum(), 3 * self.exp, 3 * len(self.power)]
        names = ("zero", "nonneg", "soc", "psd", "exp", "power")
        return dict(zip(names, np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])))

    @cached_property
    def owner(self) -> Array:
        """The cone that each row belongs to, where each linear row counts as a cone."""
        triples = np.full(self.exp + len(self.power), 3)
        lengths = np.concatenate([np.ones(self.zero + self.nonneg, int), self.soc, triangle(self.psd), triples])
        return np.arange(len(lengths)).repeat(lengths)

    @property
    def size(self) -> int:
        return sum(map(len, self.rows.values()))

    @property
    def is_polyhedral(self) -> bool:
        return self.zero + self.nonneg == self.size

    @property
    def heads(self) -> Array:
        """The row of each rotated cone's u."""
        return self.rows["soc"][starts(self.soc)]

    @property
    def blocks(self) -> list[tuple[int, Array]]:
        """The order and the rows of each semidefinite block."""
        return list(zip(self.psd, np.split(self.rows["psd"], starts(triangle(self.psd))[1:])))

    def triples(self, name: str) -> Array:
        return self.rows[name].reshape(-1, 3).T

    @cached_property
    def ties(self) -> Sparse:
        """The cones survive rescaling their rows by exp(ties @ t), for any t. Free rows are tied to themselves."""
        first, second, share = np.arange(self.size), np.arange(self.size), np.ones(self.size)
        tails = np.setdiff1d(self.rows["soc"], np.append(self.heads, self.heads + 1))
        first[tails] = np.repeat(self.heads, self.soc - 2)
        second[tails], share[tails] = first[tails] + 1, 0.5
        for order, block in self.blocks:
            first[block], second[block] = (block[triangle(index + 1) - 1] for index in np.tril_indices(order))
            share[block] = 0.5
        x, y, _ = self.triples("exp")
        first[x] = y
        x, y, z = self.triples("power")
        first[z], second[z], share[z] = x, y, self.power
        index = np.tile(np.arange(self.size), 2), np.append(first, second)
        return sp.csr_array((np.append(share, 1 - share), index), shape=(self.size, self.size))

    def balanced(self, sizes: Array) -> Array:
        """The rescaling of rows that follows these sizes on the free rows."""
        return np.exp(self.ties @ np.log(np.maximum(sizes, 1e-300)))

    def standardiser(self, units: Array) -> Sparse:
        """The map to solvers' cones in these units: rotated cones become ‖w‖ <= t, and exp(x / y) is recentred."""
        u, v, (x, y, z) = self.heads, self.heads + 1, self.triples("exp")
        diagonal = np.ones(self.size)
        diagonal[u], diagonal[v] = 0.5, -0.5
        weights = np.concatenate([diagonal, np.full(2 * len(u), 0.5), np.log(units[y] / units[z])])
        rows, columns = np.concatenate([np.arange(self.size), u, v, x]), np.concatenate([np.arange(self.size), v, u, y])
        return sp.csr_array((weights / units[columns], (rows, columns)), shape=(self.size, self.size))

    def member(self, vector: Array, dual: bool = False) -> Array:
        """A nearby member of the cone, or of its dual. Members stay as they are."""
        s = np.array(vector, dtype=float)
        if not dual:
            s[self.rows["zero"]] = 0
        u, v = self.heads, self.heads + 1
        x, y, z = self.triples("exp")
        p, q, r = self.triples("power")
        signed = np.concatenate([self.rows["nonneg"], u, v, z, p, q])
        s[signed] = np.maximum(s[signed], 0)
        if len(u):
            small, large = np.where(s[u] < s[v], u, v), np.maximum(s[u], s[v])
            s[self.rows["soc"]] *= np.repeat(large > 0, self.soc)
            squares = s**2
            squares[u] = squares[v] = 0
            needed = np.add.reduceat(squares[: self.rows["soc"][-1] + 1], u) / (4 if dual else 1)
            s[small] = np.maximum(s[small], needed / np.where(large > 0, large, 1))
        for order, block in self.blocks:
            s[block] = _semidefinite_member(order, s[block])
        if dual:
            s[x] = np.where(s[z] > 0, np.minimum(s[x], 0), 0)
            s[y] = np.maximum(s[y], s[x] + rel_entr(-s[x], s[z]))
        else:
            s[y] = np.where(s[z] > 0, np.maximum(s[y], 0), 0)
            s[x] = np.minimum(s[x], -rel_entr(s[y], s[z]))
        reach = self.power_reach(s[p], s[q], dual)
        s[r] = np.clip(s[r], -reach, reach)
        return s

    def power_reach(self, x: Array, y: Array, dual: bool) -> Array:
        """How large the third entry of each power cone may be."""
        a = self.power
        return x**a * y ** (1 - a) / (a**a * (1 - a) ** (1 - a) if dual else 1)

    @cached_property
    def loosening(self) -> Array:
        """For each row, the sign of the changes that can only loosen its cone, or 0 if it has to stay put."""
        x, _, z = self.triples("exp")
        signs = np.zeros(self.size)
        signs[np.concatenate([self.rows["nonneg"], self.heads, self.heads + 1, z, *self.triples("power")[:2]])] = 1
        signs[x] = -1
        return signs

    @cached_property
    def inward(self) -> Array:
        """A direction into each curved cone."""
        signs = np.where(self.owner < self.zero + self.nonneg, 0, self.loosening)
        for order, block in self.blocks:
            signs[block[triangle(np.arange(1, order + 1)) - 1]] = 1
        return signs

    def holds(self, vector: Array, sizes: Array) -> bool:
        """Membership, to the rounding of each row's terms."""
        loosened = cancelled(vector, sizes) + self.loosening * rounding(sizes)
        return bool(is_rounding(self.member(loosened) - loosened, sizes).all())

    def totals(self, values: Array) -> Array:
        """For each row, the sum over its cone."""
        return np.bincount(self.owner, values)[self.owner]

    def weakest(self, vector: Array) -> Array:
        """For each row, the size of the least part that can be set to zero with it: a cone, or a matrix's cross."""
        sizes = self.totals(np.abs(vector))
        for order, block in self.blocks:
            i, j = np.tril_indices(order)
            diagonal = np.abs(vector[block[i == j]])
            sizes[block] = np.minimum(diagonal[i], diagonal[j])
        return sizes


def triangle(order: Array) -> Array:
    return order * (order + 1) // 2


@cache
def unfolding(order: int) -> Sparse:
    """The isometry from a semidefinite block to its flattened symmetric matrix."""
    i, j = np.tril_indices(order)
    weights, block = np.where(i == j, 0.5, np.sqrt(0.5)), np.arange(len(i))
    index = np.concatenate([i * order + j, j * order + i]), np.tile(block, 2)
    return sp.csr_array((np.tile(weights, 2), index), shape=(order * order, len(i)))


def at_unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """Each matrix scaled to a diagonal of ones, and the units that took. A zero there has a unit of zero."""
    unit = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    divisor = np.where(unit > 0, unit, np.inf)
    return matrix / divisor[..., None, :] / divisor[..., :, None], unit


def _semidefinite_member(order: int, block: Array) -> Array:
    fold = unfolding(order)
    matrix = (fold @ block).reshape(order, order)
    if not np.isfinite(block).all() or is_semidefinite(matrix, rounding(np.abs(matrix))):
        return block
    # In each pair the smaller diagonal entry gives way, so that noise in it cannot distort a large one.
    diagonal = matrix.diagonal()
    needed = matrix**2 / np.maximum(np.maximum(diagonal, np.abs(matrix)), TINY)
    needed *= (diagonal >= diagonal[:, None]) & ~np.eye(order, dtype=bool)
    np.fill_diagonal(matrix, np.maximum(diagonal, needed.max(axis=1)))
    scaled, unit = at_unit_diagonal(matrix)
    values, vectors = np.linalg.eigh(scaled)
    axes = unit[:, None] * vectors
    return fold.T @ (matrix - (axes * np.minimum(values, 0)) @ axes.T).ravel()


@dataclass(frozen=True, eq=False)
class Units:
    """Typical magnitudes: of each variable, each row and the cost."""

    columns: Array
    rows: Array
    cost: float


@dataclass(frozen=True, eq=False)
class Conic:
    """Minimise x'Px/2 + q'x + c subject to b - Ax in `cones`."""

    P: Sparse
    q: Array
    c: float
    A: Sparse
    b: Array
    cones: Cones

    @classmethod
    def linear(cls, q: Array, c: float, A: Sparse, b: Array, cones: Cones) -> "Conic":
        return cls(sp.csr_array((len(q), len(q))), q, c, sp.csr_array(A), b, cones)

    def cost(self, x: Array) -> float:
        return float(x @ (self.P @ x) / 2 + self.q @ x + self.c)

    @cached_property
    def stationarity(self) -> Sparse:
        """The slope of the Lagrangian is q plus this times (x, z)."""
        return sp.hstack([self.P, self.A.T.tocsr()], format="csr")

    @cached_property
    def ranges(self) -> tuple[Array, Array]:
        from .propagation import implied_ranges  # numba is slow to import, and most duals need no range

        return implied_ranges(self.b, self.A, self.cones)

    def substituted(self, basis: Sparse, origin: Array) -> "Conic":
        """The program in y, where x = basis @ y + origin."""
        P = sp.csr_array(basis.T @ self.P @ basis if self.P.nnz else (basis.shape[1],) * 2)
        q = (self.q + self.P @ origin) @ basis
        return Conic(P, q, self.cost(origin), self.A @ basis, self.b - self.A @ origin, self.cones)

    def borrow_units(self, other: "Conic") -> bool:
        """Take another program's units, if each of its numbers is within a factor of three of ours."""
        ours, theirs = (np.abs(np.concatenate([c.A.data, c.b, c.q, c.P.diagonal()])) for c in (self, other))
        is_alike = all(np.array_equal(getattr(self.A, name), getattr(other.A, name)) for name in ("indptr", "indices"))
        if is_alike := is_alike and bool(np.all((ours <= 3 * theirs) & (theirs <= 3 * ours))):
            vars(self)["units"] = other.units
        return is_alike

    @cached_property
    def units(self) -> Units:
        """The units that bring the logarithms of the data nearest to zero, in least squares."""
        m, n = self.A.shape
        A, curvature = self.A.tocoo(), self.P.diagonal()
        # One equation for each entry: log size + power * column - row = 0. The cost is row m; b has power 0.
        size = np.abs(np.concatenate([A.data, self.b, self.q, curvature]))
        row = np.concatenate([A.row, np.arange(m), np.full(2 * n, m)])[size > 0]
        column = np.concatenate([A.col, np.zeros(m, int), np.arange(n), np.arange(n)])[size > 0]
        power = np.repeat([1.0, 0.0, 1.0, 2.0], [A.nnz, m, n, n])[size > 0]
        logs = np.log(size[size > 0])
        rows, columns = self._fitted(row, column, power, logs)
        # An entry that is tiny beside its row's others, as typed and in these units too, is noise such as cos(π / 2).
        if (is_noise := _is_below_peak(row, logs, 1e-14)).any():
            kept = ~(is_noise & _is_below_peak(row, logs + power * np.log(columns[column]), 1e-4))
            rows, columns = self._fitted(row[kept], column[kept], power[kept], logs[kept])
        effects = np.abs(self.q) * columns + curvature * columns**2
        return Units(columns, rows, float(effects[effects > 0].mean()) if effects.any() else 1.0)

    def _fitted(self, row: Array, column: Array, power: Array, logs: Array) -> tuple[Array, Array]:
        m, n = self.A.shape
        weight = np.where(row == m, 1e-3, 1.0)
        ties = sp.block_diag([self.cones.ties, sp.eye_array(1)], format="csr")
        link = ties.T @ sp.csr_array((weight * power, (row, column)), shape=(m + 1, n))
        rows = ties.T @ sp.diags_array(np.bincount(row, weight, m + 1), dtype=float) @ ties
        columns = sp.diags_array(np.bincount(column, weight * power**2, n), dtype=float)
        normal = sp.block_array([[rows, -link], [-link.T, columns]])
        normal = sp.csr_array(normal + 1e-8 * sp.eye_array(m + 1 + n))  # what nothing determines stays 1
        by_row = ties.T @ np.bincount(row, weight * logs, m + 1)
        by_column = -np.bincount(column, weight * power * logs, n)
        jacobi = sp.diags_array(1 / normal.diagonal())
        fit = cg(normal, np.append(by_row, by_column), rtol=0, atol=1e-3, maxiter=100, M=jacobi)[0]
        return np.exp(ties @ fit[: m + 1])[:m], np.exp(fit[m + 1 :])


def _is_below_peak(row: Array, logs: Array, share: float) -> Array:
    peak = np.full(row.max(initial=0) + 1, -np.inf)
    np.maximum.at(peak, row, logs)
    return logs < peak[row] + np.log(share)
