"""Limits on an extreme eigenvalue, as the matrix inequalities that the other transforms read."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...certificates.constraints import is_equality, sides
from ...graph.model import Model
from ...graph.nodes import Kind
from ...writing.trees import Tree, times
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import atom, term
from .algebra import Algebra
from .needs import not_dcp, real_trees
from .restating import Restatement
from .words import Letter, Product

_AFTER = ("matrix_product", "schur", "matrix_inverse", "relax_schur", "power_variable", "pencil")


@transform(Cost.REWRITE, needs=[atom(cp.lambda_max), term(Kind.PRODUCT), not_dcp, real_trees])
def eigenvalue_limit(model: Model) -> Step | Refusal:
    """lambda_max(M) <= t is M << t I, and likewise for a floor on lambda_min(M).

    The atom also asks for a symmetric M, and the cone does not. So it is exact where M is plainly that.
    """
    algebra = Algebra(model.statement)
    limits = {id(each): found for each in model.statement.constraints if (found := _as_limit(algebra, each))}
    if not limits:
        return Refusal("no constraint is a limit on one extreme eigenvalue")
    cones = {
        key: matrix << times(limit, cp.Constant(np.eye(matrix.shape[0]))) for key, (matrix, limit) in limits.items()
    }
    doubtful = [matrix for matrix, _ in limits.values() if not algebra.is_symmetric(matrix)]
    symmetries = [matrix == matrix.T for matrix in doubtful if matrix.is_affine()]
    restated = Restatement(model, [*(cones.get(id(part), part) for part in algebra.parts), *symmetries], [], {})
    summary = f"matrix inequalities for {counted(len(limits), 'limit')} on an eigenvalue"
    return replace(restated.step(summary, len(symmetries) == len(doubtful)), then=_AFTER)


def _as_limit(algebra: Algebra, constraint: cp.Constraint) -> tuple[Tree, Tree] | None:
    """The M and the t, if it is lambda_max(M) <= t. CVXPY spells lambda_min(M) as -lambda_max(-M)."""
    pair = sides(constraint)
    if pair is None or is_equality(constraint) or constraint.size > 1:
        return None
    words = algebra.addends(pair[0] - pair[1])
    own = [word for word in words if any(isinstance(each.tree, cp.lambda_max) for each in word.letters)]
    if len(own) != 1 or len(own[0].letters) > 1 or own[0].weight <= 0:
        return None
    data = [algebra.value((Letter(side),)) for side in pair if not algebra.variables(side)]
    if np.isinf(data).any():  # no cone can hold an infinite limit
        return None
    (matrix,) = own[0].letters[0].tree.args
    rest = Product([word.scaled(-1 / own[0].weight) for word in words if word not in own], ())
    return (matrix, rest.tree()) if matrix.ndim == 2 else None
