"""A matrix constraint in the blocks that it was typed in."""

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack

from ...certificates.constraints import is_equality
from ...writing.trees import Tree, signed
from .words import is_typed_zero


def blocks_of(constraint: cp.Constraint) -> list[list[Tree]]:
    """Of the square matrix that it makes semidefinite or zero, if there is one. Those on the diagonal are square."""
    is_whole = isinstance(constraint, cp.PSD) or is_equality(constraint)
    if not is_whole or constraint.expr.ndim != 2 or constraint.expr.shape[0] != constraint.expr.shape[1]:
        return []
    matrix = constraint.expr
    addends = matrix.args if isinstance(matrix, AddExpression) else [matrix]
    terms = [term for term in addends if not is_typed_zero(term)]
    if len(terms) == 1:
        sign, stack = (-1, terms[0].args[0]) if isinstance(terms[0], NegExpression) else (1, terms[0])
        if isinstance(stack, Vstack) and all(isinstance(row, Hstack) for row in stack.args):
            shapes = [[block.shape for block in row.args] for row in stack.args]
            heights = [row.shape[0] for row in stack.args]
            if shapes == [[(height, width) for width in heights] for height in heights]:
                return [[signed(sign, block) for block in row.args] for row in stack.args]
    return [[matrix]]
