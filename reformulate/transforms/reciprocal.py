"""A variable whose reciprocal is the natural one."""

import numpy as np

from ..certificates.proof import Condition
from ..forms.dependence import involves
from ..forms.epigraph import is_convex
from ..forms.graph import Kind
from ..forms.model import Model
from ..forms.rearranging import rearrange
from ..forms.text import show, show_goal
from .base import Refusal, Step, refuse_discrete

MOST_TRIES = 6


def reciprocal(model: Model) -> Step | Refusal:
    """A variable s > 0 becomes 1 / t, where that makes the problem convex. Always exact.

    So f(s x) / s, as in the entropic value at risk, becomes the perspective t f(x / t).
    """
    if refusal := refuse_discrete(model):
        return refusal
    model, graph = model.normal, model.graph
    parts = model.parts(Kind.PRODUCT).children()
    variables, low = model.variables.ids, model.ranges.of(model.variables)[0]
    is_positive = (low > 0) | (low == 0) & np.isin(variables, parts.node[parts.weight < 0])
    candidates = variables[is_positive & np.isin(variables, parts.node)]
    groups = (
        [found for _, own in graph.names if len(found := np.intersect1d(own, candidates))] if len(candidates) else []
    )
    for group in groups[:MOST_TRIES] + [candidates] * (len(groups) > 1):
        old, t = model.rows.at(group), graph.variables(len(group))
        new, point_back = model.substituted(old, 1.0 / t, t)
        new = new.restricted(-t)
        new = new.edited(domains=new.domains[~involves(new.domains, t) | new.domains.is_affine()])
        rows = rearrange(new.rows, new.equal, new.ranges)
        if rows.is_convex.all() and is_convex(new.objective, new.ranges).all():
            graph.names.append((f"one_over_{show(old[0]).split('[')[0]}", t.ids if len(t) > 1 else t.ids.reshape(())))
            return Step(
                new.edited(rows=rows.rows, equal=new.equal[rows.source], origin=new.origin[rows.source]),
                f"the problem is convex in the reciprocal of {show(old[0])}" + " and its like" * (len(t) > 1),
                conditions=(Condition(f"{show(old[0])} > 0"),),
                point_back=point_back,
                changes=((model.goal(), show_goal(new.objective)),),
            )
    return Refusal("no variable's reciprocal makes the problem convex")
