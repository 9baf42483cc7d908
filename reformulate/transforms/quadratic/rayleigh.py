"""A ratio of two quadratics."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...arrays import Array, largest
from ...certificates.proof import Condition, Increasing
from ...certificates.quadric import Quadric
from ...convexity.respelling import Respelling
from ...forms.affine import AffineSubspace, centre_of, solve_equalities
from ...forms.identities import floor_of
from ...forms.monotone import split_constant
from ...forms.ratio import as_ratio, divisors
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...graph.quadratic import is_quadratic
from ...graph.text import show
from ...programs.elimination import flat_directions
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise
from .one_constraint import NO_FREEDOM, with_norms_squared
from .program import MOST_VARIABLES, TwoQuadratics
from .proof import QuadraticPair
from .semidefinite import lifted_ratio

# So many constraints may be dropped, if the ratio ignores scale.
MOST_DROPPED = 2
# An eigenvector's last entry is noise if it has less than this share of the terms of both forms.
NOISE = 1e-12


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def rayleigh(model: Model) -> Step | Refusal:
    """Minimise n(x) / d(x), or its square root, for quadratics n and d >= 0, under linear equalities.

    With v = (x, 1) times any scale, this is to minimise v'Nv at v'Dv == 1: a generalised eigenvalue, and
    D may be singular. Exact where v's last entry is not zero. If the ratio ignores scale, one or two
    more constraints are dropped, and the point is scaled to meet them.
    """
    if len(model.variables) > MOST_VARIABLES:
        return Refusal(f"it takes at most {MOST_VARIABLES:,} variables")
    model = model.normal
    found = _ratio_within(model)
    if found is None:
        return Refusal("the objective is not a ratio of quadratics")
    top, bottom, back = found
    is_linear_equality = model.equal & model.rows.is_affine()
    dropped_count = int(np.sum(~is_linear_equality)) + len(model.limits)
    too_many = Refusal("besides linear equalities it allows only a constraint that fixes the scale", near=True)
    if dropped_count > MOST_DROPPED:
        return too_many
    sign = model.ranges.sign(bottom)[0]
    if not sign:
        return Refusal(f"the denominator {show(bottom)} takes both signs", near=True)
    flat = solve_equalities(model.rows[is_linear_equality], model.variables)
    if flat is None:
        return NO_FREEDOM
    top = sign * top
    bottom = sign * bottom
    numerator = flat.quadric(top)
    denominator = flat.quadric(bottom)
    centre = centre_of(denominator, numerator)
    pair = QuadraticPair(numerator.restricted(centre), denominator.restricted(centre), 1.0, 1.0)
    ignores_scale = _is_form(pair.cost) and _is_form(pair.limited)
    dropped = model.keeping(~is_linear_equality)
    if ignores_scale and dropped_count:
        point_back = partial(_scaled_to_meet, dropped, flat, centre)
    elif ignores_scale:
        point_back = partial(_any_multiple, flat, centre)
    elif dropped_count:
        return too_many
    else:
        pair = QuadraticPair(numerator.about(centre).homogeneous(), denominator.about(centre).homogeneous(), 1.0, 1.0)
        point_back = partial(_divided_by_last, pair, flat, centre)
    floor = 0.0 if floor_of(top) >= 0 else -np.inf
    return Step(
        TwoQuadratics(pair, np.zeros(pair.cost.order), floor),
        "a ratio of quadratics is least at a generalised eigenvector",
        "relaxation" if dropped_count else "equivalence",
        conditions=(Condition("both parts of the ratio are quadratic, and the denominator keeps its sign"),),
        point_back=point_back,
        bound_back=back,
        write=lambda draft: lifted_ratio(draft, pair, flat, centre, _as_quadrics(dropped, flat), back),
    )


def _ratio_within(model: Model) -> tuple[Nodes, Nodes, tuple[Increasing, ...]] | None:
    """The quadratics whose ratio is the objective, or its square; and the way back."""
    objective, back = split_constant(model.objective)
    parts = _as_ratio_of_quadratics(objective)
    if parts is None and len(objective.terms().node) == 1:
        side = int(model.ranges.sign(objective)[0])
        parts = _as_ratio_of_quadratics(Respelling(model.ranges)(side * objective**2))
        back = (Increasing("power", 0.5, mirrored=side < 0), *back)
    return None if parts is None else (*parts, back)


def _as_ratio_of_quadratics(objective: Nodes) -> tuple[Nodes, Nodes] | None:
    if divisors(objective).counts[0] not in (1, 2):  # a quadratic has no more factors
        return None
    top, bottom = as_ratio(objective)
    fits = not bottom.is_affine().all() and is_quadratic(bottom) and is_quadratic(top)
    return (top, bottom) if fits else None


def _is_form(function: Quadric) -> bool:
    """Whether it has no terms but those of degree two."""
    return not (function.magnitudes.b.any() or function.magnitudes.c)


def _any_multiple(flat: AffineSubspace, centre: Array, v: Array) -> Array:
    """Any multiple of the eigenvector will do, and a long one survives being added to the centre."""
    scale = max(1, largest(centre) / (largest(v) or 1))
    return flat.point(centre + v * scale)


def _divided_by_last(pair: QuadraticPair, flat: AffineSubspace, centre: Array, v: Array) -> Array:
    """The x with (x - centre, 1) along the eigenvector. It is NaN if there is none."""
    if _is_at_infinity(v, pair):  # then a direction that changes neither part may bring it back
        flats = flat_directions(pair.cost, pair.limited).basis
        v = v + flats @ flats[-1] / (flats[-1] @ flats[-1] or 1)
    last = np.nan if _is_at_infinity(v, pair) else v[-1]
    return flat.point(centre + v[:-1] / last)


def _is_at_infinity(v: Array, pair: QuadraticPair) -> bool:
    sizes = pair.cost.magnitudes.A, pair.limited.magnitudes.A
    return all(size[-1] @ np.abs(v * v[-1]) <= NOISE * (np.abs(v) @ size @ np.abs(v)) for size in sizes)


def _as_quadrics(dropped: Model, flat: AffineSubspace) -> list[Quadric]:
    """The quadratic constraints, as functions that must not be positive."""
    rows, equal = dropped.constraints
    rows = with_norms_squared(rows, dropped.ranges)
    limits = rows.graph.concatenate([rows, -rows[equal]])
    return [flat.quadric(limits[[row]]) for row in range(len(limits)) if is_quadratic(limits[[row]])]


def _scaled_to_meet(dropped: Model, flat: AffineSubspace, centre: Array, v: Array) -> Array:
    """The multiple of the eigenvector that best meets the dropped constraints."""
    rows, equal = dropped.constraints
    rows = with_norms_squared(rows, dropped.ranges)

    def point(scale: float) -> Array:
        return flat.point(centre + scale * v)

    def values(scale: float) -> Array:
        return dropped.at(rows, point(scale)).value

    def violation(scale: float) -> float:
        misses = values(scale)
        return largest(np.where(equal, misses, np.maximum(misses, 0)))

    return point(min([1.0, -1.0, *_zeros_of_parabolas(values)], key=violation))


def _zeros_of_parabolas(values: Callable[[float], Array]) -> list[float]:
    """Where each of these functions of one number is zero, if it is quadratic."""
    zeros: list[float] = []
    for below, middle, above in zip(values(-1), values(0), values(1)):
        if np.isfinite(below + above) and middle != 0:
            roots = np.roots([(above + below) / 2 - middle, (above - below) / 2, middle])
            zeros.extend(roots.real[roots.imag == 0])
    return zeros
