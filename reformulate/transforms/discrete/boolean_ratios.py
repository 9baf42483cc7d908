"""Ratios of sums of booleans, as in assortment under a mixed logit."""

from dataclasses import replace

import numpy as np

from ...arrays import Array, dense, require_room
from ...convexity.extremes import MARGIN, Extremes
from ...convexity.faulty import faulty_parts
from ...convexity.signs import floor_of
from ...forms.whole import booleans
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ...graph.text import show
from ...programs.contract import Context
from ..contract import Cost, Refusal, Step, transform
from ..needs import integers, term
from .scaled import LEAST_SCALE, least_scale, product_rows, too_wide

MOST_ENTRIES = 20_000_000  # ratios times booleans
MOST_IMPLIED = 20  # rows that each scale multiplies; the longest, since those tighten the most


@transform(Cost.SEARCH, needs=[integers, term(Kind.PRODUCT)])
def boolean_ratios(model: Model) -> Step | Refusal:
    """Any number of ratios n(z) / d(z) of affine functions of booleans, where each d is 0 or at least some δ > 0.

    Each denominator gets a scale s = δ / d(z), and variables t = s z, which four rows each enforce. Then s d(z) = δ
    and the ratio s n(z) / δ are affine in s and t. Exact wherever the ratios are defined.

    The constraints on the booleans, times each scale, are added too. They are implied, but shorten the search.
    """
    model = model.normal
    is_boolean = booleans(model)
    z = model.variables[is_boolean]
    ratios = faulty_parts(model, _ratios(model, model.variables[~is_boolean]))
    if not len(ratios):
        return Refusal("no term that is not convex has a ratio of sums of booleans")
    numerators, denominators, which = _over_positive_denominators(ratios, model)
    require_room(len(ratios) * len(z), MOST_ENTRIES)

    extremes = Extremes(model, Context.for_planning())
    floors, ceilings = extremes.of(denominators, is_thorough=True)
    conditions = [replace(each, text="each denominator has a range, by a convex solve") for each in extremes.conditions]
    for k in np.flatnonzero(floors <= 0):
        floor = floor_of(model, denominators[[k]])
        if floor is None:
            return Refusal(f"the denominator {show(denominators[[k]])} is not known to stay away from zero", near=True)
        floors[k] = floor.at_least
        conditions.append(floor)
    least = least_scale(floors, ceilings)
    if least.min() < LEAST_SCALE:
        return too_wide(denominators[[least.argmin()]])

    weights = dense(denominators.affine(z)[0])
    floors_on = (denominators.offset() + np.minimum(weights, 0).sum(axis=1))[:, None] + np.maximum(weights, 0)
    most_on = floors[:, None] / np.maximum(floors_on, floors[:, None])
    is_used = weights != 0
    entries = numerators.affine(z)[0].tocoo()
    is_used[which[entries.row], entries.col] = True
    owner, place = np.nonzero(is_used)
    scales = model.graph.variable_array("scale", np.ones(len(floors), bool), False)
    t = model.graph.variable_array("scaled", is_used, False)
    scaled_ratios = _times_scales(numerators, z, scales[which], t[which]) / floors[which]
    ones = _times_scales(denominators, z, scales, t) / floors

    target = model.mapped(Substitution(ratios, scaled_ratios)).extended(scales, least, 1).extended(t, 0)
    # An exact equality would pin each scale to its last digit, and there presolving goes wrong.
    target = target.adding(ones - (1 + MARGIN)).adding((1 - MARGIN) - ones)
    target = target.adding(product_rows(t[is_used], scales[owner], z[place], least[owner], most_on[is_used]))
    target = target.adding(_implied_rows(model, z, scales, t))
    reciprocals = floors / denominators
    meanings = model.graph.concatenate([model.variables, reciprocals, reciprocals[owner] * z[place]])
    return Step(
        target,
        "with a variable for the reciprocal of each denominator, ratios of booleans are linear",
        conditions=tuple(conditions),
        point_back=target.evaluator(model.variables),
        point_forward=model.evaluator(meanings),
        then=("rearrange", "peel", "search"),
    )


def _over_positive_denominators(ratios: Nodes, model: Model) -> tuple[Nodes, Nodes, Array]:
    """The numerators, the distinct denominators, and which of those each ratio has."""
    powers = ratios.children()
    tops = model.graph.add(Kind.PRODUCT, powers[powers.weight > 0])
    ids, which = np.unique(powers.node[powers.weight < 0], return_inverse=True)
    bottoms = ratios.at(ids)
    side = np.where(model.ranges.sign(bottoms) < 0, -1.0, 1.0)
    return simplify(tops * side[which]), simplify(bottoms * side), which


def _times_scales(affine: Nodes, z: Nodes, scales: Nodes, t: Nodes) -> Nodes:
    """Each expression in z times its own scale, whose products with z are its row of t."""
    A, b = affine.affine(z)
    entries = A.tocoo()
    return t[entries.row, entries.col].totals(entries.row, len(affine), entries.data) + scales * b


def _ratios(model: Model, others: Nodes) -> Nodes:
    """The quotients of an affine expression, or of 1, by another, in which none of these variables occurs."""
    products = model.parts(Kind.PRODUCT)
    powers = products.children()
    has_plain_factors = powers.all(products.at(powers.node).is_affine() & (np.abs(powers.weight) == 1))
    is_quotient = (powers.total(powers.weight < 0) == 1) & (powers.counts <= 2)
    return products[has_plain_factors & is_quotient & ~involves(products, others)]


def _implied_rows(model: Model, z: Nodes, scales: Nodes, t: Nodes) -> Nodes:
    """Linear rows on the booleans, times each scale. A boolean that its ratios lack takes its most lenient value."""
    rows = model.inequalities
    rows = rows[rows.is_affine() & ~involves(rows, model.variables.without(z))]
    longest = np.argsort(-rows.terms().counts, kind="stable")[:MOST_IMPLIED]
    A, b = rows[longest].affine(z)
    A = dense(A)
    is_used = t.kind == Kind.VARIABLE
    constants = b + ~is_used @ np.minimum(A, 0).T
    row, k = np.nonzero((constants + is_used @ np.maximum(A, 0).T > 0).T)  # the others could never bind
    return (t[k] * A[row]).reduce() + scales[k] * constants[k, row]
