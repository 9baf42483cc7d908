"""New variables that stand for nonlinear terms, and are only kept on one side of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.diag import diag_vec
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.trace import Trace

from ...atoms import det
from ...certificates.constraints import is_equality, sides
from ...certificates.statement import Statement
from ...writing.trees import Part, Tree
from ...writing.writer import slope_of
from .algebra import Algebra
from .definiteness import sign_of_data
from .words import Letter

# Each rises with its argument, in the order of semidefinite matrices.
_RISING = (Trace, cp.lambda_max, cp.lambda_sum_largest, cp.log_det, det)
_UNKNOWN = 0


@dataclass(frozen=True, eq=False)
class Lift:
    """The constraints keep the variable above its term (side 1) or below it (-1), and let it meet the term.

    A symmetric variable is above its term as a matrix, and any other entry by entry.
    """

    variable: cp.Variable
    constraints: Sequence[cp.Constraint]
    side: int = 1
    quotient: tuple[Tree, Tree] | None = None  # the F and the M, if the first constraint is their Schur complement


def above_quotient(Z: cp.Variable, F: Tree, M: Tree) -> Lift:
    """Z >> F inv(M) F', by a Schur complement."""
    return Lift(Z, [schur_cone(Z, F, M)], quotient=(F, M))


def schur_cone(A: Tree, F: Tree, M: Tree) -> cp.Constraint:
    return cp.bmat([[A, F], [F.T, M]]) >> 0


def symmetric_variable(order: int, name: str) -> cp.Variable:
    return cp.Variable((order, order), symmetric=True, name=name)


def constraints_of(lifts: Sequence[Lift]) -> list[cp.Constraint]:
    return [constraint for lift in lifts for constraint in lift.constraints]


def pressures(statement: Statement, lifts: Sequence[Lift]) -> Iterator[int]:
    """For each use of a lifted variable: 1 if it pushes that onto its term, -1 if away, and 0 if neither is seen.

    Where all are 1, a point stays feasible and costs no more once each variable is set to its term.
    """
    algebra = Algebra(statement)
    for lift in lifts:
        trends = _Trends(algebra, lift.variable)
        own = set(map(id, lift.constraints))
        for part in algebra.parts:
            if id(part) not in own and trends.is_in(part):
                yield from (lift.side * trend for trend in trends.of_burden(part))


def are_tight(statement: Statement, lifts: Sequence[Lift]) -> bool:
    return all(pressure > 0 for pressure in pressures(statement, lifts))


class _Trends:
    """Which ways a tree moves as one variable grows: 1 for up, -1 for down, and 0 where that is not known."""

    def __init__(self, algebra: Algebra, variable: cp.Variable) -> None:
        self._algebra = algebra
        self._variable = variable
        self._is_matrix = variable.attributes["symmetric"]

    def is_in(self, part: Part) -> bool:
        return self._variable.id in self._algebra.variables(part)

    def of_burden(self, part: Part) -> set[int]:
        """Of the cost, or of how far a constraint is from holding."""
        if not isinstance(part, cp.Constraint):
            return _times(self._algebra.statement.sign, self._of_entries(part))
        if isinstance(part, cp.PSD):
            return _times(-1, self._of_matrix(part.args[0]))
        pair = sides(part)
        if pair is None or is_equality(part):
            return {_UNKNOWN}
        return self._of_entries(pair[0]) | _times(-1, self._of_entries(pair[1]))

    def _of_entries(self, tree: Tree) -> set[int]:
        if not self.is_in(tree):
            return set()
        if tree is self._variable:
            return {_UNKNOWN if self._is_matrix and tree.size > 1 else 1}
        if isinstance(tree, _RISING):
            trends = self._of_matrix(tree.args[0])
        elif isinstance(tree, cp.tr_inv):
            trends = _times(-1, self._of_matrix(tree.args[0]))
        else:
            trends = {slope_of(tree, k) * trend for k, arg in enumerate(tree.args) for trend in self._of_entries(arg)}
        return self._of_affine(tree) if _UNKNOWN in trends and tree.is_affine() else trends

    def _of_affine(self, tree: Tree) -> set[int]:
        """From each entry's coefficients."""
        reader = self._algebra.reader
        nodes = self._algebra.nodes(tree).reshape(-1)
        if not nodes.is_affine().all():
            return {_UNKNOWN}
        columns = np.searchsorted(reader.variables.ids, self._algebra.nodes(self._variable).ids)
        slopes = nodes.affine(reader.variables)[0][:, columns.ravel()]
        if not self._is_matrix:
            return set(np.sign(slopes.data).astype(int).tolist())
        shares = (1 + np.eye(len(columns))) / 2  # an entry off the diagonal has the slopes of two
        return {_side_of(shares * row.reshape(columns.shape)) for row in slopes.toarray() if row.any()}

    def _of_matrix(self, tree: Tree) -> set[int]:
        """In the order of semidefinite matrices."""
        if tree.size == 1:
            return self._of_entries(tree)
        trends: set[int] = set()
        for word in self._algebra.words(tree, {self._variable.id}):
            for place, letter in enumerate(word.letters):
                if self.is_in(letter.tree):
                    sign = self._algebra.mirror_sign(word.letters[:place], word.letters[place + 1 :])
                    trends |= _times(np.sign(sign * word.weight), self._of_letter(letter.tree))
        return trends

    def _of_letter(self, tree: Tree) -> set[int]:
        if tree.size == 1:
            return self._of_entries(tree)
        if tree is self._variable and self._is_matrix:
            return {1}
        if isinstance(tree, diag_vec) and tree.k == 0:
            return self._of_entries(tree.args[0])
        if isinstance(tree, cp.multiply) and tree.ndim == 2 and tree.shape[0] == tree.shape[1]:
            for scalar, data in (tree.args, tree.args[::-1]):
                if isinstance(scalar, Promote) and not self._algebra.variables(data):
                    return _times(_side_of(self._algebra.value((Letter(data),))), self._of_entries(scalar))
        return {_UNKNOWN}


def _side_of(matrix: np.ndarray) -> int:
    return next((side for side in (1, -1) if sign_of_data(side * matrix)), _UNKNOWN)


def _times(sign: float, trends: set[int]) -> set[int]:
    return {int(sign) * trend for trend in trends}
