"""The user's problem as it stood at one moment."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom

from ..arrays import Array, dense
from ..atoms.functions import Handle
from .evaluation import Evaluation
from .walking import subtrees, variables_of, walk

Point: TypeAlias = Mapping[int, Array]  # by the variables' ids


@dataclass(frozen=True, eq=False)
class Statement:
    """Minimise `sign * objective`. CVXPY's trees are immutable, so only Parameters' values are copied."""

    sign: int
    objective: cp.Expression
    constraints: tuple[cp.Constraint, ...]
    variables: tuple[cp.Variable, ...]
    parameters: Mapping[int, Array]

    @classmethod
    def of(cls, problem: cp.Problem, parameters: Iterable[cp.Parameter]) -> "Statement":
        values = {}
        for parameter in parameters:
            if parameter.value is None:
                raise ValueError(f"The Parameter {parameter.name()} has no value.")
            values[parameter.id] = np.array(dense(parameter.value))
        sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
        return cls(sign, problem.objective.expr, tuple(problem.constraints), tuple(variables_of(problem)), values)

    def is_current(self, parameters: Iterable[cp.Parameter]) -> bool:
        """Whether the Parameters still have the values recorded here."""
        for parameter in parameters:
            if parameter.value is None or not np.array_equal(dense(parameter.value), self.parameters[parameter.id]):
                return False
        return True

    @property
    def roots(self) -> list[cp.Expression]:
        constrained = [arg for constraint in self.constraints for arg in constraint.args]
        return [self.objective, *constrained]

    @cached_property
    def nonlinear_atoms(self) -> list[cp.Expression]:
        """Only these can be undefined at a point."""
        atoms = [node for node in subtrees(self.roots) if node.args]
        return [atom for atom in atoms if not (isinstance(atom, AffAtom) and atom.is_atom_affine())]

    def replacing(self, substitutes: Mapping[int, cp.Expression]) -> "Statement":
        """The problem with new subtrees in place of some, which are given by their Python `id`."""
        copies = dict(substitutes)
        for node in walk(self.roots, copies):
            args = [copies[id(arg)] for arg in node.args]
            is_changed = any(new is not old for new, old in zip(args, node.args))
            copies[id(node)] = node.copy(args) if is_changed else node
        constraints = []
        for constraint in self.constraints:
            args = [copies[id(arg)] for arg in constraint.args]
            constraints.append(constraint.copy(args))
        return replace(self, objective=copies[id(self.objective)], constraints=tuple(constraints))

    def evaluation(self, point: Point) -> Evaluation:
        """A variable that the point leaves out is NaN."""
        leaves = defaultdict(lambda: np.full(1, np.nan), {**self.parameters, **point})
        return Evaluation(leaves)

    def cost(self, tree: Evaluation) -> float:
        """The objective, signed so that less is better."""
        value = tree.value(self.objective)
        return self.sign * float(value.real.item())

    def at_origin(self) -> Evaluation:
        vectors = [variable for variable in self.variables if not isinstance(variable, Handle)]
        return self.evaluation({variable.id: np.zeros(variable.shape) for variable in vectors})

    @cached_property
    def cost_at_origin(self) -> float:
        """NaN where the objective is not defined there."""
        cost = self.cost(self.at_origin())
        return cost if np.isfinite(cost) else np.nan
