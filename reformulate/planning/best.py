"""The best point and the best bound of one solve. The checker judges each as it arrives."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, largest
from ..certificates.certificate import Argument, Certificate
from ..certificates.duals import DualPoint, Farkas
from ..certificates.gap import GapRule, Verdict
from ..certificates.point_check import PointCheck
from ..certificates.proof import Bound
from ..certificates.rounding import ULPS
from ..certificates.statement import Point
from ..convexity.epigraph import is_convex
from ..graph.model import Model
from ..heuristics.improve import obstacle
from ..heuristics.repair import repairs, tidy, zero_polishes
from ..heuristics.runaway import has_run_off
from ..programs.conic import Convex
from ..programs.contract import Context, Finding
from ..reading.source import Source
from ..sensitivity.multipliers import CarriedDual, can_search, checked_multipliers
from ..sensitivity.residual import stationarity_residual
from .chain import Chain

# A path to infinity is followed until the logarithm of some entry is this large.
LARGEST_LOGARITHM = 200
# A point is polished towards an optimum of zero once it has gained all but this share over the origin.
NEARLY = 1e-3
COSTLY_POLISH = 1000  # variables


@dataclass(frozen=True, eq=False)
class Candidate:
    """A point of the user's model, with the splines that go with it, and the chain that it came from."""

    x: Array
    functions: Mapping[int, Array]
    point: PointCheck
    chain: Chain


@dataclass(frozen=True, eq=False)
class Proved:
    bound: Bound
    argument: Argument
    chain: Chain

    @property
    def strength(self) -> tuple[bool, float, bool]:
        return self.bound.unreached, self.bound.value, self.bound.strict


