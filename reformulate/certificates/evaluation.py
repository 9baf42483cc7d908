"""Evaluates CVXPY trees at given values of their leaves, never through a live `.value`."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm

from ..arrays import TINY, Array, dense
from .rounding import SMALLEST_UNIT, is_nearly_whole
from .walking import held_data, held_parameters, is_perspective, walk

# A sum of more terms than this is taken in extended precision, unless NumPy adds it pairwise.
LONG_SUM = 50


class Evaluation:
    """Values of expressions at one point. Each node is computed once.

    leaves      The values of the variables and Parameters, by CVXPY's ids.
    values      Those of the nodes computed so far, by Python's `id`. A sparse one stays sparse.
    underflows  The nodes among them in which some entry underflowed.
    """

    def __init__(self, leaves: Mapping[int, Array]) -> None:
        self.leaves = leaves
        self.values: dict[int, Any] = {}
        self.underflows: set[int] = set()
        self._kept_alive: list[cp.Expression] = []  # or a new node could get the `id` of an old one

    def value(self, expression: cp.Expression) -> Array:
        for node in walk([expression], self.values):
            self._kept_alive.append(node)
            self.values[id(node)] = self._of_atom(node) if node.args else self._of_leaf(node)
        return dense(self.values[id(expression)])

    def _of_leaf(self, leaf: cp.Expression) -> Any:
        if not isinstance(leaf, cp.Constant):
            return self.leaves[leaf.id]
        return leaf.value if sp.issparse(leaf.value) else np.asarray(leaf.value)

    def _of_atom(self, atom: cp.Expression) -> Any:
        args = [self.values[id(arg)] for arg in atom.args]
        value = apply(frozen(atom, self.leaves), args)
        if _underflows(atom, args[0], value):
            self.underflows.add(id(atom))
        return value


def frozen(atom: cp.Expression, parameters: Mapping[int, Array]) -> cp.Expression:
    """The atom with these values for the Parameters that it keeps outside its arguments."""
    held = held_parameters(atom)
    if not held:
        return atom
    data = [_fixed(item, held, parameters) for item in held_data(atom)]
    if is_perspective(atom):
        f, f_recession = data
        return cp.perspective(f, atom.args[0], f_recession)
    if isinstance(atom, cp.gmatmul):
        return cp.gmatmul(*data, *atom.args)
    return type(atom)(*atom.args, *data)


def _fixed(item: Any, held: list[cp.Parameter], parameters: Mapping[int, Array]) -> Any:
    if not isinstance(item, cp.Expression):
        return item
    if not item.variables():
        return Evaluation(parameters).value(item)[()]
    constants = {id(parameter): cp.Constant(parameters[parameter.id]) for parameter in held}
    return item.tree_copy(constants)


def apply(node: cp.Expression, args: list[Any]) -> Any:
    """The atom at the root of `node`, applied to numbers. NaN where it is undefined."""
    takes_sparse = isinstance(node, MulExpression | NegExpression | Wrap)
    if isinstance(node, QuadForm):
        args = [dense(args[0]), args[1]]
    elif not takes_sparse:
        args = [dense(arg) for arg in args]
    if is_perspective(node):
        return _perspective(node, args[0].item(), args[1:])
    try:
        with np.errstate(all="ignore"):
            value = numeric(node, args) if node.size else np.zeros(node.shape)
    except (np.linalg.LinAlgError, ValueError):  # LAPACK's answer to NaN
        return np.full(node.shape, np.nan)
    if sp.issparse(value):
        return value
    value = np.asarray(value)
    return value.reshape(node.shape) if value.size == node.size else np.broadcast_to(value, node.shape)


def _perspective(node: cp.Expression, s: float, inputs: list[Array]) -> Array:
    """CVXPY's own evaluation writes to the variables, and fails near s = 0."""
    f = node.f if s > 0 else node.f_recession
    if f is None or not s >= 0:
        return np.full(node.shape, np.nan)
    scale = s if s > 0 else 1.0
    point = {variable.id: value / scale for variable, value in zip(node.f.variables(), inputs)}
    return (scale * Evaluation(point).value(f)).reshape(node.shape)


