"""Monotone functions round the objective."""

from ...certificates.proof import Condition, Increasing
from ...forms.monotone import peel_objective
from ...graph.model import Model
from ..contract import Cost, Refusal, Step, transform


@transform(Cost.REWRITE, is_pointwise=True)
def peel(model: Model) -> Step | Refusal:
    """Minimising f(g(x)) is minimising g(x), where f is increasing: exp, log or a power. Always exact.

    A sum of logarithms is the logarithm of a product, and a product is a power of a geometric mean.
    """
    model = model.normal
    objective = model.objective
    back: tuple[Increasing, ...] = ()
    while (peeled := peel_objective(objective, model.ranges)) is not None:
        objective, back = peeled[0], (*peeled[1], *back)
    if not back:
        return Refusal("no monotone function surrounds the objective")
    return Step(
        model.edited(objective=objective),
        "an increasing function of the objective has the same minimisers",
        conditions=(Condition("the function is monotone over the range of its argument"),),
        bound_back=back,
    )
