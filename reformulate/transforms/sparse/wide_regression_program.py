"""Local solutions of sparse regressions that are too wide for any bound."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from ...arrays import Array
from ...certificates.pieces import Pieces
from ...certificates.proof import WithinRange
from ...programs.contract import Context, Finding, SelfSolving
from .swaps import best_swaps


@dataclass(eq=False)
class WideRegression(SelfSolving):
    """Minimise ‖y - Xβ‖² plus other terms, which add up to at least `floor`.

    It limits its own work. To narrow a gap would take the model's normal form, which costs more than the solve.
    """

    X: Array
    y: Array
    floor: float

    is_last_word = True

    def direct(self, context: Context) -> Iterator[Finding]:
        yield Finding(self.local_solution(context), WithinRange(self.floor))

    @abstractmethod
    def local_solution(self, context: Context) -> Array: ...


@dataclass(eq=False)
class LimitedRegression(WideRegression):
    """β has at most `limit` nonzeros."""

    limit: int

    def local_solution(self, context: Context) -> Array:
        return best_swaps(self.X, self.y, self.limit, context)


@dataclass(eq=False)
class PenalisedRegression(WideRegression):
    """Each entry of β pays its penalty, and its price unless it is zero."""

    penalties: Pieces
    prices: Array

    def local_solution(self, context: Context) -> Array:
        from .coordinate_descent import coordinate_descent

        return coordinate_descent(self.X, self.y, self.penalties, self.prices, context)