class BestSoFar:
    """It only improves, except that a feasible point removes the bounds that it refutes."""

    def __init__(self, source: Source, context: Context) -> None:
        self.source = source
        self.context = context
        self.rule = GapRule(context.tolerance, offset=float(source.model.objective.offset()[0]))
        self.incumbent: Candidate | None = None
        self._proved: list[Proved] = []
        self._verdicts: dict[tuple[object, ...], Verdict] = {}

    @property
    def strongest(self) -> Proved | None:
        return max(self._proved, key=lambda proved: proved.strength, default=None)

    @property
    def bound(self) -> Bound:
        return self.strongest.bound if self.strongest else Bound()

    @property
    def verdict(self) -> Verdict:
        point = self.incumbent.point if self.incumbent else None
        case = self.rule, point, self.bound
        if case not in self._verdicts:  # a look along asymptotes evaluates the problem several times
            self._verdicts[case] = self.rule.judge(point, self.bound)
        return self._verdicts[case]

    @property
    def is_settled(self) -> bool:
        """Whether the verdict is final, and a better point could not make it much sharper."""
        verdict = self.verdict
        if verdict.status != "optimal" or self.incumbent is None:
            return verdict.is_final
        excess = verdict.cost - verdict.bound - self.rule.tolerated(verdict.cost)
        return excess <= 0 or excess <= self.incumbent.point.cost_rounding / ULPS

    def interval(self) -> str:
        sign = self.source.statement.sign
        ends = sign * self.verdict.bound + 0.0, sign * self.verdict.cost + 0.0  # which turns -0 into 0
        return f"the optimum lies in [{min(ends):.9g}, {max(ends):.9g}]"

    def offer_proof(self, chain: Chain, finding: Finding) -> Bound:
        """The bound that the finding's proof gives on the user's problem."""
        if finding.proof is None:
            return Bound()
        path = self._representable(map(chain.point_back, finding.path))
        argument = Argument(chain.records, finding.proof, tuple(path))
        return self.offer_argument(argument, chain)

    def offer_argument(self, argument: Argument, chain: Chain) -> Bound:
        bound = argument.bound(self.source.statement, self.rule)
        if bound.value > -np.inf or (bound.unreached and _is_ray_valid(argument, chain, self.source.model)):
            self._proved.append(Proved(bound, argument, chain))
            self._reconcile()
        return bound

    def candidate(self, x: Array, chain: Chain, functions: Mapping[int, Array]) -> Candidate:
        x = tidy(self.source.model, x)
        point = PointCheck(self.source.statement, {**self.source.point(x), **functions})
        return Candidate(x, functions, point, chain)

    def could_close_gap(self, candidate: Candidate) -> bool:
        is_above = candidate.point.cost > self.bound.value
        return not is_above or self.rule.meets(candidate.point, self.bound.value)

    def offer_point(self, candidate: Candidate) -> None:
        """Keep the point if it is feasible, and otherwise its repairs that are."""
        earlier = self.incumbent
        if earlier is not None and candidate.point.cost >= earlier.point.cost:
            return
        if self._is_further_along_an_asymptote(candidate):
            return
        if self._keep_if_feasible(candidate):
            return
        for x in repairs(self.source.model, candidate.x, self.context):
            is_feasible = self._keep_if_feasible(self._moved(candidate, x))
            is_enough = is_feasible and (self.rule.is_local or self.verdict.is_final)
            is_late = self.context.remaining < 0 and earlier is not None
            if is_enough or is_late:
                return

    def certificate(self) -> Certificate:
        verdict = self.verdict
        point = None
        residual = None
        if self.incumbent and verdict.status in ("optimal", "feasible"):
            point = self.incumbent.point.point
        if self.incumbent and verdict.status == "feasible":
            with suppress(Exception):  # an extra, which must not cost the answer
                residual = stationarity_residual(self.source.model, self.incumbent.x)
        argument = self.strongest.argument if self.strongest else None
        return Certificate(self.source.statement, self.rule, verdict, point, argument, residual)

    @property
    def has_costly_multipliers(self) -> bool:
        if self.verdict.status != "optimal" or self.strongest is None:
            return False
        return _carried_dual(self.strongest) is not None or can_search(self.source.model)

    def multipliers(self, context: Context) -> Array | None:
        """Those of an optimum, or those that show infeasibility."""
        if not self.source.statement.constraints:
            return None
        with suppress(Exception):  # an extra, which must not cost the answer
            if self.verdict.status == "optimal":
                return self._multipliers_of_optimum(context)
            if self.verdict.status == "infeasible" and self.strongest:
                return _farkas_multipliers(self.strongest)
        return None

    def _multipliers_of_optimum(self, context: Context) -> Array | None:
        assert self.incumbent is not None
        own = _own_multipliers(self.strongest, context) if self.strongest else None
        if own is not None:
            return own
        carried = _carried_dual(self.strongest) if self.strongest else None
        return checked_multipliers(self.source.model, self.incumbent.x, carried, context)

    def _is_further_along_an_asymptote(self, candidate: Candidate) -> bool:
        """Out there, rounding would hide that the cost is still falling. Only an asymptote gives a verdict a remark."""
        if self.incumbent is None or not self.verdict.remark:
            return False
        return largest(candidate.x) > largest(self.incumbent.x)

    def _moved(self, candidate: Candidate, x: Array) -> Candidate:
        return self.candidate(x, candidate.chain, candidate.functions)

    def _keep_if_feasible(self, candidate: Candidate) -> bool:
        """Whether the point is feasible. It is kept if it is also the best."""
        if candidate.point.fault or self._is_doubtful(candidate):
            return False
        if self.incumbent is None or candidate.point.cost < self.incumbent.point.cost:
            self.incumbent = candidate
            self._reconcile()
        return True

    def _is_doubtful(self, candidate: Candidate) -> bool:
        """Whether only its size makes the point look feasible or cheap."""
        point = candidate.point
        model = self.source.model
        is_expected = self.rule.meets(point, self.bound.value)
        if not is_expected and self.rule.blurs(point, self.bound.value):
            return True
        if not is_expected and (point.loses_a_constant or self._strains_for_nothing(point)):
            return True
        if is_expected and not point.has_swamped_constant:
            return False
        is_constrained = bool(len(model.rows) or model.memberships)
        return is_constrained and not obstacle(model) and has_run_off(model, candidate.x)

    def _strains_for_nothing(self, point: PointCheck) -> bool:
        """Whether it visibly misses a constraint that the best point meets, for next to no gain."""
        if self.incumbent is None:
            return False
        best = self.incumbent.point
        at_stake = abs(best.statement.cost_at_origin - best.cost)
        is_slight = best.cost - point.cost <= self.rule.tolerance * at_stake
        return is_slight and point.is_strained and not best.is_strained

    def _reconcile(self) -> None:
        """Drop the bounds that the best point refutes. At an optimum of zero, its noise must not count either way."""
        if self.incumbent is None:
            return
        if self._is_nearly_at_zero(self.incumbent.point):
            self.incumbent = self._polished(self.incumbent)
        point = self.incumbent.point
        self._proved = [each for each in self._proved if not self.rule.refutes(point, each.bound.value)]

    def _is_nearly_at_zero(self, point: PointCheck) -> bool:
        """Whether the bound is zero, with or without the cost's constant, and the point just fails to meet it."""
        least = self.bound.value
        if least not in (0.0, self.rule.offset) or self.rule.meets(point, least) or obstacle(self.source.model):
            return False
        at_stake = abs(point.statement.cost_at_origin - least)
        if not at_stake and self.rule.is_local and len(self.source.model.variables) > COSTLY_POLISH:
            at_stake = self._at_stake_off_origin(least)
        is_far = at_stake > 0 and abs(point.cost - least) > NEARLY * at_stake
        return not is_far

    def _at_stake_off_origin(self, least: float) -> float:
        """An origin that is not feasible gives no scale, so a random point of the best one's length stands in."""
        assert self.incumbent is not None
        x = self.incumbent.x
        if not self._moved(self.incumbent, 0 * x).point.fault:
            return 0.0
        elsewhere = np.random.default_rng(0).normal(size=len(x)) * np.sqrt(np.mean(x**2))
        excess = abs(self._moved(self.incumbent, elsewhere).point.cost - least)
        return excess if np.isfinite(excess) else 0.0

    def _polished(self, candidate: Candidate) -> Candidate:
        for x in zero_polishes(self.source.model, candidate.x, self.context):
            polished = self._moved(candidate, x)
            if self.rule.meets(polished.point, self.bound.value) and not polished.point.fault:
                return polished
        return candidate

    def _representable(self, path: Iterable[Array]) -> Iterator[Point]:
        """The points of a path, for as long as floating point can follow it."""
        previous = np.inf
        for x in path:
            point = self.source.point(tidy(self.source.model, x))
            cost = PointCheck(self.source.statement, point).cost
            is_extreme = np.any(np.abs(np.log(np.abs(x[x != 0]))) > LARGEST_LOGARITHM)
            if is_extreme or np.isinf(cost) or cost >= previous:
                return
            previous = cost
            yield point


