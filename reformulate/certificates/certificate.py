"""The checker: the one place where a status is decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from ..arrays import EPS
from ..display import table
from .asymptotes import is_on_asymptote, may_have_run_off
from .proof import Bound, Proof, Rewrite
from .statement import Inspection, Point, Statement

Status: TypeAlias = Literal["optimal", "feasible", "bound_only", "not_attained", "infeasible", "unbounded"]


@dataclass(frozen=True, eq=False)
class Argument:
    """A bound on the user's problem: a proof about a program, and the steps that led to the program.

    Where the bound is claimed to be an infimum out of reach, `path` holds points that approach it.
    """

    steps: tuple[Rewrite, ...]
    proof: Proof
    path: tuple[Point, ...] = ()

    def bound(self, statement: Statement) -> Bound:
        if not all(condition.holds() for step in self.steps for condition in step.conditions):
            return Bound()
        with np.errstate(all="ignore"):
            bound = self.proof.bound()
        if np.isnan(bound.value):
            return Bound()
        for step in reversed(self.steps):
            bound = step.carry(bound)
        if len(self.steps) > 1:  # a change of variable can bring infinity within the program's reach
            bound = replace(bound, asymptotic=True)
        if bound.unreached and not _approaches([statement.at(point) for point in self.path], bound.value):
            return Bound(bound.value, strict=True)
        return bound


def _approaches(path: Sequence[Inspection], infimum: float) -> bool:
    if len(path) < 2 or any(point.fault for point in path) or not path[-1].cost < path[0].cost:
        return False
    if infimum == -np.inf:
        return all(later.cost < earlier.cost for earlier, later in pairwise(path))
    return abs(path[-1].cost - infimum) <= 1e-3 * (path[0].cost - infimum) + 1e-7 * abs(infimum)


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
class Standard:
    """When a cost meets a bound: within `tolerance` of the cost, with or without its constant `offset`."""

    tolerance: float
    offset: float
    is_wary: bool = False  # the point may come from a local method

    def allowance(self, cost: float, bound: Bound) -> float:
        size = min(abs(cost), abs(cost - self.offset))
        floor = bound.resolution if size <= bound.resolution else 0.0
        return self.tolerance * size + floor + 8 * EPS * max(abs(cost), abs(self.offset))

    def undercuts(self, cost: float, bound: Bound) -> bool:
        """A point that beats a valid bound is living off the feasibility tolerance."""
        return cost < bound.value - self.allowance(cost, bound) - bound.resolution

    def judge(self, point: Inspection | None, bound: Bound) -> Verdict:
        if bound.unreached:
            return Verdict("unbounded" if bound.value == -np.inf else "not_attained", bound.value, bound.value)
        if point is None or point.fault or self.undercuts(point.cost, bound):
            return Verdict("infeasible" if bound.value == np.inf else "bound_only", np.inf, bound.value)
        cost, least = point.cost, min(bound.value, point.cost)
        if cost - least > self.allowance(cost, bound):
            return Verdict("feasible", cost, least)
        if self.is_wary and may_have_run_off(point, cost - least > self.allowance(cost, Bound())):
            return Verdict("feasible", cost, least, "The optimum may be reached only at infinity.")
        if bound.strict or (bound.asymptotic and is_on_asymptote(point)):
            return Verdict(
                "feasible", cost, least, "The objective keeps improving towards a limit that no point seems to reach."
            )
        return Verdict("optimal", cost, least)


@dataclass(frozen=True)
class Report:
    """The outcome of `Certificate.verify()`: true only if everything checks."""

    checks: tuple[tuple[bool, str], ...]
    trusted: tuple[str, ...]
    measured: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return all(passed for passed, _ in self.checks)

    def __str__(self) -> str:
        lines = ["Certificate verified." if self else "Certificate FAILED.", "Recomputed:"]
        lines += [f"  {'ok    ' if passed else 'FAILED'} {text}" for passed, text in self.checks]
        lines += ["Taken on trust:", *(f"  - {text}" for text in self.trusted)]
        return "\n".join([*lines, *(f"Measured by the solve: {text}" for text in self.measured)])

    def _repr_html_(self) -> str:
        rows = [("ok" if passed else "FAILED", text) for passed, text in self.checks]
        rows += [*(("trusted", text) for text in self.trusted), *(("measured", text) for text in self.measured)]
        return table(str(self).splitlines()[0], rows)

    __repr__ = __str__


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """A claim about a problem, with the plain data that back it."""

    statement: Statement
    standard: Standard
    claim: Verdict
    point: Point | None
    argument: Argument | None
    stationarity: float | None = None  # of a point that is not proved optimal; no claim rests on it

    def verify(self) -> Report:
        """Recheck the claim from the data, without a solver and without any variable's live value."""
        statement, sign, argument = self.statement, self.statement.sign, self.argument
        point = None if self.point is None else statement.at(self.point)
        bound = Bound() if argument is None else argument.bound(statement)
        verdict = self.standard.judge(point, bound)
        checks = []
        if point is not None:
            checks.append(
                (point.fault is None, point.fault or "the point meets every constraint, domain and attribute")
            )
        if point is not None and point.fault is None:
            checks.append(
                (self._matches(point.cost, self.claim.cost), f"the objective there is {sign * point.cost:.9g}")
            )
        if argument is not None:
            solved = [condition for step in argument.steps for condition in step.conditions if condition.proof]
            checks += [(condition.holds(), condition.text) for condition in solved]
            text = f"{argument.proof.recomputes}: {sign * verdict.bound:.9g}"
            checks.append((self._matches(verdict.bound, self.claim.bound, bound.resolution), text))
        checks.append((verdict.status == self.claim.status, self._conclusion(verdict, bound)))
        measured = () if self.stationarity is None else (f"the stationarity residual is {self.stationarity:.2g}",)
        return Report(tuple(checks), self._trusted, measured)

    def _matches(self, recomputed: float, claimed: float, resolution: float = 0.0) -> bool:
        # Another machine's BLAS may round differently.
        margin = self.standard.allowance(claimed, Bound()) + resolution if np.isfinite(claimed) else 0.0
        return recomputed == claimed or abs(recomputed - claimed) <= margin

    def _conclusion(self, verdict: Verdict, bound: Bound) -> str:
        if verdict.status != "optimal":
            return f"the evidence supports the status {verdict.status}"
        allowed = self.standard.allowance(verdict.cost, bound)
        return f"the gap {verdict.cost - verdict.bound:.2g} is within {allowed:.2g}, so the point is optimal"

    @cached_property
    def _trusted(self) -> tuple[str, ...]:
        always = ("floating-point arithmetic",)
        if self.argument is None:
            return always
        theorems = (f"the theorem behind the step {step.name}" for step in self.argument.steps)
        return (*dict.fromkeys(theorems), *self.argument.proof.trusts, *always)

    def __repr__(self) -> str:
        return f"Certificate({self.claim.status})"
