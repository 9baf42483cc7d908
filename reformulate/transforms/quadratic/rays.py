"""The search for a ray along which one quadratic falls without end, and another meets no limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ...arrays import Array
from ...certificates.quadric import Quadric
from ...programs.contract import Context, Finding
from ...programs.elimination import flat_directions
from .proof import Escape, QuadraticPair

# So many rays are tried in each plane. Rounding their weights makes those along the axes exact.
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_MIXES = np.round([np.cos(_ANGLES), np.sin(_ANGLES)], 12)
# The points that show a ray to the checker are so many lengths along it.
STRIDES = (1e4, 1e5, 1e6)
# In the rough look, a curvature below this share of its terms counts as none.
FLAT = 1e-12


@dataclass(eq=False)
class RaySearch:
    """`centred` is the pair about a point where its factors are small, and `units` a typical step from there."""

    pair: QuadraticPair
    centred: QuadraticPair
    units: Array

    def escape(self, start: Array, principal: Array, context: Context) -> Finding | None:
        """An unbounded ray from a feasible start: among the principal directions, or between the extreme ones."""
        for ray in self._candidates(start, principal, context):
            proof = Escape(self.pair, start, ray)
            if proof.bound().unreached:
                return Finding(proof=proof, path=tuple(start + steps * ray for steps in STRIDES))
        return None

    def _candidates(self, start: Array, principal: Array, context: Context) -> Iterator[Array]:
        for basis in (*self._half_flat, principal):
            for plane in combinations_with_replacement(self._extremes(basis, start).T, 2):
                if context.remaining <= 0:
                    return
                rays = np.column_stack(plane) @ _MIXES
                yield from rays.T[self._may_escape(rays)]

    @cached_property
    def _half_flat(self) -> tuple[Array, Array]:
        """Each function's principal directions among those in which the other has no curvature."""
        cost = self.centred.cost
        limited = self.centred.limited
        return self._principal(cost, where_flat=limited), self._principal(limited, where_flat=cost)

    def _principal(self, function: Quadric, where_flat: Quadric) -> Array:
        basis = _of_length_one(flat_directions(where_flat).basis, self.units)
        _, axes = np.linalg.eigh(basis.T @ function.A @ basis)
        return basis @ axes

    def _extremes(self, basis: Array, start: Array) -> Array:
        """The few directions with the least and the most curvature, each long enough to be seen from the start."""
        basis = _of_length_one(basis, np.maximum(self.units, np.abs(start)))
        cost = _curvatures(self.centred.cost, basis)
        limited = _curvatures(self.centred.limited, basis)
        rankings = np.argsort(np.vstack([cost, limited, np.abs(cost) + np.abs(limited)]))
        return basis[:, np.union1d(rankings[:, :2], rankings[:, -1:])]

    def _may_escape(self, rays: Array) -> Array:
        """A rough look at the curvatures, which spares the checker most rays."""
        cost = _curvature_signs(self.centred.cost, rays)
        limited = _curvature_signs(self.centred.limited, rays)
        meets_high = (limited > 0) & (self.pair.high < np.inf)
        meets_low = (limited < 0) & (self.pair.low > -np.inf)
        return (cost <= 0) & ~meets_high & ~meets_low


def _of_length_one(directions: Array, units: Array) -> Array:
    return directions / np.abs(directions / units[:, None]).max(axis=0)


def _curvatures(function: Quadric, directions: Array) -> Array:
    return np.sum(directions * (function.A @ directions), axis=0)


def _curvature_signs(function: Quadric, directions: Array) -> Array:
    curvatures = _curvatures(function, directions)
    sizes = _curvatures(function.magnitudes, np.abs(directions))
    return np.sign(curvatures) * (np.abs(curvatures) > FLAT * sizes)
