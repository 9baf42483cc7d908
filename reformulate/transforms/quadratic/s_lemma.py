"""A quadratic objective under one quadratic constraint."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...certificates.quadric import Factors, Quadric
from ...certificates.rounding import is_rounding
from ...forms.affine import Flat, centre_of, is_faithful, solve_equalities
from ...forms.branches import split_maxima
from ...forms.identities import floor_of
from ...forms.monotone import peel_until, without_roots
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.normal import factors, proportional, simplify, unit_multiples
from ...graph.quadratic import as_squares, is_quadratic
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, elementwise
from .program import TwoQuadratics
from .proof import QuadraticPair

MOST_VARIABLES = 6000  # the matrices are dense


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def s_lemma(model: Model) -> Step | Refusal:
    """Minimise a quadratic subject to low <= q(x) <= high and linear equalities; neither quadratic need be convex.

    With the equalities eliminated, the Lagrangian dual in the one multiplier is a semidefinite
    program. It is exact where some point lies strictly between the limits, or for an equality
    where q takes values on both sides of it.
    """
    if len(model.variables) > MOST_VARIABLES:
        return Refusal(f"it takes at most {MOST_VARIABLES:,} variables")
    model = model.normal
    peeled = peel_until(model.objective, model, is_quadratic)
    if peeled is None:
        return Refusal("the objective is not quadratic")
    objective, back = peeled
    rows, equal = _quadratic_rows(model)
    if not is_quadratic(rows):
        return Refusal("a constraint is not quadratic")
    is_linear_equality = equal & rows.is_affine()
    flat = solve_equalities(rows[is_linear_equality], model.variables)
    if flat is None:
        return Refusal("the linear equalities leave no freedom, or contradict each other", near=True)
    is_open = ~is_linear_equality & ~_is_implied(rows, flat)
    limited = _one_constraint(rows[is_open], equal[is_open], flat)
    if isinstance(limited, str):
        return Refusal(limited, near=not rows.is_affine().all())
    constraint, low, high = limited
    pair = QuadraticPair(flat.quadric(objective), flat.quadric(constraint), low, high)
    conditions = [Condition("the objective is quadratic, and there is one quadratic constraint")]
    if flat.basis is not None:
        conditions.append(
            Condition(f"{counted(int(is_linear_equality.sum()), 'linear equality', 'linear equalities')} eliminated")
        )
    return Step(
        TwoQuadratics(pair, centre_of(pair.limited, pair.cost), floor_of(objective)),
        "with one quadratic constraint there is no duality gap, and the dual is a semidefinite program",
        conditions=tuple(conditions),
        point_back=flat.point,
        bound_back=back,
    )


def _quadratic_rows(model: Model) -> tuple[Nodes, Array]:
    """The constraints with norms squared, and with |q| <= c as two limits on q."""
    rows, equal = model.constraints
    inequalities = np.flatnonzero(~equal)
    which, branches = split_maxima(rows[inequalities])
    is_kept = ~np.isin(np.arange(len(rows)), inequalities[which])
    rows = model.graph.concatenate([rows[is_kept], branches])
    equal = np.append(equal[is_kept], np.zeros(len(branches), bool))
    rows = simplify(rows.updated(*without_roots(rows, model.ranges)))
    # A sum of squares that must be zero has no multiplier, but it is only linear equalities.
    parts = factors(unit_multiples(rows))
    is_root = (parts.counts == 1) & (parts.total(parts.weight) == 0.5)
    curved = np.flatnonzero(~rows.is_affine())[:4]
    squares = as_squares(rows.updated(is_root, rows[is_root] ** 2)[curved], whole=True)
    kept = ~np.isin(np.arange(len(rows)), curved[squares.holds])
    bases = simplify(squares.bases[squares.holds[squares.row]])
    return model.graph.concatenate([rows[kept], bases]), np.append(equal[kept], np.ones(len(bases), bool))


def _is_implied(rows: Nodes, flat: Flat) -> Array:
    """The linear limits that hold wherever the linear equalities do."""
    is_implied = rows.is_affine()
    limits = Factors(*rows[is_implied].affine(flat.variables)).restricted(flat.origin, flat.basis)
    is_implied[is_implied] = (np.diff(limits.linear.indptr) == 0) & (limits.offset <= 0)
    return is_implied


def _one_constraint(rows: Nodes, equal: Array, flat: Flat) -> tuple[Nodes, float, float] | str:
    """(q, low, high), if all the rows limit one quadratic q."""
    too_many = f"it allows one constraint besides linear equalities, and there are {len(rows)}"
    if not len(rows):
        return flat.variables[:1] * 0.0, -np.inf, np.inf
    scale, core, offset = proportional(rows)
    cores, which = np.unique(core.ids, return_inverse=True)
    if len(cores) > 2:
        return too_many
    if len(cores) == 2:  # perhaps two spellings of one quadratic
        relation = _relation(*(flat.quadric(rows.at([node])) for node in cores))
        if relation is None:
            return too_many
        ratio, shift = relation
        offset = offset + which * scale * shift
        scale = scale * np.where(which, ratio, 1)
    if not scale.all():
        return "a constraint has no variable in it"
    ends, q = -offset / scale, rows.at(cores[:1])
    low, high = ends[equal | (scale < 0)].max(initial=-np.inf), ends[equal | (scale > 0)].min(initial=np.inf)
    if q.is_affine().all() and np.isfinite(high - low):
        return (q - low) * (q - high), -np.inf, 0.0
    if low > high and not is_rounding(low - high, abs(low) + abs(high)):
        return "the limits contradict each other"
    return q, float(low), float(high)


def _relation(first: Quadric, second: Quadric) -> tuple[float, float] | None:
    """(ratio, shift) with second = ratio * first + shift, if that holds for each coefficient to its own rounding."""
    centre = centre_of(first, second)
    first, second = first.about(centre), second.about(centre)
    data, other = (np.append(each.A, each.b) for each in (first, second))
    lead = np.argmax(np.abs(data))
    if not (data[lead] and other[lead]):
        return None
    ratio = float(other[lead] / data[lead])
    difference = second.plus(-ratio, first)
    size = difference.magnitudes
    is_constant = is_rounding(np.append(difference.A, difference.b), np.append(size.A, size.b)).all()
    return (ratio, difference.c) if is_constant and is_faithful(difference) else None
