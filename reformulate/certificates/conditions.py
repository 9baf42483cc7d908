"""Spells out `implies` and `either` as inequalities: where c is positive, g <= 0 is min(c, g) <= 0."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, multiply
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.power import Power
from cvxpy.constraints import Equality, Inequality

from ..arrays import dense
from ..atoms.counting import nonzero
from ..atoms.logic import Holds, Logical, implies
from ..errors import NoReformulation
from .constraints import is_equality, sides
from .domains import domain_of
from .walking import subtrees

INSIDE = 0.5  # a number in the domain of every atom that has one entry by entry
_ENTRYWISE = (Elementwise, AddExpression, NegExpression, multiply, DivExpression, Promote, broadcast_to, Holds)


def spelled_out(constraint: Logical) -> list[cp.Constraint]:
    """One inequality or more. An `either` brings booleans that pick its alternative."""
    return list(_where(None, constraint)) or [cp.Constant(0.0) <= 0]


def _where(condition: cp.Expression | None, constraint: cp.Constraint) -> Iterator[cp.Constraint]:
    """The constraint where the condition is positive; or everywhere, without one."""
    if condition is not None:
        _refuse_fixed_domains(constraint)
    if condition is not None and not isinstance(constraint, Equality | Inequality | implies):
        condition = _anywhere(condition)
    if isinstance(constraint, implies):
        (own,) = constraint.conditions
        conditions = [own if condition is None else cp.minimum(condition, _guarded(own, condition))]
    elif isinstance(constraint, Logical):
        conditions, one_is_picked = _picks(len(constraint.groups), is_conditional=condition is not None)
        for rule in one_is_picked:
            yield from _where(condition, rule)
    else:
        yield constraint if condition is None else cp.minimum(condition, _guarded(_excess(constraint), condition)) <= 0
        return
    for own, group in zip(conditions, constraint.groups):
        for inner in group:
            yield from _where(own, inner)


def _refuse_fixed_domains(constraint: cp.Constraint) -> None:
    for node in subtrees(constraint.args):
        if isinstance(node, cp.dist_ratio | cp.eye_minus_inv) and not node.is_constant():
            raise NoReformulation(f"The domain of {node} cannot be switched off. Type it by other atoms.")
    for node in filter(_limits_a_matrix, subtrees(constraint.args)):
        raise NoReformulation(
            f"The domain of {node} cannot be switched off. Inside implies or either, its matrix must be a variable "
            "declared PSD, or symmetric for an eigenvalue."
        )


def _limits_a_matrix(node: cp.Expression) -> bool:
    """Whether its domain asks for a symmetry or a definiteness that is not declared."""
    limits = node._domain() if node.args and not node.is_constant() else []
    kinds = set(map(type, limits))
    matrices = [arg for arg in node.args if arg.ndim == 2 and arg.shape[0] == arg.shape[1]]
    if cp.PSD in kinds:
        return not matrices[-1].is_psd()
    return Equality in kinds and not matrices[-1].is_hermitian()


def _picks(count: int, is_conditional: bool) -> tuple[list[cp.Expression], list[cp.Constraint]]:
    if count == 2 and not is_conditional:
        first = cp.Variable(name="choice", boolean=True)
        return [first, 1 - first], []
    choice = cp.Variable(count, name="choice", boolean=True)
    return list(choice), [cp.sum(choice) == 1]


def _anywhere(condition: cp.Expression) -> cp.Expression:
    return cp.max(condition) if condition.shape else condition


def _excess(constraint: cp.Constraint) -> cp.Expression:
    """An expression that is at most zero where the constraint holds."""
    if pair := sides(constraint):
        left, right = pair
        return cp.abs(left - right) if is_equality(constraint) else _excess_over_limits(left, right)
    match constraint, constraint.args:
        case cp.FiniteSet(), (x, members):
            return cp.min(cp.abs(_column(x) - _column(members).T), axis=1)
        case cp.SOC(), (t, x):
            return cp.norm(x, axis=constraint.axis if x.ndim == 2 else None) - t
        case cp.ExpCone(), (x, y, z):
            return x + cp.rel_entr(y, z)
        case cp.PSD(), (matrix,):
            return -cp.lambda_min((matrix + matrix.H) / 2)
    raise NoReformulation(f"Inside implies or either, type a {type(constraint).__name__} as an inequality.")


def _excess_over_limits(left: cp.Expression, right: cp.Expression) -> cp.Expression:
    """left - right, and -1 where an infinite limit binds nothing."""
    for limit, other, sign in ((right, left, 1), (left, right, -1)):
        if isinstance(limit, cp.Constant) and (is_open := dense(limit.value) == sign * np.inf).any():
            finite = np.where(is_open, 0, dense(limit.value))
            return cp.multiply(sign * ~is_open, other - finite) - 1.0 * is_open
    return left - right


def _column(expression: cp.Expression) -> cp.Expression:
    return cp.reshape(expression, (expression.size, 1), order="C")


def _guarded(node: cp.Expression, condition: cp.Expression) -> cp.Expression:
    """The same where the condition is positive. Elsewhere no atom's domain binds, as its arguments are INSIDE."""
    if not any(map(_limited_arguments, subtrees([node]))):
        return node
    if not (isinstance(node, _ENTRYWISE) and np.broadcast_shapes(node.shape, condition.shape) == node.shape):
        if node.size > 1 and condition.size > 1:
            raise NoReformulation(
                f"The domain of {node} cannot be switched entry by entry. Index and stack inside the functions, "
                "or type one implies for each entry."
            )
        condition = _anywhere(condition)
    limited = _limited_arguments(node)
    args = [_guarded(arg, condition) for arg in node.args]
    is_on = nonzero(cp.pos(condition))
    for place in limited:
        args[place] = cp.multiply(is_on, args[place]) + INSIDE * (1 - is_on)
    return node.copy(args)


def _limited_arguments(node: cp.Expression) -> list[int]:
    """The places of those that vary, and that can leave the atom's domain."""
    if isinstance(node, DivExpression):
        return [] if node.args[1].is_constant() else [1]
    if not node.args or _is_always_defined(node):
        return []
    limits = [side for limit in domain_of(node) if isinstance(limit, Inequality) for side in limit.args]
    mentioned = set(map(id, subtrees(limits)))
    return [place for place, arg in enumerate(node.args) if id(arg) in mentioned and not arg.is_constant()]


def _is_always_defined(node: cp.Expression) -> bool:
    """Polynomials are, and so are roots of what is declared nonnegative."""
    p = node.p.value if isinstance(node, Power) else None
    return p is not None and p >= 0 and (p % 1 == 0 or node.args[0].is_nonneg())
