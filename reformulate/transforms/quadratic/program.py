"""One quadratic minimised under limits on another: the secular equation, or the dual semidefinite program."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, permutations

import cvxpy as cp
import numpy as np

from ...arrays import EPS, Array, largest
from ...certificates.proof import WithinRange
from ...certificates.quadric import Directions
from ...certificates.rounding import cancelled
from ...errors import NoReformulation
from ...programs.contract import Context, Finding, Program
from ...programs.elimination import flat_directions
from ...programs.pencil import HUGE, Diagonal, Separable, is_clearly_definite
from .proof import Escape, Multiplier, OutOfRange, QuadraticPair

LARGEST_SDP = 400
ROUNDS = 4
# A later round holds the factors as dense arrays, of at most so many entries.
LARGEST_REFINED = 20_000_000


@dataclass(eq=False)
class TwoQuadratics(Program):
    """The search starts from `centre`, where the factors are small. `floor` is the least that the cost can be."""

    pair: QuadraticPair
    centre: Array
    floor: float = -np.inf

    @cached_property
    def _centred(self) -> QuadraticPair:
        return self.pair.about(self.centre)

    @cached_property
    def _units(self) -> Array:
        """A typical step from the centre, for each variable."""
        pair = self._centred
        lead = np.abs(pair.limited.A.diagonal())
        if not lead.all():
            other = np.abs(pair.cost.A.diagonal())
            lead = lead / (largest(lead) or 1) + other / (largest(other) or 1)
        unit = 1 / np.sqrt(np.where(lead > 0, lead, largest(lead) or 1))
        room = max((abs(end - pair.limited.c) for end in (pair.low, pair.high) if np.isfinite(end)), default=0.0)
        return unit * (np.sqrt(room / (largest(pair.limited.A.diagonal() * unit**2) or np.inf)) or 1.0)

    @cached_property
    def _matrices(self) -> list[Array]:
        """[A, b; b', 0] of the cost and of the limited function, in those units."""
        unit = np.append(self._units, 1)
        functions = self._centred.cost, self._centred.limited
        return [np.block([[f.A, f.b[:, None]], [f.b, 0]]) * unit * unit[:, None] for f in functions]

    @cached_property
    def _sizes(self) -> list[float]:
        return [largest(matrix) or 1.0 for matrix in self._matrices]

    def write(self) -> cp.Problem:
        pair = self._centred
        if len(self.centre) > LARGEST_SDP:
            raise NoReformulation(f"The semidefinite dual is not built past {LARGEST_SDP} variables; name no solver.")
        multiplier, floor = cp.Variable(name="multiplier"), cp.Variable(name="floor")
        cost, limited = (matrix / size for matrix, size in zip(self._matrices, self._sizes))
        low, high = ((end - pair.limited.c) / self._sizes[1] for end in (pair.low, pair.high))
        corner = np.diag(np.append(np.zeros(len(self.centre)), 1))
        limits = [cost + multiplier * limited - floor * corner >> 0]
        limits += [side * multiplier <= 0 for side, end in ((1, high), (-1, low)) if np.isinf(end)]
        prices = [multiplier * end for end in (low, high) if np.isfinite(end)]
        return cp.Problem(cp.Maximize(floor - cp.max(cp.hstack(prices or [0]))), limits)

    def recover(self, context: Context) -> Iterator[Finding]:
        """A solver's multiplier is too rough to certify, so it only starts the search."""
        multiplier = self.convex.var_dict["multiplier"].value
        return self._solve(None if multiplier is None else float(multiplier) * self._sizes[0] / self._sizes[1])

    def direct(self, context: Context) -> Iterator[Finding]:
        return self._solve(None)

    def _solve(self, guess: float | None) -> Iterator[Finding]:
        """Each round multiplies the factors out in the basis that the last one found, and so sees more digits."""
        centred = self._centred
        is_curved = any(is_clearly_definite(f.A * np.sign(f.A[0, 0])) for f in (centred.limited, centred.cost))
        flat = Directions.none(len(self.centre)) if is_curved else flat_directions(centred.cost, centred.limited)
        view = _View.of(self.pair, centred, self.centre, flat, None, guess)
        for _ in range(ROUNDS):
            v = view.separable.multiplier()
            if v is not None:
                yield from view.bounds(v)
            if self.floor > -np.inf:
                yield Finding(proof=WithinRange(self.floor))
            yield from view.contradictions()
            yield from self._escapes(view)
            if (len(centred.cost.weight) + len(centred.limited.weight)) * len(self.centre) > LARGEST_REFINED:
                return
            view = view.refined(v)

    def _escapes(self, view: "_View") -> Iterator[Finding]:
        """Look for an unbounded ray among the principal directions, and between the extreme ones."""
        start = view.point(np.nan_to_num(view.separable.reach(np.zeros(len(self.centre)), 0.0)))
        yield Finding(start)
        if self.floor > -np.inf:
            return
        angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        mixes = np.round([np.cos(angles), np.sin(angles)], 12)
        for basis in (*self._flat_directions, view.directions):
            for plane in combinations_with_replacement(self._extremes(basis, start).T, 2):
                rays = np.column_stack(plane) @ mixes
                for ray in rays.T[self._may_escape(rays)]:
                    proof = Escape(self.pair, start, ray)
                    if proof.bound().unreached:
                        yield Finding(proof=proof, path=tuple(start + steps * ray for steps in (1e4, 1e5, 1e6)))
                        return

    @cached_property
    def _flat_directions(self) -> list[Array]:
        """Each function's principal directions among those in which the other has no curvature."""
        found = []
        for flat, other in permutations((self._centred.limited, self._centred.cost)):
            basis = flat_directions(flat).basis
            basis = basis / np.abs(basis / self._units[:, None]).max(axis=0)
            found.append(basis @ np.linalg.eigh(basis.T @ other.A @ basis)[1])
        return found

    def _extremes(self, basis: Array, start: Array) -> Array:
        """The few directions with the least and the most curvature, each long enough to be seen from the start."""
        basis = basis / np.abs(basis / np.maximum(self._units, np.abs(start))[:, None]).max(axis=0)
        curvatures = np.array(
            [np.sum(basis * (f.A @ basis), axis=0) for f in (self._centred.cost, self._centred.limited)]
        )
        rankings = np.argsort(np.vstack([curvatures, np.abs(curvatures).sum(axis=0)]))
        return basis[:, np.union1d(rankings[:, :2], rankings[:, -1:])]

    def _may_escape(self, rays: Array) -> Array:
        """A rough look at the curvatures, which spares the checker most rays."""
        signs = []
        for function in (self._centred.cost, self._centred.limited):
            curvature = np.sum(rays * (function.A @ rays), axis=0)
            size = np.sum(np.abs(rays) * (function.magnitudes.A @ np.abs(rays)), axis=0)
            signs.append(np.sign(curvature) * (np.abs(curvature) > 1e-12 * size))
        is_stopped = ((signs[1] > 0) & (self.pair.high < np.inf)) | ((signs[1] < 0) & (self.pair.low > -np.inf))
        return (signs[0] <= 0) & ~is_stopped


@dataclass(frozen=True, eq=False)
class _View:
    """The pair about an origin, along `directions` that make it separable: the curved ones, and then the flat.

    `basis` is the one in which the factors were multiplied out; at first there is none.
    """

    pair: QuadraticPair
    origin: Array
    flat: Directions
    basis: Array | None
    directions: Array
    separable: Separable
    is_diagonal: bool

    @classmethod
    def of(
        cls,
        pair: QuadraticPair,
        centred: QuadraticPair,
        origin: Array,
        flat: Directions,
        basis: Array | None,
        guess: float | None,
    ) -> "_View":
        cost, limited = (flat.across(function, basis) for function in (centred.cost, centred.limited))
        diagonal = Diagonal.of(cost, limited, guess)
        curved = flat.embedded(diagonal.basis if basis is None else basis @ diagonal.basis)
        a, m = (np.pad(curvatures, (0, len(flat.free))) for curvatures in (diagonal.cost, diagonal.limited))
        g = np.append(cost.b @ diagonal.basis, centred.cost.slopes(flat.basis))
        h = np.append(limited.b @ diagonal.basis, centred.limited.slopes(flat.basis))
        separable = Separable(a, g, m, h, pair.low - centred.limited.c, pair.high - centred.limited.c)
        return cls(pair, origin, flat, basis, np.hstack([curved, flat.basis]), separable, diagonal.is_exact)

    def refined(self, v: float | None) -> "_View":
        origin = self.origin
        if v is not None and self.is_diagonal and np.isfinite(moved := self.point(self.separable.stationary(v))).all():
            origin = moved
        others = self.flat.others
        basis = self.directions[others, : len(others)]
        return _View.of(self.pair, self.pair.about(origin), origin, self.flat, basis, v)

    def point(self, y: Array) -> Array:
        size = np.abs(self.origin) + np.abs(self.directions) @ np.abs(y)
        return cancelled(self.origin + self.directions @ y, size)

    def bounds(self, v: float) -> Iterator[Finding]:
        """The minimiser, and the multiplier's bound. That needs care where the Lagrangian is singular."""
        separable = self.separable
        x = self.point(separable.reach(separable.stationary(v), v))
        yield Finding(x, self._multiplier(v, self.flat, self.basis))
        step = 4 * len(x) ** 2 * EPS
        while step < 1e-4 and (inward := separable.inward(v)):
            yield Finding(proof=self._multiplier(v + step * inward, self.flat, self.basis))
            step *= 100
        if abs(v) < HUGE:
            yield Finding(proof=self._multiplier(v, flat_directions(self.pair.cost.plus(v, self.pair.limited)), None))

    def _multiplier(self, v: float, flat: Directions, basis: Array | None) -> Multiplier:
        """About the stationary point nearest to the origin: a far one would inflate what counts as rounding."""
        return Multiplier(self.pair, v, self.point(self.separable.stationary(v)), flat, basis)

    def contradictions(self) -> Iterator[Finding]:
        """The limited function's extreme point comes too: if it is feasible to rounding, it refutes the claim."""
        separable = self.separable
        for side, end in ((1.0, separable.high), (-1.0, separable.low)):
            y = separable.extreme(side)
            if np.all(side * separable.m >= 0) and side * (separable.limited(y) - end) > 0:
                x = self.point(y)
                witness = Multiplier(self.pair.without_cost(), side, x, flat_directions(self.pair.limited))
                yield Finding(x, OutOfRange(witness))
