"""A model's constraints as linear equalities and limits on one quadratic. Counting comes before each factorisation."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.quadric import Factors, Quadric
from ...certificates.rounding import is_rounding
from ...forms.affine import AffineSubspace, centre_of, is_faithful, solve_equalities
from ...forms.branches import split_maxima
from ...forms.monotone import without_roots
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.normal import factors, proportional, simplify, unit_multiples
from ...graph.quadratic import as_squares, is_quadratic
from ...graph.ranges import Ranges
from ..contract import Refusal
from .program import MOST_VARIABLES

# The upper and the lower limit may each spell the quadratic in its own way.
MOST_SPELLINGS = 2
# It takes a factorisation to tell that a row is a sum of squares, so only the first few curved rows are asked.
MOST_FACTORISED = 4
# With more constraints than this, a problem is not near the shape.
NEARLY_ONE = 3

NO_FREEDOM = Refusal("the linear equalities leave no freedom, or contradict each other", near=True)


@dataclass(frozen=True, eq=False)
class OneConstraint:
    """low <= limited <= high, on the `flat` that so many `eliminated` linear equalities leave."""

    flat: AffineSubspace
    eliminated: int
    limited: Nodes
    low: float
    high: float


def one_constraint(model: Model) -> OneConstraint | Refusal:
    """The model must be normal."""
    found = _quadratic_rows(model)
    if isinstance(found, Refusal):
        return found
    rows, equal = found
    is_linear_equality = equal & rows.is_affine()
    equalities = rows[is_linear_equality]
    if _fewest_limited(rows[~is_linear_equality], equalities) > MOST_SPELLINGS:
        return _too_many(rows[~is_linear_equality])
    flat = solve_equalities(equalities, model.variables)
    if flat is None:
        return NO_FREEDOM
    is_open = ~is_linear_equality & ~_is_implied(rows, flat)
    limits = _limits(rows[is_open], equal[is_open], flat)
    if isinstance(limits, Refusal):
        return limits
    return OneConstraint(flat, len(equalities), *limits)


def _quadratic_rows(model: Model) -> tuple[Nodes, Array] | Refusal:
    """The constraints with norms squared, and which are equalities.

    A sum of squares that must be zero has no multiplier, but it is only linear equalities, and so becomes those.
    """
    rows, equal = _without_maxima(*model.constraints)
    rows = with_norms_squared(rows, model.ranges)
    curved = np.flatnonzero(~rows.is_affine())
    asked = curved[:MOST_FACTORISED]
    unasked = rows[curved[MOST_FACTORISED:]]
    candidates = _without_lone_roots(rows[asked])
    not_quadratic = Refusal("a constraint is not quadratic")
    if not (is_quadratic(candidates) and is_quadratic(unasked)):
        return not_quadratic
    if _count_distinct(unasked) > MOST_SPELLINGS:
        return _too_many(rows[~(equal & rows.is_affine())])
    squares = as_squares(candidates, whole=True)
    if not is_quadratic(rows[asked[~squares.holds]]):
        return not_quadratic
    is_kept = ~np.isin(np.arange(len(rows)), asked[squares.holds])
    bases = simplify(squares.bases[squares.holds[squares.row]])
    return model.graph.concatenate([rows[is_kept], bases]), np.append(equal[is_kept], np.ones(len(bases), bool))


def with_norms_squared(rows: Nodes, ranges: Ranges) -> Nodes:
    applies, squared = without_roots(rows, ranges)
    return simplify(rows.updated(applies, squared))


def _without_maxima(rows: Nodes, equal: Array) -> tuple[Nodes, Array]:
    """The constraints with |q| <= c as two limits on q, and likewise for a maximum."""
    inequalities = np.flatnonzero(~equal)
    which, branches = split_maxima(rows[inequalities])
    is_kept = ~np.isin(np.arange(len(rows)), inequalities[which])
    rows = rows.graph.concatenate([rows[is_kept], branches])
    return rows, np.append(equal[is_kept], np.zeros(len(branches), bool))


def _without_lone_roots(rows: Nodes) -> Nodes:
    """With q in place of each row that is just the square root of q. The two are zero together."""
    parts = factors(unit_multiples(rows))
    is_root = (parts.counts == 1) & (parts.total(parts.weight) == 0.5)
    return rows.updated(is_root, rows[is_root] ** 2)


def _count_distinct(rows: Nodes) -> int:
    """How many expressions the rows limit, where multiples and shifts of one count once."""
    _, cores, _ = proportional(rows)
    return len(np.unique(cores.ids))


def _fewest_limited(rows: Nodes, equalities: Nodes) -> int:
    """At least so many distinct expressions are still limited once the linear equalities are solved.

    They cannot imply a curved row, nor a linear one with a variable that none of them has.
    And each fixes at most one of the variables that have limits of their own.
    """
    is_linear = rows.is_affine()
    linear = rows[is_linear]
    terms = linear.terms().varying()
    has_outsider = terms.any(~np.isin(terms.node, equalities.terms().node))
    is_lone = terms.counts == 1
    unfixed = len(np.unique(terms.node[is_lone[terms.row]])) - len(equalities)
    if unfixed > MOST_SPELLINGS:  # which spares a pass over the rows
        return unfixed
    return _count_distinct(rows[~is_linear]) + max(_count_distinct(linear[has_outsider]), unfixed)


def _too_many(rows: Nodes) -> Refusal:
    reason = f"it allows one constraint besides linear equalities, and there are {len(rows)}"
    return _refusal(reason, rows) if len(rows) <= NEARLY_ONE else Refusal(reason)


def _refusal(reason: str, rows: Nodes) -> Refusal:
    """Without any curved row, the problem is not near this family's shape."""
    return Refusal(reason, near=not rows.is_affine().all())


