"""The user's problem as it stood at one moment, and the check of a point against it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.constraints import PSD, Equality, Inequality, NonNeg, NonPos, Zero
from scipy.special import rel_entr

from ..arrays import TINY, Array, dense
from ..atoms.functions import Handle
from .evaluation import Evaluation, held_parameters, subtrees, walk
from .rounding import is_rounding, is_semidefinite

# A miss of this share of the right side gets a second look, although it is rounding.
VISIBLE = 1e-8

# CVXPY 1.9 has no RSOC.
CHECKED_CONES = (cp.PSD, cp.SOC, getattr(cp, "RSOC", cp.SOC), cp.ExpCone, cp.PowCone3D, cp.PowConeND)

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
        return cls(sign, problem.objective.expr, tuple(problem.constraints), tuple(problem.variables()), values)

    def is_current(self, parameters: Iterable[cp.Parameter]) -> bool:
        """Whether the Parameters still have the values recorded here."""
        return all(p.value is not None and np.array_equal(dense(p.value), self.parameters[p.id]) for p in parameters)

    @property
    def roots(self) -> list[cp.Expression]:
        return [self.objective, *(arg for constraint in self.constraints for arg in constraint.args)]

    def replacing(self, subtrees: Mapping[int, cp.Expression]) -> "Statement":
        """The problem with new subtrees in place of some, which are given by their Python `id`."""
        copies = dict(subtrees)
        for node in walk(self.roots, copies):
            is_changed = any(copies[id(arg)] is not arg for arg in node.args)
            copies[id(node)] = node.copy([copies[id(arg)] for arg in node.args]) if is_changed else node
        constraints = tuple(old.copy([copies[id(arg)] for arg in old.args]) for old in self.constraints)
        return replace(self, objective=copies[id(self.objective)], constraints=constraints)

    def at(self, point: Point) -> "PointCheck":
        return PointCheck(self, point)

    @cached_property
    def cost_at_origin(self) -> float:
        """NaN where the objective is not defined there."""
        origin = {each.id: np.zeros(each.shape) for each in self.variables if not isinstance(each, Handle)}
        cost = self.at(origin).cost
        return cost if np.isfinite(cost) else np.nan

    def limits(self, variable: cp.Variable) -> tuple[Array, Array]:
        """The lower and upper limits that a variable's attributes set on each entry."""
        constants, bounds = Evaluation(self.parameters), variable.bounds or (-np.inf, np.inf)
        low, high = (constants.value(end) if isinstance(end, cp.Expression) else dense(end) for end in bounds)
        attributes, boolean = variable.attributes, entries(variable, "boolean")
        lower = np.maximum(low, np.where(boolean | attributes["nonneg"] | attributes["pos"], 0.0, -np.inf))
        upper = np.minimum(high, np.where(boolean, 1.0, 0.0 if attributes["nonpos"] or attributes["neg"] else np.inf))
        return lower, upper


def nodes_of(problem: cp.Problem) -> list[cp.Expression]:
    return subtrees([problem.objective.expr, *(arg for each in problem.constraints for arg in each.args)])


def parameters_of(problem: cp.Problem) -> list[cp.Parameter]:
    """All of them. `problem.parameters()` misses those inside a perspective."""
    nodes = (*nodes_of(problem), *problem.constraints)
    return list({each.id: each for node in nodes for each in held_parameters(node)}.values())


def entries(variable: cp.Variable, attribute: str) -> Array:
    """Which entries of a variable have an attribute that can be given for only some of them."""
    given = variable.attributes[attribute]
    if isinstance(given, bool):
        return np.full(variable.shape, given)
    # CVXPY 1.10 reads a list as positions; 1.9 reads it, like a sparsity pattern, as one array for each axis.
    as_index = getattr(variable, "_discrete_numpy_index", tuple)
    mask = np.zeros(max(variable.shape, (1,)), bool)
    mask[variable.sparse_idx if attribute == "sparsity" else as_index(given)] = True
    return mask.reshape(variable.shape)


