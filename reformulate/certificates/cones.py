"""The geometry of a product of cones."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import rel_entr

from ..arrays import TINY, Array, Sparse, spans, starts
from .rounding import cancelled, is_rounding, is_semidefinite, rounding


def _none() -> Array:
    return np.zeros(0, int)


@dataclass(frozen=True, eq=False)
class Cones:
    """A product of cones, in the order of the fields.

    zero    The number of rows that are zero.
    nonneg  The number of rows that are at least zero.
    soc     The lengths of rotated cones (u, v, w...): u v >= ‖w‖².
    psd     The orders of semidefinite blocks: the lower triangle by rows, with √2 off the diagonal.
    exp     The number of triples (x, y, z): y exp(x / y) <= z.
    power   The exponents a of triples (x, y, z): xᵃ y¹⁻ᵃ >= |z|.
    """

    zero: int = 0
    nonneg: int = 0
    soc: Array = field(default_factory=_none)
    psd: Array = field(default_factory=_none)
    exp: int = 0
    power: Array = field(default_factory=_none)

    # Where each cone's rows are.

    @cached_property
    def rows(self) -> dict[str, Array]:
        """The rows of each kind of cone."""
        counts = {
            "zero": self.zero,
            "nonneg": self.nonneg,
            "soc": self.soc.sum(),
            "psd": triangle(self.psd).sum(),
            "exp": 3 * self.exp,
            "power": 3 * len(self.power),
        }
        ends = np.cumsum(list(counts.values()))
        return dict(zip(counts, np.split(np.arange(ends[-1]), ends[:-1])))

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.rows.values()))

    @property
    def linear(self) -> int:
        """The number of rows before the first curved cone."""
        return self.zero + self.nonneg

    @property
    def is_polyhedral(self) -> bool:
        return self.linear == self.size

    @cached_property
    def owner(self) -> Array:
        """The cone that each row belongs to, where each linear row counts as a cone."""
        triples = np.full(self.exp + len(self.power), 3)
        lengths = np.concatenate([np.ones(self.linear, int), self.soc, triangle(self.psd), triples])
        return np.arange(len(lengths)).repeat(lengths)

    @cached_property
    def heads(self) -> Array:
        """The row of each rotated cone's u. The next is its v."""
        return self.rows["soc"][starts(self.soc)]

    @property
    def blocks(self) -> list[tuple[int, Array]]:
        """The order and the rows of each semidefinite block."""
        firsts = starts(triangle(self.psd))
        return list(zip(self.psd, np.split(self.rows["psd"], firsts[1:])))

    def triples(self, name: str) -> Array:
        """The rows of x, of y and of z, in the "exp" or the "power" cones."""
        return self.rows[name].reshape(-1, 3).T

    def totals(self, values: Array) -> Array:
        """For each row, the sum over its cone."""
        return np.bincount(self.owner, values)[self.owner]

    def weakest(self, vector: Array) -> Array:
        """For each row, the size of the least part that can be set to zero with it: a cone, or a matrix's cross."""
        sizes = self.totals(np.abs(vector))
        for order, block in self.blocks:
            i, j = np.tril_indices(order)
            diagonal = np.abs(vector[_diagonal_rows(order, block)])
            sizes[block] = np.minimum(diagonal[i], diagonal[j])
        return sizes

    # Which way each row can move.

    @cached_property
    def loosening(self) -> Array:
        """For each row, the sign of the changes that can only loosen its cone, or 0 if it has to stay put."""
        exp_x, _, exp_z = self.triples("exp")
        power_x, power_y, _ = self.triples("power")
        signs = np.zeros(self.size)
        for rows in (self.rows["nonneg"], self.heads, self.heads + 1, exp_z, power_x, power_y):
            signs[rows] = 1
        signs[exp_x] = -1
        return signs

    @cached_property
    def inward(self) -> Array:
        """A direction into each curved cone."""
        signs = self.loosening.copy()
        signs[: self.linear] = 0
        for order, block in self.blocks:
            signs[_diagonal_rows(order, block)] = 1
        return signs

    @property
    def is_signed(self) -> Array:
        """Which rows the inequalities and the curved cones keep at least zero."""
        is_signed = (self.loosening > 0) | (self.inward > 0)
        _, exp_y, _ = self.triples("exp")
        is_signed[exp_y] = True
        return is_signed

    # Membership.

    def holds(self, vector: Array, sizes: Array) -> bool:
        """Membership, to the rounding of each row's terms."""
        loosened = cancelled(vector, sizes) + self.loosening * rounding(sizes)
        return bool(is_rounding(self.member(loosened) - loosened, sizes).all())

    def member(self, vector: Array, dual: bool = False) -> Array:
        """A nearby member of the cone, or of its dual. Members stay as they are."""
        s = np.array(vector, dtype=float)
        if not dual:
            s[self.rows["zero"]] = 0
        is_clipped = self.loosening > 0
        s[is_clipped] = np.maximum(s[is_clipped], 0)
        if len(self.soc):
            self._move_into_rotated(s, dual)
        for order, block in self.blocks:
            s[block] = _semidefinite_member(order, s[block])
        self._move_into_exponential(s, dual)
        x, y, z = self.triples("power")
        reach = self.power_reach(s[x], s[y], dual)
        s[z] = np.clip(s[z], -reach, reach)
        return s

    def _move_into_rotated(self, s: Array, dual: bool) -> None:
        """The smaller of u and v rises until u v >= ‖w‖², or 4 u v in the dual. If both are zero, so is w."""
        rows = self.rows["soc"]
        u = self.heads
        v = u + 1
        smaller_row = np.where(s[u] < s[v], u, v)
        larger = np.maximum(s[u], s[v])
        s[rows] *= np.repeat(larger > 0, self.soc)
        squares = s**2
        squares[u] = 0
        squares[v] = 0
        least_product = np.add.reduceat(squares[: rows[-1] + 1], u) / (4 if dual else 1)
        s[smaller_row] = np.maximum(s[smaller_row], least_product / np.where(larger > 0, larger, 1))

    def _move_into_exponential(self, s: Array, dual: bool) -> None:
        """The cone is x <= y log(z / y) with y >= 0. Its dual is y >= x - x log(-x / z) with x <= 0."""
        x, y, z = self.triples("exp")
        if dual:
            s[x] = np.where(s[z] > 0, np.minimum(s[x], 0), 0)
            s[y] = np.maximum(s[y], s[x] + rel_entr(-s[x], s[z]))
        else:
            s[y] = np.where(s[z] > 0, np.maximum(s[y], 0), 0)
            s[x] = np.minimum(s[x], -rel_entr(s[y], s[z]))

    def power_reach(self, x: Array, y: Array, dual: bool) -> Array:
        """How large the third entry of each power cone may be."""
        a = self.power
        reach = x**a * y ** (1 - a)
        return reach / (a**a * (1 - a) ** (1 - a)) if dual else reach

    # Rescaling.

    @cached_property
    def ties(self) -> Sparse:
        """The cones survive rescaling their rows by exp(ties @ t), for any t. Free rows are tied to themselves.

        Each row takes a `share` of the t of a `first` row, and the rest from that of a `second`.
        """
        first = np.arange(self.size)
        second = np.arange(self.size)
        share = np.ones(self.size)

        w = spans(self.heads + 2, self.soc - 2)
        first[w] = np.repeat(self.heads, self.soc - 2)
        second[w] = first[w] + 1
        share[w] = 0.5

        for order, block in self.blocks:
            i, j = np.tril_indices(order)
            diagonal = _diagonal_rows(order, block)
            first[block] = diagonal[i]
            second[block] = diagonal[j]
            share[block] = 0.5

        x, y, _ = self.triples("exp")
        first[x] = y

        x, y, z = self.triples("power")
        first[z] = x
        second[z] = y
        share[z] = self.power

        rows = np.tile(np.arange(self.size), 2)
        columns = np.append(first, second)
        return sp.csr_array((np.append(share, 1 - share), (rows, columns)), shape=(self.size, self.size))

    def balanced(self, sizes: Array) -> Array:
        """The rescaling of rows that follows these sizes on the free rows."""
        return np.exp(self.ties @ np.log(np.maximum(sizes, 1e-300)))

    def standardiser(self, units: Array) -> Sparse:
        """The map to solvers' cones in these units.

        A rotated cone becomes a plain one in (u + v) / 2 and (u - v) / 2. The x of an exponential cone gains the
        multiple of y that makes up for the units of y and z.
        """
        u = self.heads
        v = u + 1
        x, y, z = self.triples("exp")
        diagonal = np.ones(self.size)
        diagonal[u] = 0.5
        diagonal[v] = -0.5
        halves = np.full(len(u), 0.5)
        rows = np.concatenate([np.arange(self.size), u, v, x])
        columns = np.concatenate([np.arange(self.size), v, u, y])
        weights = np.concatenate([diagonal, halves, halves, np.log(units[y] / units[z])])
        return sp.csr_array((weights / units[columns], (rows, columns)), shape=(self.size, self.size))


