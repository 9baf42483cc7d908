"""Signs that only a solve can show."""

import numpy as np

from ...clock import check_clock
from ...convexity.conic_form import ConicForm
from ...convexity.signs import sign_of
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.quadratic import Quadratic
from ...graph.text import show
from ...programs.conic import rough_nearest
from ...programs.contract import Context
from ..contract import Cost, Refusal, Step, counted, transform
from .faults import faulty_expressions

MOST_SOLVES = 40
PROBES = 6
FAR = 100  # in typical units: where a probe aims
CLEAR = 1e-4  # a value below this share of its terms may be a solver's noise


@transform(Cost.TRIALS, is_pointwise=True)
def prove_signs(model: Model) -> Step | Refusal:
    """Add b >= 0 or b <= 0 for each factor b whose sign the convex constraints imply. Always exact.

    Interval arithmetic finds most signs. This minimises and maximises the factors that it leaves open.
    """
    model = model.normal
    factors = _factors_in_the_way(model)
    if len(factors) > MOST_SOLVES or not (model.memberships or len(model.rows)):
        return Refusal(f"it takes at most {MOST_SOLVES} factors of unknown sign, and some constraints")
    factors = _of_one_sign_so_far(model, factors)
    signs = [sign_of(model, factors[[k]]) for k in range(len(factors))]
    sides = np.array([sign.value for sign in signs], dtype=int)
    is_proved = sides != 0
    if not is_proved.any():
        return Refusal("the constraints imply no further sign")
    return Step(
        model.adding(factors[is_proved] * -sides[is_proved]),
        f"the constraints imply the sign of {counted(int(is_proved.sum()), 'factor')}",
        conditions=tuple(sign.condition(show(factors[k])) for k, sign in enumerate(signs) if sign.value),
    )


def _factors_in_the_way(model: Model) -> Nodes:
    """The affine factors of unknown sign, in expressions that are not convex."""
    nodes = model.graph.concatenate([model.objective, model.rows])
    nodes = nodes[faulty_expressions(model)]
    quadratic = Quadratic.of(nodes)
    is_long_quadratic = quadratic.is_complete() & (quadratic.products.counts != 1)  # signs do not make it convex
    inner = nodes.at(model.graph.below(nodes.ids[~is_long_quadratic]))
    parts = inner[(inner.kind == Kind.PRODUCT) | (inner.kind == Kind.ABS)].children()
    is_lone_square = (parts.weight == 2) & (parts.counts[parts.row] == 1)
    factors = nodes.at(parts.node[~is_lone_square]).distinct()
    factors = factors[factors.is_affine()]
    return factors[model.ranges.sign(factors) == 0]


def _of_one_sign_so_far(model: Model, factors: Nodes) -> Nodes:
    """Without those that take both signs at a few points of the convex constraints, which cost less than proofs."""
    if not len(factors):
        return factors
    layout = ConicForm(model).layout(factors)
    slopes, offsets = factors.affine(layout.columns)
    units = layout.feasible.units.columns
    rng = np.random.default_rng(0)
    has_sign = {1: np.zeros(len(factors), bool), -1: np.zeros(len(factors), bool)}
    for _ in range(PROBES):
        # Each probe pulls the factors towards the signs that they have not yet shown.
        wanted = has_sign[-1] * 1.0 - has_sign[1] + 0.3 * rng.normal(size=len(factors))
        pull = np.sign(wanted @ slopes)
        x = rough_nearest(layout.feasible, Context.for_planning(), FAR * pull)
        check_clock()
        if x is None:
            break
        for side, seen in has_sign.items():
            seen |= side * (slopes @ x + offsets) > CLEAR * (abs(slopes) @ (np.abs(x) + units))
        if np.all(has_sign[1] & has_sign[-1]):
            break
    return factors[~(has_sign[1] & has_sign[-1])]
