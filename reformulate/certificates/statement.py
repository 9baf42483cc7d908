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
from .expansion import Quadrature
from .walking import replaced, subtrees, variables_of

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

    @cached_property
    def approximated(self) -> str | None:
        """The name of a part that no cone represents exactly, if there is one. Then nothing can be proved."""
        if any(isinstance(constraint, Quadrature) for constraint in self.constraints):
            return "OpRelEntrConeQuad"
        if any(isinstance(atom, cp.quantum_rel_entr) for atom in self.nonlinear_atoms):
            return "quantum_rel_entr"
        return None

    def replacing(self, substitutes: Mapping[int, cp.Expression]) -> "Statement":
        """The problem with new subtrees in place of some, which are given by their Python `id`."""
        objective, *constraints = replaced([self.objective, *self.constraints], substitutes)
        return replace(self, objective=objective, constraints=tuple(constraints))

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
