"""The checker: the one place where a status is decided."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..display import table
from .gap import GapRule, Verdict
from .point_check import PointCheck
from .proof import Bound, Proof, Rewrite
from .rounding import rounding
from .statement import Point, Statement


@dataclass(frozen=True, eq=False)
class Argument:
    """A bound on the user's problem: a proof about a program, and the steps that led to the program.

    Where the bound is claimed to be an infimum out of reach, `path` holds points that approach it.
    """

    steps: tuple[Rewrite, ...]
    proof: Proof
    path: tuple[Point, ...] = ()

    def bound(self, statement: Statement, rule: GapRule) -> Bound:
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
        if bound.unreached and not rule.approaches([PointCheck(statement, point) for point in self.path], bound.value):
            return Bound(bound.value, strict=True)
        return bound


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
    rule: GapRule
    claim: Verdict
    point: Point | None
    argument: Argument | None
    stationarity: float | None = None  # of a point that is not proved optimal; no claim rests on it

    def verify(self) -> Report:
        """Recheck the claim from the data, without a solver and without any variable's live value."""
        statement, sign, argument = self.statement, self.statement.sign, self.argument
        point = None if self.point is None else PointCheck(statement, self.point)
        bound = Bound() if argument is None else argument.bound(statement, self.rule)
        verdict = self.rule.judge(point, bound)
        checks = []
        if point is not None:
            text = point.fault or "the point meets every constraint, domain and attribute"
            checks.append((point.fault is None, text))
        if point is not None and point.fault is None:
            text = f"the objective there is {sign * point.cost:.9g}"
            checks.append((self._matches(point.cost, self.claim.cost, point), text))
        if argument is not None:
            solved = [condition for step in argument.steps for condition in step.conditions if condition.proof]
            checks += [(condition.holds(), condition.text) for condition in solved]
            text = f"{argument.proof.recomputes}: {sign * verdict.bound:.9g}"
            checks.append((self._matches(verdict.bound, self.claim.bound, point), text))
        checks.append((verdict.status == self.claim.status, self._conclusion(verdict, point)))
        measured = () if self.stationarity is None else (f"the stationarity residual is {self.stationarity:.2g}",)
        return Report(tuple(checks), self._trusted, measured)

    def _matches(self, recomputed: float, claimed: float, point: PointCheck | None) -> bool:
        """Another machine's BLAS may round differently."""
        if recomputed == claimed or not np.isfinite(claimed):
            return recomputed == claimed
        noise = rounding(abs(claimed)) if point is None else point.cost_rounding
        return abs(recomputed - claimed) <= self.rule.tolerated(claimed) + noise

    def _conclusion(self, verdict: Verdict, point: PointCheck | None) -> str:
        if point is None or verdict.status != "optimal":
            return f"the evidence supports the status {verdict.status}"
        allowed = self.rule.allowance(point, verdict.bound)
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
