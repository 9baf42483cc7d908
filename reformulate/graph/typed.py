"""Prints CVXPY trees much as they were typed, but with a shape in place of each array."""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import add_expr, binary_operators, index, promote, wraps
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm

from ..atoms.logic import Holds
from ..certificates.constraints import is_equality, sides
from .notation import DEEPEST, OMITTED, Binding, Text, call, negated, number, operation, power, sliced, total

_NAMES = {
    "QuadForm": "quad_form",
    "GeoMeanApprox": "geo_mean",
    "HuberAtom": "huber",
    "MulExpression": "matmul",
    "FunctionValues": "values",
}
_OPERATORS = {binary_operators.multiply: "*", binary_operators.DivExpression: "/", binary_operators.MulExpression: "@"}
_UNTYPED = (promote.Promote, cp.broadcast_to, cp.reshape, wraps.Wrap)  # mostly put in by CVXPY


def atom_name(atom: cp.Expression) -> str:
    name = type(atom).__name__
    return _NAMES.get(name, name.lower())


def constraint_as_typed(constraint: cp.Constraint) -> str:
    pair = sides(constraint)
    if pair is None:
        return str(call(type(constraint).__name__, map(as_typed, constraint.args)))
    left, right = map(as_typed, pair)
    if is_equality(constraint):
        return f"{left} == {right}"
    return f"{right} >= {left}" if isinstance(pair[0], cp.Constant) else f"{left} <= {right}"


def as_typed(node: cp.Expression) -> str:
    return str(_text(node, DEEPEST))


def as_operand(node: cp.Expression) -> str:
    return _text(node, DEEPEST).within(Binding.ATOM)


def _text(node: cp.Expression, depth: int) -> Text:
    if isinstance(node, cp.Constant):
        return _constant(node)
    if not node.args:
        return Text(node.name())
    if depth == 0:
        return OMITTED
    if isinstance(node, _UNTYPED):
        return _text(node.args[0], depth)

    arguments = (_text(arg, depth - 1) for arg in node.args)
    if isinstance(node, add_expr.AddExpression):
        return total(term for term in arguments if term != number(0))
    if type(node) in _OPERATORS:
        left, right = arguments
        return operation(left, _OPERATORS[type(node)], right)
    if isinstance(node, NegExpression):
        return negated(next(arguments))
    if isinstance(node, index.index | index.special_index):
        key = getattr(node, "_orig_key", node.key)
        return Text(f"{next(arguments).within(Binding.ATOM)}[{_key(key)}]")
    if isinstance(node, transpose):
        return Text(f"{next(arguments).within(Binding.ATOM)}.T")
    if isinstance(node, Power):
        return power(next(arguments), node.p.value)
    if isinstance(node, Holds):
        left, right = arguments
        return Text(f"holds({left} {node.relation} {right})")
    if _is_sum_squares(node):
        return call("sum_squares", [next(arguments)])
    if isinstance(node, Pnorm):
        return call("norm", arguments if node.p == 2 else [*arguments, number(float(node.p))])
    return call(atom_name(node), arguments)


def _constant(constant: cp.Constant) -> Text:
    if constant.size == 1:
        return number(np.ravel(constant.value)[0])
    return Text(f"<{'×'.join(map(str, constant.shape))}>")


def _is_sum_squares(node: cp.Expression) -> bool:
    return isinstance(node, cp.quad_over_lin) and isinstance(node.args[1], cp.Constant) and node.args[1].value == 1


def _key(key: object) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_key, key))
    if isinstance(key, slice):
        return sliced(key)
    return str(key) if np.ndim(key) == 0 else str(OMITTED)  # type: ignore[arg-type]