def _is_ray_valid(argument: Argument, chain: Chain, own: Model) -> bool:
    """Whether an unbounded path stays in every domain. Simplifying can hide one, as in sqrt(1e6 - x)**2."""
    if argument.proof.bound().value > -np.inf:  # the program itself has a finite infimum
        return True
    last = chain.last_model
    if chain.steps[-1].keeps_domains and len(last.domains) >= len(own.domains):
        are_convex = is_convex(-last.open_domains, last.ranges).all()
        return bool(are_convex and last.partial_calls.inner().is_affine().all())
    return not len(own.open_domains) and not len(own.partial_atoms)


def _own_multipliers(proved: Proved, context: Context) -> Array | None:
    chain = proved.chain
    return chain.multipliers_back(chain.program.own_multipliers(proved.argument.proof, context))


def _farkas_multipliers(proved: Proved) -> Array | None:
    """Scaled as CVXPY's solvers scale them, so that the constraints add up to 1 <= 0."""
    proof = proved.argument.proof
    program = proved.chain.program
    if not (isinstance(proof, Farkas) and isinstance(program, Convex) and program.multipliers is not None):
        return None
    z = proof.conic.cones.member(proof.z, dual=True).copy()
    z[proof.conic.idle_rows] = 0.0
    return proved.chain.multipliers_back(program.multipliers @ z / -(proof.conic.b @ z))


def _carried_dual(proved: Proved) -> CarriedDual | None:
    """The dual that proved the bound, if every step of its chain can carry multipliers back."""
    chain = proved.chain
    dual = proved.argument.proof
    program = chain.program
    is_carried = all(step.multipliers_back for step in chain.steps)
    if not (is_carried and isinstance(dual, DualPoint) and isinstance(program, Convex)):
        return None
    return CarriedDual(dual, lambda z: chain.multipliers_back(program.multipliers @ z))
