"""The check of one point against the user's own problem."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.elementwise.power import Power

from ..arrays import TINY, Array
from ..atoms.functions import Handle
from .attributes import fits_exactly
from .constraints import holds, is_semidefinite_at, sides, violation
from .domains import domain_of
from .noise import Noise
from .rounding import is_rounding
from .statement import Point, Statement
from .walking import replaced, subtrees

# A miss of this share of the right side gets a second look, although it is rounding.
VISIBLE = 1e-8
GROSS = 1e-2  # of the terms that a constraint adds up
MOST_DATA = 8  # arrays that are left out in turn


class PointCheck:
    """One point in the user's own problem: its value, and what it violates."""

    def __init__(self, statement: Statement, point: Point) -> None:
        self.statement = statement
        self.point = point
        self._tree = statement.evaluation(point)
        self._noise = Noise(self._tree)

    @cached_property
    def cost(self) -> float:
        """The objective, signed so that less is better."""
        return self.statement.cost(self._tree)

    @cached_property
    def cost_rounding(self) -> float:
        return float(self._noise.of(self.statement.objective).item())

    @cached_property
    def evident_rounding(self) -> float:
        """The cost's rounding, without what its entries' values show that they cannot have."""
        strict = Noise(self._tree, is_strict=True)
        return float(strict.of(self.statement.objective).item())

    @cached_property
    def hides_data(self) -> bool:
        """Whether an array that the objective adds in moves the cost, but by no more than the cost's rounding."""
        objective = self.statement.objective
        sums = (node for node in subtrees([objective]) if isinstance(node, AddExpression))
        data = {id(arg): arg for node in sums for arg in node.args if arg.size > 1 and arg.is_constant()}
        for key, array in islice(data.items(), MOST_DATA):
            (without,) = replaced([objective], {key: cp.Constant(np.zeros(array.shape))})
            change = abs(self.statement.evaluation(self.point).value(without) - self._tree.value(objective))
            if 0 < change <= self.evident_rounding:
                return True
        return False

    def saving(self, other: "PointCheck") -> float:
        """The other's cost less this one, beyond rounding. Taken term by term, so that a constant hides nothing."""
        ours = self._objective_terms()
        theirs = other._objective_terms()
        with np.errstate(all="ignore"):
            change = np.sum(theirs - ours)
            size = np.abs(theirs[ours != theirs]).sum()
            if is_rounding(change, size) and size < np.inf:
                return 0.0
        return self.statement.sign * float(change)

    def _objective_terms(self) -> Array:
        return np.array([self._tree.value(term).real.item() for term in _addends(self.statement.objective)])

    @property
    def is_strained(self) -> bool:
        """Whether some constraint is visibly missed, as it can be where its terms are huge."""
        return any(np.any(is_missed) for _, is_missed in self._visible_misses())

    @property
    def has_swamped_constant(self) -> bool:
        """Whether, at such a miss, rounding is visible beside the constraint's own constant, on whichever side."""
        origin = self.statement.at_origin()
        for (left, right), is_missed in self._visible_misses():
            if np.any(is_missed):
                constant = np.nan_to_num(np.abs(origin.value(left) - origin.value(right)), posinf=0.0)
                noise = self._noise.of(left) + self._noise.of(right)
                if np.any(is_missed & (noise > VISIBLE * constant)):
                    return True
        return False

    @property
    def loses_a_constant(self) -> bool:
        """Whether a constraint with a constant term is missed grossly, as t * (x - 1e9) >= 1 may be by rounding."""
        return any(map(self._is_grossly_missed, self.statement.constraints))

    def _is_grossly_missed(self, constraint: cp.Constraint) -> bool:
        pair = sides(constraint)
        if pair is None and not isinstance(constraint, cp.PSD):
            return False
        addends = [term for side in pair or constraint.args for term in _addends(side)]
        sizes = sum(np.abs(self._tree.value(term)) for term in addends)
        constants = sum(np.abs(self._tree.value(term)) for term in addends if term.is_constant())
        if pair is not None:
            misses = violation(constraint, *map(self._tree.value, pair))
        else:
            matrix = self._tree.value(constraint.args[0])
            misses = -np.linalg.eigvalsh(matrix + matrix.mT.conj()).min() / 2
            sizes, constants = np.max(sizes), np.max(constants)
        return bool(np.any((misses > GROSS * sizes) & (constants > 0)))

    def _visible_misses(self) -> Iterator[tuple[tuple[cp.Expression, cp.Expression], Array]]:
        """For each elementwise constraint: its sides, and where it is visibly missed."""
        for constraint in self.statement.constraints:
            if pair := sides(constraint):
                left, right = map(self._tree.value, pair)
                yield pair, violation(constraint, left, right) > VISIBLE * np.abs(right)

    @cached_property
    def fault(self) -> str | None:
        """The first reason why the point is not feasible, if there is one."""
        with np.errstate(all="ignore"):
            return next(self._faults(), None)

    def _faults(self) -> Iterator[str]:
        statement = self.statement
        for variable in statement.variables:
            if not self._respects_attributes(variable):
                yield f"{variable.name()} breaks its attributes"
        if not np.isfinite(self.cost):
            yield "the objective is undefined"
        for index, constraint in enumerate(statement.constraints):
            if not holds(constraint, self._noise):
                yield f"constraint {index} is violated"
            elif self._is_emptied(constraint):
                yield f"constraint {index} holds only because its terms underflow"
        if self._tree.underflows and any(map(self._noise.magnifies_underflow, statement.roots)):
            yield "a term underflows, and a root or a large factor makes that count"
        for atom in statement.nonlinear_atoms:
            if not self._is_defined(atom):
                yield f"an argument of {type(atom).__name__} is outside its domain"

    def _respects_attributes(self, variable: cp.Variable) -> bool:
        value = self.point.get(variable.id)
        if value is None or not np.isfinite(value).all():
            return False
        if isinstance(variable, Handle):  # a spline has no attributes
            return True
        if not fits_exactly(variable, value, self.statement.parameters):
            return False
        if variable.attributes["PSD"] and not is_semidefinite_at(variable, self._noise):
            return False
        return not variable.attributes["NSD"] or is_semidefinite_at(-variable, self._noise)

    def _is_emptied(self, constraint: cp.Constraint) -> bool:
        """Whether underflow leaves nothing of some entry, as of y exp(-x) >= 0 at x = 1000."""
        underflows = self._tree.underflows
        if not underflows:
            return False
        pair = sides(constraint)
        if pair is None or underflows.isdisjoint(map(id, subtrees(pair))):
            return False
        left, right = map(self._noise.of, pair)
        return bool(np.any(left + right < TINY))

    def _is_defined(self, atom: cp.Expression) -> bool:
        if not np.isfinite(self._tree.value(atom)).all():
            return False
        if isinstance(atom, Power):  # a positive whole power is the ordinary polynomial
            return bool(self._tree.value(atom.p) >= 0 or np.all(self._tree.value(atom.args[0]) > 0))
        return all(holds(constraint, self._noise) for constraint in domain_of(atom))


def _addends(tree: cp.Expression) -> list[cp.Expression]:
    return list(tree.args) if isinstance(tree, AddExpression) else [tree]
