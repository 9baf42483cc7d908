"""What a witness proves, and how that carries back along a chain of steps."""

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..arrays import TINY


@dataclass(frozen=True)
class Bound:
    """No feasible point costs less than `value`; at +inf, there is no feasible point.

    strict      No point costs `value` either.
    unreached   `value` is strict, and is the infimum itself; at -inf, the problem is unbounded.
    asymptotic  The witness does not rule out that the infimum lies at infinity.
    """

    value: float = -np.inf
    unreached: bool = False
    asymptotic: bool = False
    strict: bool = False


class Proof(ABC):
    """A program's arrays and a witness: plain data from which a bound is recomputed without a solver.

    A subclass may give any of the properties as a plain class attribute.
    """

    @property
    @abstractmethod
    def recomputes(self) -> str:
        """What `bound` recomputes, in the words of the report."""

    @property
    def trusts(self) -> tuple[str, ...]:
        """What it takes on trust, likewise."""
        return ()

    @property
    def is_checked(self) -> bool:
        """False where the bound is only a search engine's word."""
        return True

    @abstractmethod
    def bound(self) -> Bound:
        """The bound on the program. A witness that fails its check gives `Bound()`."""


@dataclass(frozen=True)
class WithinRange(Proof):
    """The least that the objective's terms allow, such as 0 for a sum of squares."""

    least: float

    recomputes = "the bound, which is the lower end of the objective's range"
    trusts = ("interval arithmetic on the objective",)

    def bound(self) -> Bound:
        has_overflowed = self.least == np.inf
        return Bound() if has_overflowed else Bound(self.least, asymptotic=True)


@dataclass(frozen=True)
class Increasing:
    """An increasing function of one number; `mirrored` turns f(t) into -f(-t).

    "power" is sign(p) * t**p on t >= 0, "odd power" is its extension to t < 0, and "cap" is min(t, p).
    """

    name: Literal["scale", "shift", "exp", "log", "power", "odd power", "cap"]
    p: float = 1.0
    mirrored: bool = False

    def __call__(self, t: float) -> float:
        if t == np.inf and self.name != "cap":  # infeasible stays infeasible
            return t
        with np.errstate(all="ignore"):
            value = -self._apply(np.float64(-t)) if self.mirrored else self._apply(np.float64(t))
        # A lower bound may be rounded down, but not up: to zero by underflow, or to infinity by overflow.
        can_underflow = self.name in ("exp", "power", "odd power") and 0 < abs(t) < np.inf
        if can_underflow and abs(value) < TINY and np.signbit(value):
            return -TINY
        return min(float(value), sys.float_info.max)

    def _apply(self, t: np.float64) -> np.float64:
        match self.name:
            case "scale":
                return self.p * t
            case "shift":
                return t + self.p
            case "exp":
                return np.exp(t)
            case "log":
                return np.log(np.maximum(t, 0))
            case "power":
                return np.sign(self.p) * np.abs(np.maximum(t, 0)) ** self.p
            case "odd power":
                return np.sign(t) * np.abs(t) ** self.p
            case "cap":
                return np.minimum(t, self.p)


@dataclass(frozen=True, eq=False)
class Condition:
    """Something that a step checked. Where that took a solve, `proof` must bound a quantity by `at_least`."""

    text: str
    proof: Proof | None = None
    at_least: float = 0.0

    def holds(self) -> bool:
        return self.proof is None or self.proof.bound().value >= self.at_least


@dataclass(frozen=True, eq=False)
class GivenRanges(Proof):
    """A proof that uses ranges which hold at every point cheaper than `ceiling`."""

    inner: Proof
    ranges: tuple[Condition, ...]
    ceiling: float

    @property
    def recomputes(self) -> str:
        if not self.ranges:
            return self.inner.recomputes
        return f"{self.inner.recomputes}, given {len(self.ranges)} ranges with duals of their own"

    @property
    def trusts(self) -> tuple[str, ...]:
        return (*self.inner.trusts, "ranges from interval arithmetic")

    @property
    def is_checked(self) -> bool:
        return self.inner.is_checked

    def bound(self) -> Bound:
        if not all(condition.holds() for condition in self.ranges):
            return Bound()
        bound = self.inner.bound()
        return replace(bound, value=min(bound.value, self.ceiling))


@dataclass(frozen=True, eq=False)
class Rewrite:
    """The record of one step: plain data, without the problems on either side of it.

    `bound_back` maps the new problem's cost to the old one's, first function first.
    """

    name: str
    summary: str
    relation: Literal["equivalence", "relaxation"]
    conditions: tuple[Condition, ...] = ()
    bound_back: tuple[Increasing, ...] = ()
    changes: tuple[tuple[str, str], ...] = ()

    def carry(self, bound: Bound) -> Bound:
        """The bound on the old problem, given one on the new."""
        value = bound.value
        for function in self.bound_back:
            value = function(value)
        # Points of the user's own problem can show that a finite infimum is approached, but not an infinite one.
        keeps_infimum = self.relation == "equivalence" or bool(np.isfinite(bound.value))
        return replace(
            bound,
            value=value,
            unreached=bound.unreached and keeps_infimum,
            strict=bound.strict or bound.unreached,
        )

    def __str__(self) -> str:
        return f"{self.name} ({self.relation}): {self.summary}"
