"""Prints CVXPY trees much as they were typed, but with a shape in place of each array."""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import add_expr, binary_operators, index, promote, wraps
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm

from ..certificates.constraints import is_equality, sides

DEEPEST = 8
MOST_ARGUMENTS = 4

_NAMES = {
    "QuadForm": "quad_form",
    "GeoMeanApprox": "geo_mean",
    "HuberAtom": "huber",
    "MulExpression": "matmul",
    "Samples": "values",
}
_OPERATORS = {binary_operators.multiply: "*", binary_operators.DivExpression: "/", binary_operators.MulExpression: "@"}
_SUM, _PRODUCT, _TIGHT = range(3)


def atom_name(atom: cp.Expression) -> str:
    return _NAMES.get(type(atom).__name__, type(atom).__name__.lower())


def constraint_as_typed(constraint: cp.Constraint) -> str:
    if (pair := sides(constraint)) is None:
        return f"{type(constraint).__name__}({', '.join(map(as_typed, constraint.args))})"
    left, right = map(as_typed, pair)
    if is_equality(constraint):
        return f"{left} == {right}"
    return f"{right} >= {left}" if isinstance(pair[0], cp.Constant) else f"{left} <= {right}"


def as_typed(node: cp.Expression, context: int = _SUM, depth: int = DEEPEST) -> str:
    text, binding = _text(node, depth)
    return f"({text})" if binding < context else text


def as_operand(node: cp.Expression) -> str:
    return as_typed(node, _TIGHT)


def _text(node: cp.Expression, depth: int) -> tuple[str, int]:
    def arg(position: int, context: int = _SUM) -> str:
        return as_typed(node.args[position], context, depth - 1)

    if isinstance(node, cp.Constant):
        return f"{np.ravel(node.value)[0]:.4g}" if node.size == 1 else f"<{'×'.join(map(str, node.shape))}>", _TIGHT
    if not node.args or depth == 0:
        return node.name() if not node.args else "...", _TIGHT
    if isinstance(node, promote.Promote | cp.broadcast_to | cp.reshape | wraps.Wrap):
        return _text(node.args[0], depth)
    if type(node) in _OPERATORS:
        return f"{arg(0, _PRODUCT)} {_OPERATORS[type(node)]} {arg(1, _TIGHT)}", _PRODUCT
    if isinstance(node, NegExpression):
        return f"-{arg(0, _PRODUCT)}", _SUM
    if isinstance(node, index.index | index.special_index):
        return f"{arg(0, _TIGHT)}[{_key(getattr(node, '_orig_key', node.key))}]", _TIGHT
    if isinstance(node, transpose):
        return f"{arg(0, _TIGHT)}.T", _TIGHT
    if isinstance(node, Power):
        return f"sqrt({arg(0)})" if node.p.value == 0.5 else f"{arg(0, _TIGHT)}**{node.p.value:g}", _TIGHT
    if isinstance(node, cp.quad_over_lin) and isinstance(node.args[1], cp.Constant) and node.args[1].value == 1:
        return f"sum_squares({arg(0)})", _TIGHT
    shown = [arg(k) for k in range(len(node.args))] if len(node.args) <= MOST_ARGUMENTS else [arg(0), arg(1), "..."]
    if isinstance(node, add_expr.AddExpression):
        return " + ".join(term for term in shown if term != "0").replace("+ -", "- "), _SUM
    if isinstance(node, Pnorm):
        return f"norm({shown[0]}{'' if node.p == 2 else f', {float(node.p):g}'})", _TIGHT
    return f"{atom_name(node)}({', '.join(shown)})", _TIGHT


def _key(key: object) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_key, key))
    if isinstance(key, slice):
        ends = (key.start, key.stop) if key.step is None else (key.start, key.stop, key.step)
        return ":".join("" if end is None else str(end) for end in ends)
    return str(key) if np.ndim(key) == 0 else "..."  # type: ignore[arg-type]
