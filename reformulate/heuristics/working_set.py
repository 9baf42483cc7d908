"""A conic program that is solved at one cost after another, over the few variables that are not zero."""

from dataclasses import replace

import numpy as np

from ..arrays import TINY, Array, largest, sparse
from ..certificates.conic import Conic
from ..programs.attempts import solutions
from ..programs.contract import Context

FEWEST_JOINING = 20
MOST_WORKING = 0.5  # past this share of the entries, one solve with them all is cheaper
LARGE = 20_000  # coefficients
NOISE = 1e-7  # as a share of the largest entry. An entry that this drops in error joins again.
LEAST_EXCESS = 1e-6  # of an entry's pull over its price, as a share of that
NEARLY_GAINING = 0.8  # an entry whose pull is this share of its price joins too, as it would often take another solve


class WorkingSet:
    """The columns `sizes` lie above the absolute values of the columns `entries`, and so carry their prices.

    A pair is held at zero until the dual shows that the pull on the entry is more than the price of its size.
    """

    def __init__(self, conic: Conic, entries: Array, sizes: Array, context: Context) -> None:
        self.conic = conic
        self._entries = entries
        self._sizes = sizes
        self._context = context
        self._by_column = conic.A.tocsc()

    def minimiser(self, q: Array, guess: Array, is_rough: bool) -> Array | None:
        """The solution at this linear cost. The guess, of the first columns, says which entries to start with.

        At a rough cost most entries would join, only to leave at the next. So in a large program just a few do.
        """
        magnitudes = np.abs(guess[self._entries])
        is_working = magnitudes > NOISE * largest(magnitudes)
        if (is_rough and is_working.all()) or not is_working.any():  # the guess tells nothing
            is_working = np.arange(len(is_working)) == 0
        is_limited = is_rough and self.conic.A.nnz > LARGE
        enough = is_working.sum() + 2 * FEWEST_JOINING if is_limited else np.inf
        while True:
            if len(is_working) <= 2 * FEWEST_JOINING or is_working.mean() > MOST_WORKING:
                is_working[:] = True
            found = self._restricted_solution(q, is_working)
            if found is None and is_working.all():
                return None
            if found is None:  # the constraints may need an entry that is held
                is_working[:] = True
                continue
            x, z = found
            joining = self._joining(q + self.conic.P @ x + z @ self._by_column, is_working)
            if not len(joining) or is_working.sum() >= enough or self._context.remaining <= 0:
                return x
            is_working[joining] = True

    def _joining(self, slope: Array, is_working: Array) -> Array:
        """The held entries that would gain most, by the slope of the Lagrangian. The set at most doubles."""
        pulls = np.abs(slope[self._entries]) / np.maximum(slope[self._sizes], TINY) * ~is_working
        strongest = np.argsort(-pulls)[: max(FEWEST_JOINING, is_working.sum())]
        if not np.any(pulls > 1 + LEAST_EXCESS):
            return strongest[:0]
        return strongest[pulls[strongest] > NEARLY_GAINING]

    def _restricted_solution(self, q: Array, is_working: Array) -> tuple[Array, Array] | None:
        """The point and the dual, with zeros for the held columns and for the rows that they leave empty."""
        conic = self.conic
        cones = conic.cones
        is_kept = np.ones(len(q), bool)
        is_kept[self._entries[~is_working]] = False
        is_kept[self._sizes[~is_working]] = False
        A = sparse(self._by_column[:, is_kept])
        is_needed = (np.diff(A.indptr) > 0) | (conic.b < 0)
        is_needed[: cones.zero] = True
        is_needed[cones.linear :] = True
        kept_cones = replace(cones, nonneg=int(is_needed[cones.rows["nonneg"]].sum()))
        P = conic.P[is_kept][:, is_kept]
        restricted = Conic(P, q[is_kept], conic.c, A[is_needed], conic.b[is_needed], kept_cones)
        # A named solver works to full accuracy at once, and a rougher point would have no clear zeros.
        context = self._context if len(cones.psd) else replace(self._context, solver="CLARABEL")
        found = next(solutions(restricted, context), None)
        if found is None or found.hint != "solved":
            return None
        x = np.zeros(len(q))
        x[is_kept] = found.x
        z = np.zeros(len(conic.b))
        z[is_needed] = found.z
        return x, z
