"""A ratio of two quadratics."""

from collections.abc import Callable

import numpy as np

from ...arrays import Array, largest
from ...certificates.proof import Condition, Increasing
from ...certificates.quadric import Quadric
from ...convexity.respelling import Respelling
from ...forms.affine import centre_of, solve_equalities
from ...forms.identities import floor_of
from ...forms.monotone import split_constant, without_roots
from ...forms.ratio import as_ratio
from ...graph.model import Model
from ...graph.nodes import ONE, Nodes
from ...graph.normal import simplify
from ...graph.quadratic import is_quadratic
from ...graph.text import show
from ...programs.elimination import flat_directions
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise
from .program import TwoQuadratics
from .proof import QuadraticPair
from .s_lemma import MOST_VARIABLES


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
    objective, back = split_constant(model.objective)
    if not _is_ratio_of_quadratics(objective) and len(objective.terms().node) == 1:
        side = int(model.ranges.sign(objective)[0])
        objective = Respelling(model.ranges)(side * objective**2)
        back = (Increasing("power", 0.5, mirrored=side < 0), *back)
    if not _is_ratio_of_quadratics(objective):
        return Refusal("the objective is not a ratio of quadratics")
    top, bottom = as_ratio(objective)
    if not (sign := model.ranges.sign(bottom)[0]):
        return Refusal(f"the denominator {show(bottom)} takes both signs", near=True)
    is_kept = model.equal & model.rows.is_affine()
    if (flat := solve_equalities(model.rows[is_kept], model.variables)) is None:
        return Refusal("the linear equalities leave no freedom, or contradict each other", near=True)
    parts = [flat.quadric(sign * node) for node in (top, bottom)]
    centre = centre_of(*parts[::-1])
    forms = _as_forms(parts, centre)
    others, equal = model.keeping(~is_kept).constraints
    if len(others) > (2 if forms else 0):
        return Refusal("besides linear equalities it allows only a constraint that fixes the scale", near=True)
    cost, limited = forms or [part.about(centre).homogeneous() for part in parts]

    def point_back(v: Array) -> Array:
        if forms and len(others):
            return _scaled(lambda scale: flat.point(centre + scale * v), others, equal, model)
        if forms:  # any multiple will do, and a long one survives being added to the centre
            return flat.point(centre + v * max(1, largest(centre) / (largest(v) or 1)))
        if _is_at_infinity(v, cost, limited):  # then a direction that changes neither part may bring it back
            flats = flat_directions(cost, limited).basis
            v = v + flats @ flats[-1] / (flats[-1] @ flats[-1] or 1)
        return flat.point(centre + v[:-1] / (np.nan if _is_at_infinity(v, cost, limited) else v[-1]))

    floor = 0.0 if floor_of(sign * top) >= 0 else -np.inf
    return Step(
        TwoQuadratics(QuadraticPair(cost, limited, 1.0, 1.0), np.zeros(cost.order), floor),
        "a ratio of quadratics is least at a generalised eigenvector",
        "relaxation" if len(others) else "equivalence",
        conditions=(Condition("both parts of the ratio are quadratic, and the denominator keeps its sign"),),
        point_back=point_back,
        bound_back=back,
        changes=((model.goal(), f"minimise {show(sign * top)} at {show(sign * bottom)} == 1"),),
    )


def _is_ratio_of_quadratics(objective: Nodes) -> bool:
    top, bottom = as_ratio(objective)
    is_curved = bottom.ids[0] != ONE and not bottom.is_affine().all()
    return is_curved and is_quadratic(top) and is_quadratic(bottom)


def _is_at_infinity(v: Array, *forms: Quadric) -> bool:
    """Whether the last entry's share of each form's terms is only noise."""
    sizes = [form.magnitudes.A for form in forms]
    return all(size[-1] @ np.abs(v * v[-1]) <= 1e-12 * (np.abs(v) @ size @ np.abs(v)) for size in sizes)


def _as_forms(parts: list[Quadric], centre: Array) -> list[Quadric] | None:
    """The functions of the step from the centre, if they have no terms but those of degree two."""
    forms = [part.restricted(centre) for part in parts]
    return None if any(form.magnitudes.b.any() or form.magnitudes.c for form in forms) else forms


def _scaled(line: Callable[[float], Array], rows: Nodes, equal: Array, model: Model) -> Array:
    """The point of the line that best meets the rows: at 1, at -1, or where a quadratic row is zero."""
    applies, squared = without_roots(rows, model.ranges)
    rows = simplify(rows.updated(applies, squared))
    below, at, above = (model.at(rows, line(s)).value for s in (-1, 0, 1))
    scales = [1.0, -1.0]
    for k in np.flatnonzero(np.isfinite(below + above) & (at != 0))[:8]:
        roots = np.roots([(above[k] + below[k]) / 2 - at[k], (above[k] - below[k]) / 2, at[k]])
        scales += list(roots.real[roots.imag == 0])

    def violation(scale: float) -> float:
        values = model.at(rows, line(scale)).value
        return largest(np.where(equal, values, np.maximum(values, 0)))

    return line(min(scales, key=violation))
