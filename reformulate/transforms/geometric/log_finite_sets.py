"""Geometric programs in which some variables come from finite sets."""

from dataclasses import replace

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...convexity.respelling import Respelling
from ...graph.calls import Call
from ...graph.model import Membership, Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import simplify
from ...writing.following import following
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous
from .positivity import Positivity


@transform(Cost.SEARCH, needs=[continuous])
def log_finite_sets(model: Model) -> Step | Refusal:
    """x = exp(u) for every variable. Then x in a finite set S is u in log S, and a posynomial is convex in u.

    Exact where every variable is strictly positive.
    """
    model = model.normal
    if not model.memberships or not all(map(_is_set_of_variables, model.memberships)):
        return Refusal("no variable comes from a finite set")
    if not Positivity(model).is_complete:
        return Refusal("some variable is not known to be strictly positive")
    x = model.variables
    u = model.graph.variable_array("logarithms", np.ones(len(x), bool), False)
    places = [np.searchsorted(x.ids, cone.arguments.ids) for cone in model.memberships]
    members = [_positive_members(cone) for cone in model.memberships]
    if not all(map(len, members)):
        return Refusal("a finite set has no positive member")
    in_logarithms = tuple(
        replace(cone, call=Call(cone.call.template, (None, np.log(own))), arguments=u[place])
        for cone, own, place in zip(model.memberships, members, places)
    )
    without_signs = model.edited(lower=np.where(model.lower > 0, model.lower, -np.inf))
    substituted, exponentials = without_signs.substituted(x, u.apply(Kind.EXP), u)
    target = substituted.edited(memberships=in_logarithms, rows=_linear_if_monomial(substituted.normal))

    def point_back(logarithms: Array) -> Array:
        point = np.exp(logarithms)
        for own, place in zip(members, places):  # exp(log s) may miss s in its last digits
            point[place] = own[np.abs(logarithms[place, None] - np.log(own)).argmin(axis=1)]
        return point

    return Step(
        target,
        "in the logarithms of the variables, the finite sets are still finite sets",
        conditions=(Condition("every variable is positive"),),
        point_back=point_back,
        point_forward=np.log,
        write=lambda draft: following(draft, target, exponentials, ()),
        then=("rearrange", "peel", "search"),
    )


def _linear_if_monomial(model: Model) -> Nodes:
    """The rows. A difference of two exponentials has the sign of the difference of their logarithms."""
    rows = model.rows
    terms = rows.terms()
    is_difference = (terms.counts == 2) & (terms.total(np.sign(terms.weight)) == 0)
    pairs = rows[is_difference].terms()
    logarithms = Respelling(model.ranges)(rows.at(pairs.node).apply(Kind.LOG)) + np.log(np.abs(pairs.weight))
    linear = simplify(logarithms.totals(pairs.row, pairs.size, np.sign(pairs.weight)))
    is_monomial = pairs.all(logarithms.is_affine())
    return rows.updated(np.flatnonzero(is_difference)[is_monomial], linear[is_monomial])


def _is_set_of_variables(cone: Membership) -> bool:
    return cone.members is not None and bool(np.all(cone.arguments.kind == Kind.VARIABLE))


def _positive_members(cone: Membership) -> Array:
    assert cone.members is not None
    return cone.members[cone.members > 0]
