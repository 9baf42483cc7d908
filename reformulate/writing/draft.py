"""A problem as CVXPY trees, at one point of a chain, with the ways back to the user's variables and value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from ..certificates.proof import Increasing
from ..certificates.walking import replaced
from ..graph.model import Model
from ..graph.nodes import Nodes
from .scope import Scope
from .trees import Part, Tree, attributes_of, constant, negated, parameters_in, power, shaped, signed, times, total
from .writer import Writer, as_entries

# In a draft's `value`, this stands for the optimal value of its problem.
OPTIMUM = cp.Variable(name="optimum")

# A model's variables: one vector of them all, in their order; or some trees, each with the variables that it gives.
Solved: TypeAlias = Tree | Sequence[tuple[Tree, Nodes]]


class NeedsValues(Exception):
    """These Parameters cannot stay live. The chain is written again, with numbers in their place."""

    def __init__(self, parameters: Sequence[cp.Parameter]) -> None:
        self.parameters = parameters


def require_numbers(parts: Iterable[Part]) -> None:
    """For trees that are about to give way to something made from their present values."""
    if parameters := parameters_in(parts):
        raise NeedsValues(parameters)


@dataclass(frozen=True, eq=False)
class Draft:
    """`objective` is minimised if `sign` is 1, and maximised if it is -1. It need not follow the DCP rules yet.

    model       The last model that the chain has reached. The `variables` are its variables.
    answers     For each of the user's variables, in order, its value in terms of the draft's.
    value       The user's objective, in terms of `OPTIMUM` or of the variables.
    bound_back  From the model's cost to the user's.
    domains     What the typed atoms need, if any Parameter is live. A step may have taken those atoms away.
    update      A Parameter that takes this value after each solve, until it has settled.
    solver      The one that a script must use, if not just any will do.
    caveat      What a script must say of its `value`, where that is neither the optimum nor a bound.
    """

    scope: Scope
    model: Model
    variables: tuple[cp.Variable, ...]
    sign: int
    objective: Tree
    constraints: tuple[cp.Constraint, ...]
    answers: tuple[Tree, ...]
    value: Tree = OPTIMUM
    bound_back: tuple[Increasing, ...] = ()
    domains: tuple[cp.Constraint, ...] = ()
    update: tuple[cp.Parameter, Tree] | None = None
    solver: str | None = None
    caveat: str | None = None

    @property
    def parts(self) -> list[Part]:
        return [self.objective, *self.constraints]

    def problem(self, cls: type[cp.Problem] = cp.Problem) -> Any:
        sense = cp.Minimize if self.sign > 0 else cp.Maximize
        return cls(sense(self.objective), list(self.constraints))

    def substituted(self, meanings: Mapping[cp.Variable, Tree]) -> "Draft":
        """With expressions in place of some variables, everywhere."""
        objective, *constraints = replaced(self.parts, _by_id(meanings))
        domains = tuple(replaced(self.domains, _by_id(meanings)))
        draft = self.with_meanings(meanings)
        return replace(draft, objective=objective, constraints=tuple(constraints), domains=domains)

    def with_meanings(self, meanings: Mapping[cp.Variable, Tree]) -> "Draft":
        """The same, but only on the way back."""
        value, *answers = replaced([self.value, *self.answers], _by_id(meanings))
        variables = tuple(each for each in self.variables if each not in meanings)
        return replace(self, variables=variables, value=value, answers=tuple(answers))

    def with_objective(self, sign: int, objective: Tree, old_optimum: Tree = OPTIMUM) -> "Draft":
        """`old_optimum` is the optimal value of the objective so far, in terms of the new `OPTIMUM`."""
        (value,) = replaced([self.value], {id(OPTIMUM): old_optimum})
        return replace(self, sign=sign, objective=objective, value=value)

    @property
    def users_sign(self) -> int:
        """A cost times this is in the user's sense."""
        return self.model.statement.sign

    def at(self, point: Tree) -> "Draft":
        """With the model's variables standing for this vector's entries."""
        return self.with_meanings(self.entries_of(point))

    def with_cost(self, sign: int, objective: Tree, bound_back: tuple[Increasing, ...] = ()) -> "Draft":
        """With an objective made from numbers. `bound_back` leads from sign * objective to the model's cost."""
        require_numbers([self.objective, self.value])
        value = signed(sign, OPTIMUM)
        for function in (*bound_back, *self.bound_back):
            value = negated(_applied(function, negated(value))) if function.mirrored else _applied(function, value)
        return replace(self, sign=sign, objective=objective, value=signed(self.users_sign, value))

    def replaced_by(self, problem: cp.Problem, point: Solved, bound_back: tuple[Increasing, ...] = ()) -> "Draft":
        """A whole new problem, made from numbers."""
        self.require_numbers()
        sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
        draft = self.at(point).with_cost(sign, problem.objective.expr, bound_back)
        return replace(draft, constraints=tuple(problem.constraints))

    def require_numbers(self) -> None:
        require_numbers([*self.parts, *(bound for variable in self.variables for bound in variable.parameters())])

    def entries_of(self, point: Solved) -> dict[cp.Variable, Tree]:
        """Each variable, out of a point of the model."""
        entries = {variable: self.scope.read(variable) for variable in self.variables}
        for tree, nodes in point if isinstance(point, Sequence) else [(point, self.model.variables)]:
            self.scope.bind(tree, nodes)
        write = Writer(self.scope).expression
        return {variable: as_entries(nodes, variable.shape, write) for variable, nodes in entries.items()}

    def with_plain_bounds(self) -> "Draft":
        """With constraints in place of the variables' `bounds`."""
        twins = {}
        limits = []
        for variable in self.variables:
            attributes = attributes_of(variable)
            if attributes.pop("bounds", None) is not None:
                twins[variable] = cp.Variable(variable.shape, name=variable.name(), **attributes)
                self.scope.alias(twins[variable], variable)
                limits += bounds_as_constraints(twins[variable], *variable.bounds)
        draft = self.substituted(twins)
        return replace(draft, variables=(*draft.variables, *twins.values()), constraints=(*draft.constraints, *limits))


def _by_id(meanings: Mapping[cp.Variable, Tree]) -> dict[int, Tree]:
    return {id(variable): tree for variable, tree in meanings.items()}


def bounds_as_constraints(variable: Tree, low: Tree, high: Tree) -> list[cp.Constraint]:
    limits = []
    for side, bound in ((1, low), (-1, high)):
        entries = variable
        if not isinstance(bound, cp.Expression):
            values = np.broadcast_to(bound, variable.shape)
            is_finite = np.isfinite(values)
            if not is_finite.any():
                continue
            entries = variable if is_finite.all() else variable[is_finite]
            bound = constant(values[is_finite])
            bound = shaped(bound, entries.shape) if bound.shape else bound
        limits.append(entries >= bound if side > 0 else entries <= bound)
    return limits


def _applied(function: Increasing, t: Tree) -> Tree:
    p = function.p
    match function.name:
        case "scale":
            return times(constant(p), t)
        case "shift":
            return total([t, signed(p, constant(abs(p)))])
        case "exp":
            return cp.exp(t)
        case "log":
            return cp.log(t)
        case "power":
            return signed(p, power(cp.abs(t), p))  # a solver may end just below zero
        case "odd power":
            return times(cp.sign(t), power(cp.abs(t), p))
        case "cap":
            return cp.minimum(t, p)
