"""Sparse least squares with too many coefficients, or too few observations, for any bound."""

import numpy as np
import scipy.linalg as sla

from ...arrays import Array
from ...certificates.pieces import Pieces
from ...certificates.proof import Condition
from ...certificates.rounding import least_sum
from ...forms.affine import dense_map
from ...forms.counts import Counts
from ...forms.monotone import without_outer_root
from ...forms.piecewise import as_pieces
from ...graph.dependence import support
from ...graph.model import Model
from ...graph.nodes import Kind, Terms
from ...graph.normal import factors, simplify
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise, term
from .wide_regression_program import LimitedRegression, PenalisedRegression, WideRegression

# Below this, the general methods are quick and may find a better point.
FEWEST_COEFFICIENTS = 100
MOST_ENTRIES = 10**8

_UNLIKE = Refusal("it is not a large, wide, sparse regression")


@transform(Cost.DIRECT, needs=[continuous, elementwise, term(Kind.NONZERO, Kind.MAX)])
def wide_regression(model: Model) -> Step | Refusal:
    """Minimise ‖y - Xβ‖² with a limit on the nonzeros, or with bounded piecewise quadratic penalties and prices.

    With X wide, the loss is flat in some directions and no relaxation has a chance. The point is a local
    solution, and the bound is the penalties' least value. The same goes for a tall X under penalties that bend more
    than the loss does, as no search takes those.
    """
    if len(model.variables) < FEWEST_COEFFICIENTS or len(model.rows) > 1 or model.equal.any() or len(model.limits):
        return _UNLIKE
    model, back = without_outer_root(model)
    counts = Counts.of(model)
    if counts is None or not counts.rows.all():
        return _UNLIKE
    program = _regression(model, counts)
    if program is None:
        return _UNLIKE
    return Step(
        program,
        "it is a sparse regression too wide for any bound to close the gap, so a local method looks for a good point",
        "relaxation",
        conditions=(Condition("the loss is a sum of squares, which is never negative"),),
        bound_back=back,
    )


def _regression(model: Model, counts: Counts) -> WideRegression | None:
    n = len(model.variables)
    first, last = support(model.rows.at(counts.loss.node))
    is_penalty = first == last
    observations = np.sum(~is_penalty)
    is_tall = observations >= n
    if not 0 < observations < MOST_ENTRIES / n or (is_tall and counts.zeros.size):
        return None
    penalties = as_pieces(counts.loss[is_penalty], model.variables)
    counted = counts.entries(model.variables)
    if penalties is None or counted is None:
        return None
    prices = np.bincount(counted, counts.prices, n)
    if len(counts.limits):
        limits_each = np.array_equal(np.sort(counted[counts.budgets >= 0]), np.arange(n))
        fits = limits_each and counts.limits[0] >= 1 and not is_penalty.any() and not prices.any()
    else:
        fits = _are_bounded_and_varying(penalties, prices)
    bends = _sharpest_bends(penalties)
    fits = fits and (bends.any() or not is_tall)
    data = _least_squares(counts.loss[~is_penalty], model) if fits else None
    if data is None:
        return None
    X, y = data
    if is_tall and _may_be_convex(X, bends):
        return None
    floor = least_sum(np.append(penalties.minimum()[1], counts.offset))
    if len(counts.limits):
        return LimitedRegression(X, y, floor, int(counts.limits[0]))
    return PenalisedRegression(X, y, floor, penalties, prices)


def _are_bounded_and_varying(penalties: Pieces, prices: Array) -> bool:
    """Such penalties cannot be convex."""
    far = np.full(len(prices), np.inf)
    at_both_ends = penalties(far) + penalties(-far)
    _, least = penalties.minimum()
    varies = (at_both_ends > 2 * least) | (prices > 0)
    return bool(np.isfinite(at_both_ends).all() and varies.any())


def _sharpest_bends(penalties: Pieces) -> Array:
    """Each penalty's most negative curvature, or zero."""
    return np.where(penalties.low < penalties.high, penalties.curvature, 0).min(axis=0, initial=0)


def _may_be_convex(X: Array, bends: Array) -> bool:
    """Whether the loss outweighs the penalties' bends, or nearly does. Then another transform may prove a point."""
    _, is_indefinite = sla.lapack.dpotrf(X.T @ X + np.diag(0.999 * bends))
    return not is_indefinite


def _least_squares(terms: Terms, model: Model) -> tuple[Array, Array] | None:
    """(X, y) if the terms add up to ‖y - X @ variables‖². The normal form is costly, so it is the second try."""
    bases = _bases_of_squares(terms, model)
    if bases is None:
        terms = simplify(model.graph.add(Kind.SUM, terms)).terms()
        bases = _bases_of_squares(terms, model)
    if bases is None:
        return None
    residuals = dense_map(model.rows.at(bases) * np.sqrt(terms.weight), model.variables)
    if residuals is None:
        return None
    X, offset = residuals
    return X, -offset


def _bases_of_squares(terms: Terms, model: Model) -> Array | None:
    """What each term squares, if all are squares of positive weight."""
    parts = factors(model.rows.at(terms.node))
    are_squares = np.all(parts.counts == 1) and np.all(parts.weight == 2) and np.all(terms.weight > 0)
    return parts.node if are_squares else None