def are_transposes(left: Any, right: Any) -> bool:
    """Whether both are dense matrices, and each is the other's transpose. One row settles it for most."""
    if not (type(left) is type(right) is np.ndarray and left.ndim == 2 and left.shape == right.shape[::-1]):
        return False
    return np.array_equal(left[:1], right.T[:1]) and np.array_equal(left, right.T)


def _stepped(node: cp.Expression, step: Callable[[Array], Array], x: Array) -> Array:
    return np.where(is_nearly_whole(x, np.abs(x)), node.numeric([x]), step(x))


def _length(x: Array) -> int:
    return int(np.flatnonzero(x).max(initial=-1)) + 1


def _quad_over_lin(node: cp.Expression, args: list[Any]) -> Any:
    top, bottom = args
    return np.zeros(node.shape) if not (np.any(bottom) or np.any(top)) else node.numeric(args)


# Where CVXPY's own value is not the mathematical one.
_VALUES: dict[type, Callable[[cp.Expression, list[Any]], Any]] = {
    # It rounds to four decimals first.
    cp.ceil: lambda node, args: _stepped(node, np.ceil, *args),
    cp.floor: lambda node, args: _stepped(node, np.floor, *args),
    cp.length: lambda node, args: _length(*args),
    # Its solvers take 0 / 0 for 0.
    cp.quad_over_lin: _quad_over_lin,
    # Only booleans have a meaning, but the reading is checked between them too.
    cp.logic.Xor: lambda node, args: reduce(lambda a, b: np.abs(1.0 * a - b), args),
}


def numeric(node: cp.Expression, args: list[Any]) -> Any:
    """The atom's values, in whatever shape they come."""
    if own := _VALUES.get(type(node)):
        return own(node, args)
    if type(node) is MulExpression and are_transposes(*args):
        return args[0] @ args[0].T  # NumPy then computes only half
    has_high_powers = isinstance(node, Pnorm) and abs(node.p) > 2  # which leave a float's range
    if isinstance(node, Pnorm) and node.p < 0 and np.all(args[0] >= 0):  # to CVXPY, one zero makes every norm zero
        powers = args[0].astype(np.longdouble) ** float(node.p)
        return np.asarray(powers.sum(node.axis) ** (1 / float(node.p)), float)
    needs_precision = has_high_powers or _adds_one_by_one(node, args)
    if not needs_precision or any(map(np.iscomplexobj, args)):
        return node.numeric(args)
    extended = [arg.astype(np.longdouble) for arg in args]
    return np.asarray(node.numeric(extended), float)


def _adds_one_by_one(node: cp.Expression, args: list[Any]) -> bool:
    """Whether the atom is a long sum whose error, unlike a pairwise one's, would outgrow its terms' rounding."""
    if isinstance(node, MulExpression | QuadForm):
        return any(sp.issparse(arg) and arg.nnz > LONG_SUM * min(arg.shape) for arg in args)
    if isinstance(node, cp.cumsum):
        return args[0].size > LONG_SUM
    if isinstance(node, Sum):
        return args[0].size > LONG_SUM and node.axis is not None
    return isinstance(node, AddExpression) and len(args) > LONG_SUM


def _underflows(node: cp.Expression, argument: Array, value: Array) -> bool:
    """Whether some entry is lost, although what it was computed from has an ordinary size."""
    if not isinstance(node, cp.exp | cp.logistic | Power | cp.Prod):
        return False
    is_lost = np.abs(value) < TINY
    if not np.any(is_lost):
        return False
    is_ordinary = np.abs(dense(argument)) > SMALLEST_UNIT
    if isinstance(node, cp.Prod):
        is_ordinary = is_ordinary.all(node.axis)
    return bool(np.any(is_lost & is_ordinary))