def _is_implied(rows: Nodes, flat: AffineSubspace) -> Array:
    """The linear limits that hold wherever the linear equalities do."""
    is_linear = rows.is_affine()
    on_flat = Factors(*rows[is_linear].affine(flat.variables)).restricted(flat.origin, flat.basis)
    is_constant = np.diff(on_flat.linear.indptr) == 0
    is_implied = np.zeros(len(rows), bool)
    is_implied[is_linear] = is_constant & (on_flat.offset <= 0)
    return is_implied


def _limits(rows: Nodes, equal: Array, flat: AffineSubspace) -> tuple[Nodes, float, float] | Refusal:
    """(q, low, high), if all the rows limit one quadratic q."""
    if not len(rows):
        return flat.variables[:1] * 0.0, -np.inf, np.inf
    multiples = _as_multiples(rows, flat)
    if multiples is None:
        return _too_many(rows)
    scale, q, offset = multiples
    if not scale.all():
        return _refusal("a constraint has no variable in it", rows)
    low, high = _ends_of(scale, offset, equal)
    if q.is_affine().all() and np.isfinite(high - low):  # a slab is one quadratic inequality
        return (q - low) * (q - high), -np.inf, 0.0
    if low > high and not is_rounding(low - high, abs(low) + abs(high)):
        return _refusal("the limits contradict each other", rows)
    return q, low, high


def _ends_of(scale: Array, offset: Array, equal: Array) -> tuple[float, float]:
    """The limits that the rows scale * q + offset set on q."""
    ends = -offset / scale
    low = ends[equal | (scale < 0)].max(initial=-np.inf)
    high = ends[equal | (scale > 0)].min(initial=np.inf)
    return float(low), float(high)


def _as_multiples(rows: Nodes, flat: AffineSubspace) -> tuple[Array, Nodes, Array] | None:
    """(scale, q, offset) with rows = scale * q + offset on the flat, for one expression q."""
    scale, cores, offset = proportional(rows)
    distinct = rows.at(np.unique(cores.ids))
    if len(distinct) == 1:
        return scale, distinct, offset
    if len(distinct) > MOST_SPELLINGS or len(flat.variables) > MOST_VARIABLES:
        return None
    relation = _relation(flat.quadric(distinct[:1]), flat.quadric(distinct[1:]))
    if relation is None:
        return None
    ratio, shift = relation
    is_second = cores.ids == distinct.ids[1]
    offset = np.where(is_second, offset + scale * shift, offset)
    scale = np.where(is_second, scale * ratio, scale)
    return scale, distinct[:1], offset


def _relation(first: Quadric, second: Quadric) -> tuple[float, float] | None:
    """(ratio, shift) with second = ratio * first + shift, if that holds for each coefficient to its own rounding."""
    centre = centre_of(first, second)
    first = first.about(centre)
    second = second.about(centre)
    ratio = _leading_ratio(_coefficients(second), _coefficients(first))
    if ratio is None:
        return None
    difference = second.plus(-ratio, first)
    is_constant = is_rounding(_coefficients(difference), _coefficients(difference.magnitudes)).all()
    return (ratio, difference.c) if is_constant and is_faithful(difference) else None


def _coefficients(function: Quadric) -> Array:
    """All but the constant."""
    return np.append(function.A, function.b)


def _leading_ratio(top: Array, bottom: Array) -> float | None:
    lead = np.argmax(np.abs(bottom))
    return float(top[lead] / bottom[lead]) if top[lead] and bottom[lead] else None
