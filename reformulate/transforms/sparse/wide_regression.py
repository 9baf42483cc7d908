"""Sparse least squares with more coefficients than observations."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition, WithinRange
from ...certificates.rounding import least_sum
from ...forms.affine import dense_map
from ...forms.counts import Counts
from ...forms.monotone import without_outer_root
from ...forms.piecewise import as_pieces
from ...graph.dependence import support
from ...graph.model import Model
from ...graph.nodes import Kind, Terms
from ...graph.normal import factors, simplify
from ...programs.contract import Context, Finding, Routine
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise, term

# Below this, the general methods are quick and may find a better point.
FEWEST_COEFFICIENTS = 100
MOST_ENTRIES = 10**8


@transform(Cost.DIRECT, needs=[continuous, elementwise, term(Kind.NONZERO, Kind.MAX)])
def wide_regression(model: Model) -> Step | Refusal:
    """Minimise ‖y - Xβ‖² with a limit on the nonzeros, or with bounded piecewise quadratic penalties and prices.

    With X wide, the loss is flat in some directions and no relaxation has a chance. The point is a local
    solution, and the bound is the penalties' least value.
    """
    n, unlike = len(model.variables), Refusal("it is not a large, wide, sparse regression")
    if n < FEWEST_COEFFICIENTS or len(model.rows) > 1 or len(model.limits):
        return unlike
    model, back = without_outer_root(model)
    if (counts := Counts.of(model)) is None:
        return unlike
    first, last = support(model.rows.at(counts.loss.node))
    is_own = first == last
    if not counts.rows.all() or model.equal.any() or not 0 < np.sum(~is_own) < min(n, MOST_ENTRIES / n):
        return unlike
    loss = _least_squares(counts.loss[~is_own], model)
    penalties = as_pieces(counts.loss[is_own], model.variables)
    counted = counts.entries(model.variables)
    if penalties is None or counted is None or loss is None:
        return unlike
    prices, limited = np.bincount(counted, counts.prices, n), counted[counts.budgets >= 0]
    if len(counts.limits):
        fits = not is_own.any() and not prices.any() and np.array_equal(np.sort(limited), np.arange(n))
        fits = fits and counts.limits[0] >= 1
    else:  # bounded penalties that are not constant cannot be convex
        far = penalties(np.full(n, np.inf)) + penalties(np.full(n, -np.inf))
        fits = bool(np.isfinite(far).all() and np.any((far > 2 * penalties.minimum()[1]) | (prices > 0)))
    if not fits:
        return unlike

    def run(context: Context) -> Iterator[Finding]:
        from .regression import best_swaps, coordinate_descent

        X, y = loss
        yield Finding(
            best_swaps(X, y, int(counts.limits[0]), context)
            if len(counts.limits)
            else coordinate_descent(X, y, penalties, prices, context),
            WithinRange(least_sum(np.append(penalties.minimum()[1], counts.offset))),
        )

    return Step(
        Routine(run, narrows_gap=False, is_last_word=True),
        "it is a sparse regression too wide for any bound to close the gap, so a local method looks for a good point",
        "relaxation",
        conditions=(Condition("the loss is a sum of squares, which is never negative"),),
        bound_back=back,
    )


def _least_squares(terms: Terms, model: Model) -> tuple[Array, Array] | None:
    """(X, y) if the terms add up to ‖y - X @ variables‖². The normal form is costly, so it is the second try."""
    for spelling in (lambda: terms, lambda: simplify(model.graph.add(Kind.SUM, terms)).terms()):
        parts = factors(model.rows.at((squares := spelling()).node))
        if np.all(parts.counts == 1) and np.all(parts.weight == 2) and np.all(squares.weight > 0):
            found = dense_map(model.rows.at(parts.node) * np.sqrt(squares.weight), model.variables)
            return found and (found[0], -found[1])
    return None
