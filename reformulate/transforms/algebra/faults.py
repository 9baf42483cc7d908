"""Where a model fails to be convex."""

import numpy as np

from ...arrays import Array
from ...convexity.epigraph import is_convex
from ...graph.model import Model


def faulty_expressions(model: Model) -> Array:
    """For the objective and then each row, whether it is not convex, or is an equality and not affine."""
    expressions = model.graph.concatenate([model.objective, model.rows])
    is_equality = np.append(False, model.equal)
    is_faulty = ~expressions.is_affine()
    is_faulty[~is_equality] = ~is_convex(expressions[~is_equality], model.ranges)
    return is_faulty