def free_entries(variable: cp.Variable) -> Array:
    """Which entries the `diag` and `sparsity` attributes leave free to be nonzero."""
    if variable.attributes["diag"]:
        return np.broadcast_to(np.eye(variable.shape[-1], dtype=bool), variable.shape)
    return entries(variable, "sparsity") if variable.sparse_idx is not None else np.ones(variable.shape, bool)


def is_mirrored(variable: cp.Variable) -> bool:
    return any(variable.attributes[name] for name in ("symmetric", "hermitian", "PSD", "NSD"))


def sides(constraint: cp.Constraint) -> tuple[cp.Expression, cp.Expression] | None:
    """The smaller and the larger side of an elementwise constraint; None for a cone or a set."""
    if isinstance(constraint, Equality | Inequality):
        return constraint.args[0], constraint.args[1]
    if isinstance(constraint, Zero | NonPos):
        return constraint.args[0], cp.Constant(0.0)
    if isinstance(constraint, NonNeg):
        return cp.Constant(0.0), constraint.args[0]
    return None


def is_equality(constraint: cp.Constraint) -> bool:
    return isinstance(constraint, Equality | Zero)


class PointCheck:
    """One point in the user's own problem: its value, and what it violates."""

    def __init__(self, statement: Statement, point: Point) -> None:
        self.statement, self.point = statement, point
        self._tree = Evaluation(defaultdict(lambda: np.full(1, np.nan), {**statement.parameters, **point}))

    @cached_property
    def cost(self) -> float:
        """The objective, signed so that less is better."""
        return self.statement.sign * float(np.real(self._tree.value(self.statement.objective)).item())

    @cached_property
    def cost_rounding(self) -> float:
        return float(self._tree.noise(self.statement.objective).item())

    @cached_property
    def evident_rounding(self) -> float:
        """The cost's rounding, without what its entries' values show that they cannot have."""
        return float(Evaluation(self._tree.leaves, is_strict=True).noise(self.statement.objective).item())

    def saving(self, other: "PointCheck") -> float:
        """The other's cost less this one, beyond rounding. Taken term by term, so that a constant hides nothing."""
        objective = self.statement.objective
        terms = objective.args if isinstance(objective, AddExpression) else [objective]
        ours, theirs = (np.array([point._tree.value(term).real.item() for term in terms]) for point in (self, other))
        with np.errstate(all="ignore"):
            change, size = np.sum(theirs - ours), np.abs(theirs[ours != theirs]).sum()
            return 0.0 if is_rounding(change, size) and size < np.inf else self.statement.sign * float(change)

    @cached_property
    def fault(self) -> str | None:
        """The first reason why the point is not feasible, if there is one."""
        with np.errstate(all="ignore"):
            return next(self._faults(), None)

    @property
    def is_strained(self) -> bool:
        """Whether some constraint is visibly missed, as it can be where its terms are huge."""
        for constraint in self.statement.constraints:
            if (pair := sides(constraint)) is not None:
                left, right = map(self._tree.value, pair)
                miss = np.abs(left - right) if is_equality(constraint) else left - right
                if np.any(miss > VISIBLE * np.abs(right)):
                    return True
        return False

    def _faults(self) -> Iterator[str]:
        for variable in self.statement.variables:
            if not self._respects_attributes(variable):
                yield f"{variable.name()} breaks its attributes"
        if not np.isfinite(self.cost):
            yield "the objective is undefined"
        for index, constraint in enumerate(self.statement.constraints):
            if not self._holds(constraint):
                yield f"constraint {index} is violated"
            elif self._is_emptied(constraint):
                yield f"constraint {index} holds only because its terms underflow"
        if self._tree.underflows and any(map(self._tree.magnifies_underflow, self.statement.roots)):
            yield "a term underflows, and a root or a large factor makes that count"
        for node in self._tree.nodes.copy():
            if node.args and not self._is_defined(node):
                yield f"an argument of {type(node).__name__} is outside its domain"

    def _respects_attributes(self, variable: cp.Variable) -> bool:
        value = self.point.get(variable.id)
        if isinstance(variable, Handle):
            return value is not None and bool(np.isfinite(value).all())
        if value is None or np.shape(value) != variable.shape or not np.isfinite(value).all():
            return False
        attributes, (lower, upper) = variable.attributes, self.statement.limits(variable)
        whole = value[entries(variable, "boolean") | entries(variable, "integer")]
        return bool(
            np.all((lower <= value.real) & (value.real <= upper))
            and np.all(whole == np.round(whole))
            and not np.any(value[~free_entries(variable)])
            and (variable.is_complex() or not np.iscomplexobj(value))
            and not (attributes["imag"] and np.any(value.real))
            and (not is_mirrored(variable) or np.array_equal(value, value.swapaxes(-1, -2).conj()))
            and (not attributes["PSD"] or self._is_semidefinite(variable))
            and (not attributes["NSD"] or self._is_semidefinite(-variable))
        )

    def _holds(self, constraint: cp.Constraint) -> bool:
        if (pair := sides(constraint)) is not None:
            left, right = map(self._tree.value, pair)
            miss = np.abs(left - right) if is_equality(constraint) else left - right
            return bool(np.all(miss <= 0) or np.all(miss <= sum(map(self._tree.noise, pair))))
        if isinstance(constraint, PSD):
            return self._is_semidefinite(constraint.args[0])
        values = [self._tree.value(arg) for arg in constraint.args]
        slack = [self._tree.noise(arg) for arg in constraint.args]
        if isinstance(constraint, cp.FiniteSet):
            distance = np.abs(values[0][..., None] - values[1]).min(axis=-1)
            return bool(np.all(distance <= slack[0]))
        raised = [value + give for value, give in zip(values, slack)]
        shrunk = [np.maximum(np.abs(value) - give, 0) for value, give in zip(values, slack)]
        return bool(np.all(self._in_cone(constraint, raised, shrunk, values[0] - slack[0])))

    def _is_emptied(self, constraint: cp.Constraint) -> bool:
        """Whether underflow leaves nothing of some entry, as of y exp(-x) >= 0 at x = 1000."""
        if not self._tree.underflows or (pair := sides(constraint)) is None:
            return False
        has_underflow = any(id(node) in self._tree.underflows for node in subtrees(pair))
        return has_underflow and bool(np.any(sum(map(self._tree.noise, pair)) < TINY))

    def _in_cone(self, cone: cp.Constraint, raised: list[Array], shrunk: list[Array], lowered_first: Array) -> Array:
        """Membership of a cone, with each argument moved the helpful way by its slack."""
        if type(cone).__name__ in ("SOC", "RSOC"):
            length = np.linalg.norm(np.atleast_1d(shrunk[-1]), axis=cone.axis if shrunk[-1].ndim == 2 else None)
            return length <= (raised[0] if isinstance(cone, cp.SOC) else np.sqrt(2 * raised[0]) * np.sqrt(raised[1]))
        if isinstance(cone, cp.ExpCone):
            return lowered_first <= -rel_entr(np.maximum(raised[1], 0), raised[2])
        if isinstance(cone, cp.PowCone3D):
            alpha = self._tree.value(cone.alpha)
            return shrunk[2] <= raised[0] ** alpha * raised[1] ** (1 - alpha)
        if isinstance(cone, cp.PowConeND):
            return shrunk[1] <= np.prod(raised[0] ** self._tree.value(cone.alpha), axis=cone.axis)
        return np.array(False)

    def _is_semidefinite(self, expression: cp.Expression) -> bool:
        matrix = self._tree.value(expression)
        noise = self._tree.noise(expression)
        hermitian = (matrix + matrix.swapaxes(-1, -2).conj()) / 2
        return bool(is_semidefinite(hermitian, (noise + noise.swapaxes(-1, -2)) / 2).all())

    def _is_defined(self, node: cp.Expression) -> bool:
        if isinstance(node, AffAtom) and node.is_atom_affine():
            return True
        if not np.isfinite(self._tree.value(node)).all():
            return False
        if isinstance(node, Power):  # a positive whole power is the ordinary polynomial
            return bool(self._tree.value(node.p) >= 0 or np.all(self._tree.value(node.args[0]) > 0))
        return all(map(self._holds, node._domain()))
