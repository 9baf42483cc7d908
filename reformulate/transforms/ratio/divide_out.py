"""A numerator that holds a multiple of its denominator."""

import numpy as np

from ...convexity.regrouping import as_sizes
from ...forms.ratio import as_ratio, divisors
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import simplify
from ..contract import Cost, Refusal, Step, transform
from ..needs import term

_NO_MULTIPLE = Refusal("the objective's numerator is not an affine term away from a multiple of its denominator")


@transform(Cost.REWRITE, needs=[term(Kind.MAX, Kind.ABS), term(Kind.PRODUCT)])
def divide_out(model: Model) -> Step | Refusal:
    """Where n - k d is affine, n / d is k + (n - k d) / d. Always exact.

    So gains over losses, as in the Omega ratio, are 1 plus the mean over the losses.
    """
    model = model.normal
    if divisors(model.objective).counts[0] != 1:
        return Refusal("the objective is not a ratio")
    offset = model.objective.offset()
    numerator, denominator = as_ratio(model.objective - offset)
    if numerator.is_affine().all() or denominator.is_affine().all():
        return _NO_MULTIPLE
    top = _in_sizes(numerator)
    bottom = _in_sizes(denominator)
    multiple = _curved_weight(top) / (_curved_weight(bottom) or np.inf)
    remainder = simplify(top - bottom * multiple)
    if not remainder.is_affine().all():
        return _NO_MULTIPLE
    return Step(
        model.edited(objective=simplify(remainder / denominator + (offset + multiple))),
        "the numerator is a multiple of the denominator plus an affine term",
    )


def _in_sizes(node: Nodes) -> Nodes:
    terms = node.terms()
    affine, sizes = as_sizes(node.at(terms.node))
    return simplify((affine + sizes).sums(terms))


def _curved_weight(node: Nodes) -> float:
    """That of the newest term that is not affine."""
    terms = node.terms()
    return float(terms.weight[~node.at(terms.node).is_affine()][-1:].sum())
