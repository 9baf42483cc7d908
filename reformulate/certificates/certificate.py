"""The checker: the one place where a status is decided."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ..display import table
from .gap import GapRule, Verdict
from .point_check import PointCheck
from .proof import Bound, Condition, Proof, Rewrite
from .rounding import rounding
from .statement import Point, Statement

Check: TypeAlias = tuple[bool, str]  # whether it passed, and what was checked


@dataclass(frozen=True, eq=False)
class Argument:
    """A bound on the user's problem: a proof about a program, and the steps that led to the program.

    Where the bound is claimed to be an infimum out of reach, `path` holds points that approach it.
    """

    steps: tuple[Rewrite, ...]
    proof: Proof
    path: tuple[Point, ...] = ()

    @property
    def conditions(self) -> list[Condition]:
        return [condition for step in self.steps for condition in step.conditions]

    def bound(self, statement: Statement, rule: GapRule) -> Bound:
        if statement.approximated or not all(condition.holds() for condition in self.conditions):
            return Bound()
        with np.errstate(all="ignore"):
            bound = self.proof.bound()
        if np.isnan(bound.value):
            return Bound()
        for step in reversed(self.steps):
            bound = step.carry(bound)
        if len(self.steps) > 1:  # a change of variable can bring infinity within the program's reach
            bound = replace(bound, asymptotic=True)
        if bound.unreached:
            path = [PointCheck(statement, point) for point in self.path]
            if not rule.approaches(path, bound.value):
                return Bound(bound.value, strict=True)
        return bound


@dataclass(frozen=True)
class Report:
    """The outcome of `Certificate.verify()`: true only if everything checks."""

    checks: tuple[Check, ...]
    trusted: tuple[str, ...]
    measured: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return all(passed for passed, _ in self.checks)

    def __str__(self) -> str:
        lines = [self._title, "Recomputed:"]
        lines += [f"  {outcome:6} {text}" for outcome, text in self._outcomes]
        lines += ["Taken on trust:"]
        lines += [f"  - {text}" for text in self.trusted]
        lines += [f"Measured by the solve: {text}" for text in self.measured]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        trusted = [("trusted", text) for text in self.trusted]
        measured = [("measured", text) for text in self.measured]
        return table(self._title, self._outcomes + trusted + measured)

    @property
    def _title(self) -> str:
        return "Certificate verified." if self else "Certificate FAILED."

    @property
    def _outcomes(self) -> list[tuple[str, str]]:
        return [("ok" if passed else "FAILED", text) for passed, text in self.checks]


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
        point = None if self.point is None else PointCheck(self.statement, self.point)
        bound = Bound() if self.argument is None else self.argument.bound(self.statement, self.rule)
        verdict = self.rule.judge(point, bound)
        checks: list[Check] = []
        if point is not None:
            checks += self._checks_of_point(point)
        if self.argument is not None:
            checks += self._checks_of_bound(self.argument, verdict.bound, point)
        checks.append((verdict.status == self.claim.status, self._conclusion(verdict, point)))
        return Report(tuple(checks), self._trusted(), self._measured())

    def _checks_of_point(self, point: PointCheck) -> Iterator[Check]:
        if point.fault:
            yield False, point.fault
            return
        yield True, "the point meets every constraint, domain and attribute"
        is_as_claimed = self._matches(point.cost, self.claim.cost, point)
        yield is_as_claimed, f"the objective there is {self.statement.sign * point.cost:.9g}"

    def _checks_of_bound(self, argument: Argument, bound: float, point: PointCheck | None) -> Iterator[Check]:
        for condition in argument.conditions:
            if condition.proof:
                yield condition.holds(), condition.text
        is_as_claimed = self._matches(bound, self.claim.bound, point)
        yield is_as_claimed, f"{argument.proof.recomputes}: {self.statement.sign * bound:.9g}"

    def _matches(self, recomputed: float, claimed: float, point: PointCheck | None) -> bool:
        """Another machine's BLAS may round differently."""
        if recomputed == claimed:
            return True
        if not np.isfinite(claimed):
            return False
        noise = rounding(abs(claimed)) if point is None else point.cost_rounding
        return abs(recomputed - claimed) <= self.rule.tolerated(claimed) + noise

    def _conclusion(self, verdict: Verdict, point: PointCheck | None) -> str:
        if point is None or verdict.status != "optimal":
            return f"the evidence supports the status {verdict.status}"
        allowed = self.rule.allowance(point, verdict.bound)
        return f"the gap {verdict.cost - verdict.bound:.2g} is within {allowed:.2g}, so the point is optimal"

    def _trusted(self) -> tuple[str, ...]:
        always = ("floating-point arithmetic",)
        if self.argument is None:
            return always
        names = dict.fromkeys(step.name for step in self.argument.steps)  # each once, in order
        theorems = [f"the theorem behind the step {name}" for name in names]
        return (*theorems, *self.argument.proof.trusts, *always)

    def _measured(self) -> tuple[str, ...]:
        if self.stationarity is None:
            return ()
        return (f"the stationarity residual is {self.stationarity:.2g}",)

    def __repr__(self) -> str:
        return f"Certificate({self.claim.status})"
