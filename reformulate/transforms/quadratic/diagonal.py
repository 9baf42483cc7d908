"""A pair of quadratics in a basis that makes both diagonal, and the points and proofs that can be read off there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...arrays import EPS, Array
from ...certificates.quadric import Directions
from ...certificates.rounding import cancelled
from ...programs.contract import Finding
from ...programs.elimination import flat_directions
from ...programs.pencil import HUGE, Diagonal, Separable
from .proof import Multiplier, OutOfRange, QuadraticPair

# A multiplier that leaves the Lagrangian singular is nudged ever further inward, up to this share of its terms.
LARGEST_NUDGE = 1e-4


@dataclass(frozen=True, eq=False)
class DiagonalPair:
    """The pair about an origin, along `directions` that make it separable: the curved ones, and then the flat.

    `basis` is the one in which the factors were multiplied out; at first there is none.
    """

    pair: QuadraticPair
    origin: Array
    flat: Directions
    basis: Array | None
    directions: Array
    separable: Separable
    is_exact: bool  # nothing is left off the diagonals

    @classmethod
    def of(
        cls,
        pair: QuadraticPair,
        centred: QuadraticPair,
        origin: Array,
        flat: Directions,
        basis: Array | None,
        guess: float | None,
    ) -> "DiagonalPair":
        """`centred` is the pair about the origin, whose matrices may be known already. `guess` is a multiplier."""
        cost = flat.across(centred.cost, basis)
        limited = flat.across(centred.limited, basis)
        diagonal = Diagonal.of(cost, limited, guess)
        curved = flat.embedded(diagonal.basis if basis is None else basis @ diagonal.basis)
        no_curvature = np.zeros(len(flat.free))
        separable = Separable(
            a=np.append(diagonal.cost, no_curvature),
            g=np.append(cost.b @ diagonal.basis, centred.cost.slopes(flat.basis)),
            m=np.append(diagonal.limited, no_curvature),
            h=np.append(limited.b @ diagonal.basis, centred.limited.slopes(flat.basis)),
            low=pair.low - centred.limited.c,
            high=pair.high - centred.limited.c,
        )
        return cls(pair, origin, flat, basis, np.hstack([curved, flat.basis]), separable, diagonal.is_exact)

    def refined(self, multiplier: float | None) -> "DiagonalPair":
        """The factors multiplied out again in these directions, about the stationary point. That shows more digits."""
        origin = self.origin
        if multiplier is not None and self.is_exact:
            stationary = self._stationary(multiplier)
            if np.isfinite(stationary).all():
                origin = stationary
        others = self.flat.others
        basis = self.directions[others, : len(others)]
        return DiagonalPair.of(self.pair, self.pair.about(origin), origin, self.flat, basis, multiplier)

    def feasible_point(self) -> Array:
        """The origin, moved onto a limit that it misses, if one coordinate can do that."""
        y = self.separable.reach(np.zeros(len(self.origin)), 0.0)
        return self._point(np.nan_to_num(y))

    def bounds(self, multiplier: float) -> Iterator[Finding]:
        """The minimiser, and the multiplier's bound. That needs care where the Lagrangian is singular."""
        y = self.separable.reach(self.separable.stationary(multiplier), multiplier)
        yield Finding(self._point(y), self._proof(multiplier, self.flat, self.basis))
        inward = self.separable.inward(multiplier)
        nudge = 4 * len(self.origin) ** 2 * EPS
        while inward and nudge < LARGEST_NUDGE:
            yield Finding(proof=self._proof(multiplier + nudge * inward, self.flat, self.basis))
            nudge *= 100
        if abs(multiplier) < HUGE:
            singular = flat_directions(self.pair.lagrangian(multiplier))
            yield Finding(proof=self._proof(multiplier, singular, None))

    def contradictions(self) -> Iterator[Finding]:
        """The limited function's extreme point comes too: if it is feasible to rounding, it refutes the claim."""
        separable = self.separable
        for side, end in ((1.0, separable.high), (-1.0, separable.low)):
            y = separable.extreme(side)
            has_extreme = np.all(side * separable.m >= 0)
            if has_extreme and side * (separable.limited(y) - end) > 0:
                x = self._point(y)
                witness = Multiplier(self.pair.without_cost(), side, x, flat_directions(self.pair.limited))
                yield Finding(x, OutOfRange(witness))

    def _proof(self, multiplier: float, flat: Directions, basis: Array | None) -> Multiplier:
        """About the stationary point nearest to the origin: a far one would inflate what counts as rounding."""
        return Multiplier(self.pair, multiplier, self._stationary(multiplier), flat, basis)

    def _stationary(self, multiplier: float) -> Array:
        return self._point(self.separable.stationary(multiplier))

    def _point(self, y: Array) -> Array:
        size = np.abs(self.origin) + np.abs(self.directions) @ np.abs(y)
        return cancelled(self.origin + self.directions @ y, size)
