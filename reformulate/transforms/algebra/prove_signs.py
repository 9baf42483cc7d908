"""Signs that only a solve can show."""

import numpy as np

from ...convexity.epigraph import is_convex
from ...convexity.signs import sign_of
from ...graph.model import Model
from ...graph.nodes import Kind
from ...graph.quadratic import Quadratic
from ..contract import Cost, Refusal, Step, counted, transform

MOST_SOLVES = 40


@transform(Cost.TRIALS, is_pointwise=True)
def prove_signs(model: Model) -> Step | Refusal:
    """Add b >= 0 or b <= 0 for each factor b whose sign the convex constraints imply. Always exact.

    Interval arithmetic finds most signs. This minimises and maximises the factors that it leaves open.
    """
    model = model.normal
    nodes = model.graph.concatenate([model.objective, model.rows])
    nodes = nodes[np.append(False, model.equal) | ~is_convex(nodes, model.ranges)]
    quadratic = Quadratic.of(nodes)  # signs do not make a long quadratic convex
    inner = nodes.at(model.graph.below(nodes.ids[~quadratic.is_complete() | (quadratic.products.counts == 1)]))
    parts = inner[(inner.kind == Kind.PRODUCT) | (inner.kind == Kind.ABS)].children()
    bases = nodes.at(np.unique(parts.node[(parts.weight != 2) | (parts.counts[parts.row] > 1)]))
    bases = bases[bases.is_affine()]
    bases = bases[model.ranges.sign(bases) == 0]
    if len(bases) > MOST_SOLVES or not (model.memberships or len(model.rows)):
        return Refusal(f"it takes at most {MOST_SOLVES} factors of unknown sign, and some constraints")
    signs = [sign_of(model, bases[[k]]) for k in range(len(bases))]
    found = np.array([sign.value for sign in signs], dtype=int)
    if not found.any():
        return Refusal("the constraints imply no further sign")
    return Step(
        model.adding(bases[found != 0] * -found[found != 0]),
        f"the constraints imply the sign of {counted(int(np.abs(found).sum()), 'factor')}",
        conditions=tuple(sign.condition for sign in signs if sign.value),
    )
