"""When a point meets a bound, and when it refutes one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from .asymptotes import is_on_asymptote, may_have_run_off
from .point_check import PointCheck
from .proof import Bound
from .rounding import rounding

Status: TypeAlias = Literal["optimal", "feasible", "bound_only", "not_attained", "infeasible", "unbounded"]

# Rounding closes no gap larger than this share of what there is to gain over the origin.
SLIGHT = 1e-4
# A path's strides grow, so its last gain is at least this share of the one before, unless the cost is levelling off.
PACE = 0.5


@dataclass(frozen=True)
class Verdict:
    """A status, with the cost and its lower bound: both signed so that less is better."""

    status: Status
    cost: float
    bound: float
    remark: str = ""

    @property
    def is_final(self) -> bool:
        return self.status not in ("feasible", "bound_only")


@dataclass(frozen=True, eq=False)
class GapRule:
    """A gap is closed when it is within `tolerance` of the cost, or within the objective's rounding at the point."""

    tolerance: float
    offset: float  # the cost's constant term
    is_local: bool = False  # the point may come from a local method

    def tolerated(self, cost: float) -> float:
        """The cost counts with or without its constant, whichever is less, so that a large one hides nothing."""
        return self.tolerance * min(abs(cost), abs(cost - self.offset))

    def allowance(self, point: PointCheck, bound: float) -> float:
        """A large gap is not excused by a steep term that is exact, such as 1e6 * |t - now| at t = now."""
        tolerated = self.tolerated(point.cost)
        excused = min(point.cost_rounding, self._most_excused(point, bound))
        gap = abs(point.cost - bound)
        closes_large_gap = SLIGHT * abs(point.cost) < gap <= excused + tolerated
        if closes_large_gap:
            is_lost = self.is_local and point.hides_data  # along a flat direction, with the origin no guide to that
            excused = 0.0 if is_lost else min(excused, point.evident_rounding)
        return tolerated + excused

    def _most_excused(self, point: PointCheck, bound: float) -> float:
        """Far out along a flat direction the terms cancel, and their rounding would hide any gap."""
        at_stake = abs(point.statement.cost_at_origin - bound)
        if bound in (0.0, self.offset) and not at_stake > 0:  # nothing sets a scale, as for x - y under x >= y
            return np.inf
        return float(np.fmax(self.tolerance * abs(point.cost), SLIGHT * at_stake))

    def meets(self, point: PointCheck, bound: float) -> bool:
        gap = abs(point.cost - bound)
        if gap <= self.tolerated(point.cost):  # which saves computing the rounding
            return True
        return gap <= self.allowance(point, bound)

    def refutes(self, point: PointCheck, bound: float) -> bool:
        """Whether this feasible point beats the bound by more than a gap is allowed."""
        return point.cost < bound and not self.meets(point, bound)

    def blurs(self, point: PointCheck, bound: float) -> bool:
        """Whether the point's cost, or the amount by which it beats the bound, is lost in the objective's rounding."""
        size = np.fmax(abs(point.cost), abs(point.statement.cost_at_origin))
        if point.cost != 0 and point.cost_rounding > SLIGHT * size:
            return True
        return bool(point.cost < bound and bound - point.cost <= point.evident_rounding)

    def approaches(self, path: Sequence[PointCheck], infimum: float) -> bool:
        """Whether these points are feasible, and fall without end or to within the tolerance of the infimum."""
        if len(path) < 2 or any(point.fault for point in path):
            return False
        costs = [point.cost for point in path]
        if not costs[-1] < costs[0]:
            return False
        if infimum == -np.inf:
            gains = [earlier - later for earlier, later in pairwise(costs)]
            keeps_pace = len(gains) < 2 or gains[-1] >= PACE * gains[-2]
            return min(gains) > 0 and keeps_pace
        # No point comes within a relative tolerance of zero, so there the path's own start sets the scale.
        allowed = self.tolerated(infimum) or self.tolerance * (costs[0] - infimum)
        return abs(costs[-1] - infimum) <= allowed + rounding(abs(infimum))

    def judge(self, point: PointCheck | None, bound: Bound) -> Verdict:
        """The status that these support. An infeasible point counts for nothing, and so does a refuted bound."""
        if point is not None and point.fault:
            point = None
        if point is not None and self.refutes(point, bound.value):
            bound = Bound()
        if bound.unreached:
            return Verdict("unbounded" if bound.value == -np.inf else "not_attained", bound.value, bound.value)
        if point is None:
            return Verdict("infeasible" if bound.value == np.inf else "bound_only", np.inf, bound.value)
        return self._judge_feasible(point, bound)

    def _judge_feasible(self, point: PointCheck, bound: Bound) -> Verdict:
        cost = point.cost
        least = min(bound.value, cost)
        if not self.meets(point, bound.value):
            return Verdict("feasible", cost, least)
        if self.is_local and may_have_run_off(point):
            return Verdict("feasible", cost, least, "The optimum may be reached only at infinity.")
        if bound.strict or (bound.asymptotic and is_on_asymptote(point)):
            remark = "The objective keeps improving towards a limit that no point seems to reach."
            return Verdict("feasible", cost, least, remark)
        return Verdict("optimal", cost, least)
