"""The answer to one solve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from .arrays import dense
from .atoms.functions import Function, unpack
from .certificates.certificate import Certificate
from .certificates.evaluation import Evaluation
from .certificates.expansion import inner_problem_in
from .certificates.gap import Status
from .certificates.proof import Rewrite
from .certificates.walking import held_parameters, subtrees
from .display import table
from .graph.typed import constraint_as_typed
from .planning.conflict import ConflictSearch

MOST_SHOWN = 20  # constraints of a conflict


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A snapshot: later solves and changes of Parameters alter neither it nor its certificate."""

    certificate: Certificate
    steps: tuple[Rewrite, ...]
    _conflict_search: ConflictSearch | None = None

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

    @cached_property
    def conflict(self) -> tuple[cp.Constraint, ...]:
        """If the problem is infeasible: constraints that cannot hold together. They are sought on first use."""
        search = self._conflict_search
        return () if search is None else search.run(self.certificate.statement)

    def __getitem__(self, expression: cp.Expression | Function) -> Any:
        """An expression's value at the point, or a function's spline; None where the status comes with no point."""
        if isinstance(expression, Function):
            return None if (packed := self[expression.handle]) is None else unpack(packed)
        if not isinstance(expression, cp.Expression):
            raise TypeError(f"A result is indexed by a CVXPY expression, not by {type(expression).__name__}.")
        if name := inner_problem_in([expression]):
            raise TypeError(f"A result holds no value of {name}, which takes a solve of its own. Use its `.value`.")
        statement = self.certificate.statement
        nodes = subtrees([expression])
        for variable in (node for node in nodes if isinstance(node, cp.Variable)):
            if all(variable.id != own.id for own in statement.variables):
                raise KeyError(f"{variable.name()} is not a variable of this problem.")
        if self.certificate.point is None:
            return None
        held = [parameter for node in nodes for parameter in held_parameters(node)]
        foreign = {each.id: _value_of(each) for each in held if each.id not in statement.parameters}
        return np.array(Evaluation({**foreign, **statement.parameters, **self.certificate.point}).value(expression))

    def _figures(self) -> list[tuple[str, str]]:
        return [
            ("status", self.status),
            ("value", f"{self.value:.9g}"),
            ("bound", f"{self.bound:.9g}"),
            ("gap", f"{self.gap:.2g}"),
            ("checked", "yes" if self.checked else "no: the bound is the search engine's own"),
            ("steps", " → ".join(step.name for step in self.steps)),
            *zip(["conflict", *[""] * MOST_SHOWN], self._conflict_in_words()),
        ]

    def _conflict_in_words(self) -> list[str]:
        lines = list(map(_in_words, self.conflict[:MOST_SHOWN]))
        left_out = len(self.conflict) - MOST_SHOWN
        return [*lines, f"and {left_out:,} more"] if left_out > 0 else lines

    def __str__(self) -> str:
        figures = self._figures()
        width = max(len(name) for name, _ in figures) + 1
        return "\n".join(f"{name:{width}}{text}" for name, text in figures)

    def _repr_html_(self) -> str:
        return table("Result", self._figures())

    def __repr__(self) -> str:
        return f"Result(status={self.status!r}, value={self.value!r}, bound={self.bound!r}, checked={self.checked})"


def _in_words(constraint: cp.Constraint) -> str:
    return " ".join(str(constraint).split()) if inner_problem_in(constraint.args) else constraint_as_typed(constraint)


def _value_of(parameter: cp.Parameter) -> Any:
    if parameter.value is None:
        raise ValueError(f"The Parameter {parameter.name()} has no value.")
    return dense(parameter.value)
