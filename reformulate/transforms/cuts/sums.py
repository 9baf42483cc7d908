"""Linear constraints as limits on sums of variables, and the way back from prices to their multipliers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from .proof import Potentials

# As a share of its terms, a reduced cost below this is only a solver's noise.
NOISE = 1e-9


@dataclass(frozen=True, eq=False)
class Sums:
    """Each constraint is scale * (A @ x - limit), which is at most zero, or `equal` to it. A's rows start with 1.

    A sum of one term limits an arc. Each other sum is a node, which several constraints may limit.
    """

    A: Sparse
    scale: Array
    limit: Array
    equal: Array

    @property
    def columns(self) -> Sparse:
        """A row for each arc, and a column for each node."""
        is_first = self._first_copy == np.arange(len(self._first_copy))
        return (self._wide if is_first.all() else self._wide[is_first]).T.tocsr()

    def node_limits(self) -> tuple[Array, Array]:
        count = self._node.max(initial=-1) + 1
        return self._tightest(~self._is_single, self._node, np.full(count, -np.inf), np.full(count, np.inf))

    def arc_limits(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Within the variables' own limits."""
        return self._tightest(self._is_single, self._arc, lower.copy(), upper.copy())

    def multipliers(self, solution: Potentials, lower: Array, upper: Array) -> Array | None:
        """Each price goes to one tight constraint. None unless only the variables' own limits have to bear the rest."""
        problem = solution.problem
        x = solution.x
        reduced = problem.cost - problem.columns @ solution.y
        noise = NOISE * (np.abs(problem.cost) + abs(problem.columns) @ np.abs(solution.y))
        reduced[np.abs(reduced) <= noise] = 0

        owner = np.empty(len(self.scale), int)
        owner[self._is_single] = self._arc
        owner[~self._is_single] = len(x) + self._node
        wanted = -np.append(reduced, solution.y)[owner] / self.scale
        is_tight = self.A @ x == self.limit  # both are whole
        able = np.flatnonzero(is_tight & (self.equal | (wanted > 0)))
        _, first = np.unique(owner[able], return_index=True)
        multipliers = np.zeros(len(owner))
        multipliers[able[first]] = wanted[able[first]]

        rest = problem.cost + (multipliers * self.scale) @ self.A
        is_borne = np.where(rest > 0, x == lower, x == upper)
        return multipliers if np.all(is_borne | (np.abs(rest) <= noise)) else None

    def _tightest(self, rows: Array, owner: Array, low: Array, high: Array) -> tuple[Array, Array]:
        limit = self.limit[rows]
        np.maximum.at(low, owner, np.where((self.equal | (self.scale < 0))[rows], limit, -np.inf))
        np.minimum.at(high, owner, np.where((self.equal | (self.scale > 0))[rows], limit, np.inf))
        return low, high

    @cached_property
    def _is_single(self) -> Array:
        return np.diff(self.A.indptr) == 1

    @cached_property
    def _arc(self) -> Array:
        """Of each sum of one term."""
        return self.A.indices[self.A.indptr[:-1][self._is_single]]

    @cached_property
    def _wide(self) -> Sparse:
        """The other sums."""
        return self.A[~self._is_single] if self._is_single.any() else self.A

    @cached_property
    def _first_copy(self) -> Array:
        """For each of those, the first that is the same. They are told apart by 64-bit hashes."""
        A = self._wide
        codes = np.random.default_rng(0).integers(-(2**63), 2**63, A.shape[1])
        hashes = sp.csr_array((A.data.astype(np.int64), A.indices, A.indptr), A.shape) @ codes
        _, first, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
        return first[copy_of]

    @cached_property
    def _node(self) -> Array:
        """For each of those, its node."""
        return np.unique(self._first_copy, return_inverse=True)[1]
