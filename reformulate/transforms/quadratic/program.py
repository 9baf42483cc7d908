"""One quadratic minimised under limits on another: the secular equation, or the dual semidefinite program."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from ...arrays import Array, largest
from ...certificates.proof import WithinRange
from ...certificates.quadric import Directions, Quadric
from ...errors import NoReformulation
from ...programs.contract import Context, Finding, Program
from ...programs.elimination import flat_directions
from ...programs.pencil import is_clearly_definite
from .diagonal import DiagonalPair
from .proof import QuadraticPair
from .rays import RaySearch
from .trust_region import TrustRegion

MOST_VARIABLES = 6000  # of a problem whose matrices are dense
# With fewer variables, all the eigenvectors cost less than Lanczos's iteration.
FEWEST_FOR_LANCZOS = 200
LARGEST_SDP = 400
REFINEMENTS = 3
# A refinement holds the factors as dense arrays, of at most so many entries.
LARGEST_REFINED = 20_000_000


@dataclass(eq=False)
class TwoQuadratics(Program):
    """The search starts from `centre`, where the factors are small. `floor` is the least that the cost can be."""

    pair: QuadraticPair
    centre: Array
    floor: float = -np.inf

    def write(self) -> cp.Problem:
        """The dual: the highest floor under the Lagrangian, less the multiplier's price."""
        if len(self.centre) > LARGEST_SDP:
            raise NoReformulation(f"The semidefinite dual is not built past {LARGEST_SDP} variables; name no solver.")
        cost, _ = self._normalised(self._centred.cost)
        limited, size = self._normalised(self._centred.limited)
        low = (self.pair.low - self._centred.limited.c) / size
        high = (self.pair.high - self._centred.limited.c) / size
        multiplier = cp.Variable(name="multiplier")
        floor = cp.Variable(name="floor")
        corner = np.diag(np.append(np.zeros(len(self.centre)), 1))
        constraints = [cost + multiplier * limited - floor * corner >> 0]
        if np.isinf(high):
            constraints.append(multiplier <= 0)
        if np.isinf(low):
            constraints.append(multiplier >= 0)
        prices = [multiplier * end for end in (low, high) if np.isfinite(end)]
        return cp.Problem(cp.Maximize(floor - cp.max(cp.hstack(prices or [0]))), constraints)

    def recover(self, context: Context) -> Iterator[Finding]:
        """A solver's multiplier is too rough to certify, so it only starts the search."""
        multiplier = self.convex.var_dict["multiplier"].value
        if multiplier is None:
            return self.direct(context)
        _, cost_size = self._normalised(self._centred.cost)
        _, limited_size = self._normalised(self._centred.limited)
        return self._search(float(multiplier) * cost_size / limited_size, context)

    def direct(self, context: Context) -> Iterator[Finding]:
        return self._search(None, context)

    def _search(self, guess: float | None, context: Context) -> Iterator[Finding]:
        """Most findings take a factorisation to make or to check, so the clock is read after each."""
        for finding in self._rounds(guess, context):
            yield finding
            if context.remaining <= 0:
                return

    def _rounds(self, guess: float | None, context: Context) -> Iterator[Finding]:
        """Each round multiplies the factors out in the basis that the last one found, and so sees more digits."""
        if guess is None and self._trust_region is not None:
            yield from self._trust_region.findings(context.tolerance)
        if len(self.centre) > MOST_VARIABLES:
            return
        diagonal = DiagonalPair.of(self.pair, self._centred, self.centre, self._flat_directions(), None, guess)
        multiplier = diagonal.separable.multiplier()
        yield from self._findings(diagonal, multiplier, context)
        factor_count = len(self.pair.cost.weight) + len(self.pair.limited.weight)
        if factor_count * len(self.centre) > LARGEST_REFINED:
            return
        for _ in range(REFINEMENTS):
            if context.remaining <= 0:
                return
            diagonal = diagonal.refined(multiplier)
            multiplier = diagonal.separable.multiplier()
            yield from self._findings(diagonal, multiplier, context)

    def _findings(self, diagonal: DiagonalPair, multiplier: float | None, context: Context) -> Iterator[Finding]:
        """What would show the problem optimal, then infeasible, and then unbounded."""
        has_floor = self.floor > -np.inf
        if multiplier is not None:
            yield from diagonal.bounds(multiplier)
        if has_floor:
            yield Finding(proof=WithinRange(self.floor))
        yield from diagonal.contradictions()
        start = diagonal.feasible_point()
        yield Finding(start)
        if has_floor:
            return
        if escape := self._rays.escape(start, diagonal.directions, context):
            yield escape

    def _flat_directions(self) -> Directions:
        """Those in which neither function has any curvature. If one is definite, that is quick to rule out."""
        centred = self._centred
        for function in (centred.limited, centred.cost):
            if is_clearly_definite(function.A * np.sign(function.A[0, 0])):
                return Directions.none(len(self.centre))
        return flat_directions(centred.cost, centred.limited)

    def _normalised(self, function: Quadric) -> tuple[Array, float]:
        """[A, b; b', 0] in typical units, over its largest entry; and that entry."""
        unit = np.append(self._units, 1)
        matrix = np.block([[function.A, function.b[:, None]], [function.b, 0]]) * unit * unit[:, None]
        size = largest(matrix) or 1.0
        return matrix / size, size

    @cached_property
    def _trust_region(self) -> TrustRegion | None:
        return TrustRegion.of(self.pair) if len(self.centre) >= FEWEST_FOR_LANCZOS else None

    @cached_property
    def _centred(self) -> QuadraticPair:
        return self.pair.about(self.centre)

    @cached_property
    def _rays(self) -> RaySearch:
        return RaySearch(self.pair, self._centred, self._units)

    @cached_property
    def _units(self) -> Array:
        """A typical step from the centre, for each variable: one that takes the limited function to its limit."""
        pair = self._centred
        curvatures = np.abs(pair.limited.A.diagonal())
        if not curvatures.all():  # then the cost has its say too
            curvatures = _over_largest(curvatures) + _over_largest(np.abs(pair.cost.A.diagonal()))
        unit = 1 / np.sqrt(np.where(curvatures > 0, curvatures, largest(curvatures) or 1))
        room = max((abs(end - pair.limited.c) for end in (pair.low, pair.high) if np.isfinite(end)), default=0.0)
        steepest = largest(pair.limited.A.diagonal() * unit**2)
        stretch = np.sqrt(room / steepest) if steepest else 0.0
        return unit * (stretch or 1.0)


def _over_largest(values: Array) -> Array:
    return values / (largest(values) or 1)
