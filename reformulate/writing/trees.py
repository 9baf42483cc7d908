"""Builds CVXPY trees as one would type them, without needless factors, signs and reshapes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.power import Power
from cvxpy.constraints import Inequality

from ..arrays import Array, dense
from ..certificates.rounding import is_rounding
from ..certificates.walking import held_parameters, subtrees, walk

Tree: TypeAlias = cp.Expression
Part: TypeAlias = cp.Expression | cp.Constraint
Factor: TypeAlias = tuple[Tree, int]  # with its exponent, 1 or -1

# A matrix with at most this many entries, or with this share of them in use, is written in full.
SMALL = 400
FULL = 0.3
# CVXPY writes a power as a tower of second-order cones. Past this denominator a power cone is more accurate.
LARGEST_DENOMINATOR = 4

_ENTRYWISE = (Elementwise, AddExpression, NegExpression, cp.multiply, DivExpression)


def tidied(values: Any) -> Array:
    """0.3 for 0.30000000000000004: each number to twelve digits, where that differs only by rounding."""
    values = np.asarray(values, dtype=float)
    with np.errstate(all="ignore"):
        unit = 10.0 ** (11 - np.floor(np.log10(np.abs(values))))
        short = np.round(values * unit) / unit
    return np.where(is_rounding(short - values, np.abs(values)), short, values) + 0.0


def constant(values: Any) -> Tree:
    """Data. A vector whose entries are all the same becomes one number."""
    if sp.issparse(values) and values.size < FULL * np.prod(values.shape) and np.prod(values.shape) > SMALL:
        return cp.Constant(sp.csr_array((tidied(values.data), values.indices, values.indptr), values.shape))
    values = tidied(dense(values))
    is_uniform = values.ndim < 2 and np.all(values == values.flat[0])
    return cp.Constant(values.flat[0] if is_uniform else values)


def is_number(tree: Tree, number: float) -> bool:
    return isinstance(tree, cp.Constant) and tree.size == 1 and bool(tree.value == number)


def negated(tree: Tree) -> Tree:
    if isinstance(tree, AddExpression):
        return total([negated(term) for term in tree.args])
    if isinstance(tree, Promote):
        return Promote(negated(tree.args[0]), tree.shape)
    if isinstance(tree, NegExpression):
        return tree.args[0]
    return tree if is_number(tree, 0) else -tree


def signed(sign: float, tree: Tree) -> Tree:
    return negated(tree) if sign < 0 else tree


def total(addends: Sequence[Tree]) -> Tree:
    """Their sum, with those that are subtracted last."""
    addends = sorted((each for each in addends if not is_number(each, 0)), key=lambda each: type(each) is NegExpression)
    return reduce(lambda left, right: left + right, addends) if addends else cp.Constant(0.0)


def times(left: Tree, right: Tree) -> Tree:
    """The product, entry by entry. Plain numbers are multiplied out, and a sign goes to the front."""
    left_number, left = _number_and_rest(left)
    right_number, right = _number_and_rest(right)
    number = left_number * right_number
    factors = [each for each in (constant(abs(number)), left, right) if not is_number(each, 1)]
    if number == 0 or not factors:
        return constant(number)
    return signed(number, reduce(cp.multiply, factors))


def _number_and_rest(tree: Tree) -> tuple[float, Tree]:
    if isinstance(tree, cp.Constant) and not tree.shape and tree.is_real():
        return float(tree.value), cp.Constant(1.0)
    if isinstance(tree, NegExpression):
        number, rest = _number_and_rest(tree.args[0])
        return -number, rest
    if isinstance(tree, cp.multiply):
        first = tree.args[0].args[0] if isinstance(tree.args[0], Promote) else tree.args[0]
        if isinstance(first, cp.Constant) and not first.shape and first.is_real():
            return float(first.value), tree.args[1]
    return 1.0, tree


def linear(apply: Callable[[Tree], Tree], tree: Tree) -> Tree:
    """A linear function of a tree, with the tree's sign and number in front."""
    number, rest = _number_and_rest(tree)
    return apply(tree) if rest.is_constant() else times(constant(number), apply(rest))


def power(base: Tree, exponent: float) -> Tree:
    exponent = tidied(exponent).item()
    if exponent == 1:
        return base
    return cp.power(base, int(exponent) if exponent % 1 == 0 else exponent, approx=is_simple(exponent))


def is_simple(number: float) -> bool:
    """Whether it is a fraction with a small denominator."""
    return bool(is_rounding(float(Fraction(number).limit_denominator(LARGEST_DENOMINATOR)) - number, abs(number)))


def product(factors: Iterable[Factor]) -> Tree:
    factors = list(factors)
    top = reduce(times, [tree for tree, exponent in factors if exponent > 0], cp.Constant(1.0))
    bottom = reduce(times, [tree for tree, exponent in factors if exponent < 0], cp.Constant(1.0))
    number, rest = _number_and_rest(bottom)
    if is_number(rest, 1):
        return times(constant(1 / number), top) if tidied(1 / number) % 1 == 0 or top.is_constant() else top / bottom
    return top / bottom


