"""Moves a variable's origin to its data, before a square of their difference is multiplied out."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.add_expr import AddExpression

from ...arrays import Array
from ...certificates.walking import subtrees
from ...programs.least_norm import least_squares
from .algebra import Algebra

# Multiplying out loses the square of this factor, and no more.
FAR = 30


def common_offsets(algebra: Algebra, variables: list[cp.Variable]) -> dict[cp.Variable, Array]:
    sums: dict[frozenset[int], list[AddExpression]] = {frozenset([each.id]): [] for each in variables}
    for node in subtrees(algebra.parts):
        if isinstance(node, AddExpression) and algebra.variables(node) in sums:
            sums[algebra.variables(node)].append(node)
    found = ((variable, _common_offset(algebra, own, variable)) for variable, own in zip(variables, sums.values()))
    return {variable: offset for variable, offset in found if offset is not None}


def _common_offset(algebra: Algebra, sums: list[AddExpression], variable: cp.Variable) -> Array | None:
    """The value that brings the sums nearest to zero, if they are far smaller there than at the origin."""
    nodes = algebra.reader.graph.concatenate([algebra.nodes(each) for each in sums])
    nodes = nodes[nodes.is_affine()]
    if len(nodes) <= variable.size:
        return None
    A, data = nodes.affine(algebra.nodes(variable).reshape(-1))
    offset = least_squares(A, -data)
    holds = sp.csr_array(A.T != 0)
    before, after = (holds @ np.abs(each) for each in (data, data + A @ offset))
    return offset.reshape(variable.shape) if np.any((before > FAR * after) & (after > 0)) else None
