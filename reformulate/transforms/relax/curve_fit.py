"""Sums of squared residuals, by a method that is blind to units and takes an exact fit down to rounding."""

import numpy as np
import scipy

from ...arrays import EPS, Array
from ...graph.model import Model
from ...graph.nodes import ONE
from ...graph.normal import factors

MOST_ENTRIES = 100_000  # of the Jacobian


def levenberg_marquardt(model: Model, start: Array) -> Array | None:
    """A local solution that ignores the constraints, if the objective is a constant plus weighted squares."""
    terms = model.normal.objective.terms()
    terms = terms[terms.node != ONE]
    parts = factors(model.rows.at(terms.node))
    is_squares = np.all(parts.counts == 1) and np.all(parts.weight == 2) and np.all(terms.weight > 0)
    if not is_squares or not len(start) <= len(terms.node) <= MOST_ENTRIES / len(start):
        return None
    residuals = model.at(model.rows.at(parts.node) * np.sqrt(terms.weight), start)
    if not np.isfinite(residuals.value).all():
        return None
    columns = np.arange(len(start))
    return scipy.optimize.least_squares(
        lambda x: residuals.moved(x).value,
        start,
        lambda x: residuals.moved(x).dense_jacobian(columns),
        method="lm",
        x_scale="jac",
        ftol=EPS,
        xtol=EPS,
        gtol=EPS,
        max_nfev=200,
    ).x
