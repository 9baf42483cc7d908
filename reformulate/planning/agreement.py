"""Tells when local solutions from different starts have agreed often enough that more starts are not worth it."""

from dataclasses import dataclass

import numpy as np

SAME = 1e-5  # costs that differ by no more than this share count as one local minimum


@dataclass
class Agreement:
    """`count` starts have led to the best point's `cost`."""

    cost: float = np.inf
    count: int = 0

    def note(self, cost: float, best: float) -> None:
        """A start has led to this cost, and the best feasible point now has that one."""
        if not _is_same(self.cost, best):
            self.cost = best
            self.count = 0
        self.count += _is_same(cost, best)

    def confirmations(self, best: float) -> int:
        return self.count if _is_same(self.cost, best) else 0


def _is_same(cost: float, best: float) -> bool:
    return bool(abs(cost - best) <= SAME * abs(best))