def triangle(order: Array) -> Array:
    """The number of rows of a semidefinite block."""
    return order * (order + 1) // 2


def _diagonal_rows(order: int, block: Array) -> Array:
    return block[triangle(np.arange(1, order + 1)) - 1]


@cache
def unfolding(order: int) -> Sparse:
    """The isometry from a semidefinite block to its flattened symmetric matrix."""
    i, j = np.tril_indices(order)
    weights = np.where(i == j, 0.5, np.sqrt(0.5))  # a diagonal entry is listed twice
    rows = np.concatenate([i * order + j, j * order + i])
    columns = np.tile(np.arange(len(i)), 2)
    return sp.csr_array((np.tile(weights, 2), (rows, columns)), shape=(order * order, len(i)))


def unfolded(order: int, block: Array) -> Array:
    """The symmetric matrix that a semidefinite block stands for."""
    return (unfolding(order) @ block).reshape(order, order)


def at_unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """Each matrix scaled to a diagonal of ones, and the units that took. A zero there has a unit of zero."""
    unit = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    divisor = np.where(unit > 0, unit, np.inf)
    return matrix / divisor[..., None, :] / divisor[..., :, None], unit


def _semidefinite_member(order: int, block: Array) -> Array:
    matrix = unfolded(order, block)
    if not np.isfinite(block).all() or is_semidefinite(matrix, rounding(np.abs(matrix))):
        return block
    np.fill_diagonal(matrix, _raised_diagonal(matrix))
    scaled, unit = at_unit_diagonal(matrix)
    if not np.isfinite(scaled).all():  # it has overflowed, and no check passes what is not a number
        return np.full_like(block, np.nan)
    values, vectors = np.linalg.eigh(scaled)
    axes = unit[:, None] * vectors
    negative_part = (axes * np.minimum(values, 0)) @ axes.T
    return unfolding(order).T @ (matrix - negative_part).ravel()


def _raised_diagonal(matrix: Array) -> Array:
    """In each pair the smaller diagonal entry gives way, so that noise in it cannot distort a large one."""
    diagonal = matrix.diagonal()
    partner = np.maximum(np.maximum(diagonal, np.abs(matrix)), TINY)
    gives_way = (diagonal >= diagonal[:, None]) & ~np.eye(len(matrix), dtype=bool)
    needed = matrix**2 / partner * gives_way
    return np.maximum(diagonal, needed.max(axis=1))