def varying_and_data(tree: Tree) -> tuple[Tree, Tree]:
    """The terms of a sum that vary, and those that do not."""
    terms = tree.args if isinstance(tree, AddExpression) else [tree]
    varying = total([term for term in terms if not term.is_constant()])
    return varying, total([term for term in terms if term.is_constant()])


def factors_of(tree: Tree, opens_powers: bool = False) -> list[Factor]:
    """What the tree multiplies and divides, entry by entry. Their shapes broadcast to its own.

    If it `opens_powers`, a power below zero counts as a division.
    """
    if tree.is_constant() and not isinstance(tree, Promote):
        return [(tree, 1)]
    if isinstance(tree, Promote | cp.multiply):
        return [factor for arg in tree.args for factor in factors_of(arg, opens_powers)]
    if isinstance(tree, NegExpression):
        return [(cp.Constant(-1.0), 1), *factors_of(tree.args[0], opens_powers)]
    if isinstance(tree, DivExpression):
        top, bottom = (factors_of(arg, opens_powers) for arg in tree.args)
        return [*top, *_inverted(bottom)]
    if opens_powers and isinstance(tree, Power) and not held_parameters(tree) and tree.p.value < 0:
        return _inverted(factors_of(power(tree.args[0], -tree.p.value), opens_powers))
    if isinstance(tree, MulExpression):
        return _with_scalars_drawn_out(tree)
    return [(tree, 1)]


def top_and_bottom(factors: list[Factor]) -> tuple[Tree, Tree]:
    """Their product as a quotient. Data stay on top, even where they divide."""
    top = product((tree, exponent) for tree, exponent in factors if exponent > 0 or tree.is_constant())
    bottom = product((tree, 1) for tree, exponent in factors if exponent < 0 and not tree.is_constant())
    return top, bottom


def _inverted(factors: list[Factor]) -> list[Factor]:
    return [(tree, -exponent) for tree, exponent in factors]


def _with_scalars_drawn_out(matrix_product: Tree) -> list[Factor]:
    """(a x) @ y is a (x @ y), and (x / d) @ y is (x @ y) / d."""
    scalars = []
    operands = []
    for operand in matrix_product.args:
        factors = factors_of(operand)
        scalars += [factor for factor in factors if not factor[0].shape]
        operands.append(shaped(product(factor for factor in factors if factor[0].shape), operand.shape))
    return [*scalars, (cp.matmul(*operands) if scalars else matrix_product, 1)]


def shaped(tree: Tree, shape: tuple[int, ...]) -> Tree:
    """The same entries, row by row, in this shape; or one entry, repeated to fill it."""
    if tree.shape == shape:
        return tree
    if tree.size == 1 and np.prod(shape) > 1:
        return Promote(shaped(tree, ()), shape)
    if isinstance(tree, cp.Constant):
        return cp.Constant(dense(tree.value).reshape(shape))
    if isinstance(tree, Promote) or (isinstance(tree, cp.reshape) and tree.order == "C"):
        return shaped(tree.args[0], shape)
    if (
        isinstance(tree, _ENTRYWISE)
        and shape in inner_shapes(tree)
        and all(arg.size in (1, tree.size) for arg in tree.args)
    ):
        return tree.copy([shaped(arg, shape) if arg.size > 1 else arg for arg in tree.args])
    return cp.reshape(tree, shape, order="C")


def inner_shapes(tree: Tree) -> list[tuple[int, ...]]:
    """The shapes that the operands of an entrywise expression had before they were flattened."""
    seen: dict[int, Tree] = {}
    for node in walk([tree], seen, lambda node: node.args if isinstance(node, _ENTRYWISE) else []):
        seen[id(node)] = node
    return [node.args[0].shape for node in seen.values() if isinstance(node, cp.reshape)]


def has_curvature(tree: Tree, side: int) -> bool:
    """Whether CVXPY sees that it is convex (1), concave (-1) or affine (0)."""
    if side == 0:
        return bool(tree.is_affine())
    return bool(tree.is_convex() if side > 0 else tree.is_concave())


def size_of(parts: Iterable[Part]) -> int:
    return len(subtrees(parts))


def parameters_in(parts: Iterable[Part]) -> list[cp.Parameter]:
    """Without those in the variables' bounds."""
    nodes = [node for node in subtrees(parts) if not isinstance(node, cp.Variable)]
    return list({parameter.id: parameter for node in nodes for parameter in held_parameters(node)}.values())


def variables_in(parts: Iterable[Part]) -> list[cp.Variable]:
    return [node for node in subtrees(parts) if isinstance(node, cp.Variable)]


def domains_of(parts: Iterable[Part]) -> Iterator[cp.Constraint]:
    """The inequalities that CVXPY takes their atoms to need."""
    for node in subtrees(parts):
        if isinstance(node, cp.Expression) and node.args and not node.is_constant():
            yield from (each for each in node._domain() if isinstance(each, Inequality))


def attributes_of(leaf: cp.Variable | cp.Parameter) -> dict[str, Any]:
    """Those that are set."""
    return {name: value for name, value in leaf.attributes.items() if value is not False and value is not None}
