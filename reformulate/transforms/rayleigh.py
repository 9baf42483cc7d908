"""A ratio of two quadratics."""

import numpy as np

from ..arrays import Array, largest
from ..certificates.proof import Condition, Increasing
from ..certificates.quadratic import QuadraticPair, Quadric
from ..forms.affine import solve_equalities
from ..forms.graph import ONE, Nodes
from ..forms.model import Model
from ..forms.monotone import split_constant, without_roots
from ..forms.normal import simplify
from ..forms.quadratic import is_quadratic
from ..forms.ratio import as_ratio
from ..forms.respelling import Respelling
from ..forms.text import show
from ..programs.two_quadratics import TwoQuadratics
from .base import Refusal, Step, refuse_discrete
from .s_lemma import MOST_VARIABLES


def rayleigh(model: Model) -> Step | Refusal:
    """Minimise n(x) / d(x), or its square root, for quadratics n and d >= 0, under linear equalities.

    With v = (x, 1) times any scale, this is to minimise v'Nv at v'Dv == 1: a generalised eigenvalue, and
    D may be singular. Exact where v's last entry is not zero. If the ratio ignores scale, one or two
    more constraints are dropped, and the point is scaled to meet them.
    """
    if refusal := refuse_discrete(model):
        return refusal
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
    N, D = (_homogeneous(flat.quadric(sign * node)) for node in (top, bottom))
    is_scale_free = not (N[-1].any() or D[-1].any() or flat.origin.any())
    size = len(N) - is_scale_free
    others, equal = model.keeping(~is_kept).constraints
    if len(others) > (2 if is_scale_free else 0):
        return Refusal("besides linear equalities it allows only a constraint that fixes the scale", near=True)

    def point_back(v: Array) -> Array:
        if is_scale_free:
            return _scaled(flat.point(v), others, equal, model)
        y = v[:-1] / (v[-1] if D[-1, -1] * v[-1] ** 2 > 1e-18 or not D[-1, -1] else np.nan)  # else it is at infinity
        return flat.point(y)

    cost, limited = (Quadric(M[:size, :size], np.zeros(size), 0.0) for M in (N, D))
    return Step(
        TwoQuadratics(QuadraticPair(cost, limited, 1.0, 1.0)),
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


def _homogeneous(quadric: Quadric) -> Array:
    return np.block([[quadric.A, quadric.b[:, None]], [quadric.b, quadric.c]])


def _scaled(x: Array, rows: Nodes, equal: Array, model: Model) -> Array:
    """The multiple of x that best meets the rows: x itself, its negative, or one that puts a quadratic row at zero."""
    applies, squared = without_roots(rows, model.ranges)
    rows = simplify(rows.updated(applies, squared))
    below, at, above = (model.at(rows, s * x).value for s in (-1, 0, 1))
    scales = [1.0, -1.0]
    for k in np.flatnonzero(np.isfinite(below + above) & (at != 0))[:8]:
        roots = np.roots([(above[k] + below[k]) / 2 - at[k], (above[k] - below[k]) / 2, at[k]])
        scales += list(roots.real[roots.imag == 0])

    def violation(scale: float) -> float:
        values = model.at(rows, scale * x).value
        return largest(np.where(equal, values, np.maximum(values, 0)))

    return min(scales, key=violation) * x
