"""Roots of sums of booleans."""

import numpy as np

from ...certificates.proof import Condition
from ...convexity.epigraph import is_convex
from ...convexity.faulty import faulty_terms
from ...forms.whole import booleans
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ..contract import Cost, Refusal, Step, transform
from ..needs import integers, term


@transform(Cost.SEARCH, needs=[integers, term(Kind.PRODUCT)])
def boolean_roots(model: Model) -> Step | Refusal:
    """(c + Σ a z)ᵖ with 0 < p < 1 is concave. For booleans it is (c + Σ a z^q)ᵖ, a power of a norm if q >= 1 / p.

    A negative a z is a + |a| (1 - z). Always exact, and convex where the sum is nonnegative at all booleans.
    Only the terms that this makes convex are rewritten, since a root that is wanted large is concave as typed.
    """
    model = model.normal
    z = model.variables[booleans(model)]
    products = model.parts(Kind.PRODUCT)
    powers = products.children()
    is_root = (powers.counts == 1) & powers.all((powers.weight > 0) & (powers.weight < 1))
    roots = products[is_root & involves(products, z)]
    if not len(roots):
        return Refusal("there is no root of a sum of booleans")
    as_norms = Substitution(roots, _norms(roots, z))
    faulty = faulty_terms(model, roots)
    cured = faulty[is_convex(as_norms(faulty), model.ranges)]
    if not len(cured):
        return Refusal("no term becomes convex where booleans are squared")

    def rewritten(nodes: Nodes) -> Nodes:
        terms = nodes.terms()
        atoms = nodes.at(terms.node)
        is_cured = np.isin(simplify(atoms * np.sign(terms.weight)).ids, cured.ids)
        return atoms.updated(is_cured, as_norms(atoms[is_cured])).sums(terms)

    target = model.edited(objective=rewritten(model.objective), rows=rewritten(model.rows))
    return Step(
        target,
        "a boolean is its own square, so the root of a sum of booleans is a norm",
        conditions=(Condition("the variables that are raised to a power are booleans"),),
        then=("search",),
    )


def _norms(roots: Nodes, z: Nodes) -> Nodes:
    p = roots.children().weight
    terms = roots.inner().terms()
    atoms = roots.at(terms.node)
    is_boolean = np.isin(terms.node, z.ids)
    is_negative = is_boolean & (terms.weight < 0)
    bases = atoms.updated(is_negative, 1 - atoms[is_negative])
    powers = bases ** np.where(is_boolean, terms.spread(np.maximum(2, 1 / p)), 1)
    weights = np.where(is_boolean, np.abs(terms.weight), terms.weight)
    constants = terms.total(terms.weight * is_negative)
    return (powers.totals(terms.row, terms.size, weights) + constants) ** p
