"""The matrices of a ratio of quadratic forms as they were typed, so that Parameters in them stay live."""

from functools import reduce
from operator import matmul

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.quad_form import QuadForm

from ...writing.draft import Draft
from ...writing.trees import Factor, Tree, factors_of, is_number, parameters_in, product, shaped, times, total


def typed_matrices(draft: Draft) -> tuple[Tree, Tree] | None:
    """(N, D), if the objective has Parameters, and is typed as x'Nx / x'Dx with a positive denominator."""
    if len(draft.variables) != 1 or not parameters_in([draft.objective]):
        return None
    (x,) = draft.variables
    factors = factors_of(draft.objective)
    below = [tree for tree, exponent in factors if exponent < 0 and not tree.is_constant()]
    above = [(tree, exponent) for tree, exponent in factors if exponent > 0 or tree.is_constant()]
    if x.ndim != 1 or x.is_complex() or len(below) != 1 or draft.model.ranges.sign(draft.scope.read(below[0]))[0] <= 0:
        return None
    top = _matrix(above, x)
    bottom = _matrix(factors_of(below[0]), x)
    if top is None or bottom is None:
        return None
    return top, bottom if bottom.is_symmetric() else (bottom + bottom.T) / 2


def _matrix(factors: list[Factor], x: cp.Variable) -> Tree | None:
    """M, if the product is x'Mx."""
    varying = [factor for factor in factors if not factor[0].is_constant()]
    if len(varying) != 1 or varying[0][1] < 0 or any(tree.size > 1 for tree, _ in factors):
        return None
    matrix = _of_atom(varying[0][0], x)
    weight = product(factor for factor in factors if factor[0].is_constant())
    return None if matrix is None or matrix.is_complex() else times(shaped(weight, ()), matrix)


def _of_atom(tree: Tree, x: cp.Variable) -> Tree | None:
    if isinstance(tree, AddExpression):
        terms = [_matrix(factors_of(term), x) for term in tree.args]
        return None if any(each is None for each in terms) else total(terms)
    if isinstance(tree, QuadForm) and tree.args[1].is_constant():
        left = right = _slopes(tree.args[0], x)
        middle = [tree.args[1]]
    elif _is_square(tree) or type(tree) is MulExpression:
        left = _slopes(tree.args[0], x)
        right = left if _is_square(tree) else _slopes(tree.args[1], x)
        middle = []
    else:
        return None
    if left is None or right is None:
        return None
    matrices: list[Tree] = [*(each.T for each in reversed(left)), *middle, *right]
    return reduce(matmul, matrices) if matrices else cp.Constant(np.eye(x.size))


def _is_square(tree: Tree) -> bool:
    if isinstance(tree, cp.quad_over_lin):
        return is_number(tree.args[1], 1)
    return isinstance(tree, Power) and is_number(tree.p, 2)


def _slopes(tree: Tree, x: cp.Variable) -> list[Tree] | None:
    """The matrices whose product with x is this vector."""
    if tree is x:
        return []
    if type(tree) is not MulExpression or tree.ndim > 1:
        return None
    left, right = tree.args
    data, vector = (left, right) if left.is_constant() else (right.T, left)
    inner = _slopes(vector, x) if data.is_constant() and vector.ndim == 1 else None
    return None if inner is None else [shaped(data, (tree.size, vector.size)), *inner]
