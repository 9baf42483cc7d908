"""The answer to one solve."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from .atoms.functions import Function, unpack
from .certificates.certificate import Certificate
from .certificates.gap import Status
from .certificates.proof import Rewrite
from .display import table


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A snapshot: later solves and changes of Parameters alter neither it nor its certificate."""

    certificate: Certificate
    steps: tuple[Rewrite, ...]

    @property
    def status(self) -> Status:
        return self.certificate.claim.status

    @property
    def value(self) -> float:
        """The objective at the point; without one, the infimum, or the infinity that CVXPY would give."""
        return float(self.certificate.statement.sign * self.certificate.claim.cost)

    @property
    def bound(self) -> float:
        """No feasible point is better than this: a lower bound for `Minimize`, an upper one for `Maximize`."""
        return float(self.certificate.statement.sign * self.certificate.claim.bound)

    @property
    def gap(self) -> float:
        """The distance between the value and the bound, in the objective's units."""
        return 0.0 if self.value == self.bound else abs(self.value - self.bound)

    @property
    def checked(self) -> bool:
        """False where the bound is a search engine's word, which `verify()` cannot recompute."""
        argument = self.certificate.argument
        return argument is None or argument.proof.is_checked

    def __getitem__(self, variable: cp.Variable | Function) -> Any:
        """A variable's value or a function's spline; None where the status comes with no point."""
        if isinstance(variable, Function):
            return None if (packed := self[variable.handle]) is None else unpack(packed)
        if not isinstance(variable, cp.Variable):
            raise TypeError(f"A result is indexed by a cvxpy.Variable, not by {type(variable).__name__}.")
        if all(variable.id != own.id for own in self.certificate.statement.variables):
            raise KeyError(f"{variable.name()} is not a variable of this problem.")
        return None if self.certificate.point is None else np.array(self.certificate.point[variable.id])

    def _figures(self) -> list[tuple[str, str]]:
        return [
            ("status", self.status),
            ("value", f"{self.value:.9g}"),
            ("bound", f"{self.bound:.9g}"),
            ("gap", f"{self.gap:.2g}"),
            ("checked", "yes" if self.checked else "no: the bound is the search engine's own"),
            ("steps", " → ".join(step.name for step in self.steps)),
        ]

    def __str__(self) -> str:
        return "\n".join(f"{name:8}{text}" for name, text in self._figures())

    def _repr_html_(self) -> str:
        return table("Result", self._figures())

    def __repr__(self) -> str:
        return f"Result(status={self.status!r}, value={self.value!r}, bound={self.bound!r}, checked={self.checked})"
