"""Geometric programs in which some variables are integers, or come from finite sets."""

import numpy as np

from ...certificates.proof import Condition
from ...convexity.faulty import faulty_parts
from ...forms.choices import NONE, Choices
from ...forms.separable_products import ProductLogarithms, differences_of_logarithms
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, is_natural, simplify
from ..contract import Cost, Refusal, Step, transform
from ..needs import discrete, term
from .positivity import POSITIVE, Positivity


def _has_rules(model: Model) -> Refusal | None:
    return None if model.graph.has(Kind.NONZERO) else discrete(model)


@transform(Cost.SEARCH, needs=[_has_rules, term(Kind.PRODUCT)])
def log_finite_sets(model: Model) -> Step | Refusal:
    """x = exp(u) for every continuous variable, and a table for the logarithm of each function of one discrete choice.

    A choice is a bounded integer, a variable from a finite set, or booleans that add up to 1. A monomial is then the
    exponential of an affine expression, and a posynomial is convex. A count of x - c is one of u - log c.
    Exact where every continuous variable is strictly positive.
    """
    model = model.normal
    choices = Choices(model)
    x = model.variables
    choice = choices.of(x)
    is_logged = ~model.integer & (choice == NONE)
    if not is_logged.any():
        return Refusal("no variable is continuous")
    is_positive = Positivity(model).levels == POSITIVE
    if not is_positive[is_logged].all():
        return Refusal("some variable is not known to be strictly positive")
    if not len(faulty_parts(model, _monomials(model))):
        return Refusal("no term that is not convex has a monomial")
    is_signed = is_positive & (choice != NONE)
    choices.rule_out(choice[is_signed], choices.values[is_signed] <= 0)
    logarithms = ProductLogarithms(choices)
    logarithms.rule_out_zeros(model)

    u = model.graph.variables_like(x[is_logged], "log_{}")
    exponentials = Substitution(x[is_logged], u.apply(Kind.EXP))
    without_signs = model.edited(lower=np.where(is_logged & (model.lower <= 0), -np.inf, model.lower))
    target = without_signs.with_variables(~is_logged, u).mapped(exponentials)
    target = target.mapped(logarithms.exponentials(target.parts(Kind.PRODUCT)))
    target = target.edited(rows=_divided_by_larger_side(target))
    target = target.mapped(logarithms.exponentials(target.parts(Kind.PRODUCT)))
    target = _with_linear_counts(target)
    target, back = logarithms.linearised(choices.completed(target).mapped(exponentials))
    meanings = Substitution(u, x[is_logged].apply(Kind.LOG))
    forward = choices.completed(model).evaluator(meanings(target.variables))
    return Step(
        target,
        "in the logarithms of the variables, a discrete choice is still a choice among a few numbers",
        conditions=(Condition("every continuous variable is positive"),),
        point_back=target.evaluator(exponentials(choices.meanings)),
        point_forward=lambda point: forward(choices.point_forward(point)),
        bound_back=back,
        then=("rearrange", "peel", "search"),
    )


def _monomials(model: Model) -> Nodes:
    """The products, except polynomials in integers and their products with one other factor: the search takes those."""
    products = model.parts(Kind.PRODUCT)
    powers = products.children()
    is_continuous = involves(products.at(powers.node), model.variables[~model.integer])
    is_polynomial = powers.all(is_natural(powers.weight))
    return products[~is_polynomial | (powers.total(powers.weight * is_continuous) > 1)]


def _divided_by_larger_side(model: Model) -> Nodes:
    """The rows, with a + Σ exp(p) <= exp(q) as a exp(-q) + Σ exp(p - q) <= 1. The affine part a stays in one piece."""
    rows = model.rows
    terms = rows.terms()
    atoms = rows.at(terms.node)
    is_curved = ~atoms.is_affine()
    is_alone_in_equality = (model.equal & (terms.total(is_curved) == 1))[terms.row]
    is_larger = (atoms.kind == Kind.EXP) & ((terms.weight < 0) | is_alone_in_equality)
    chosen = terms.total(is_larger) == 1
    larger = atoms[is_larger & chosen[terms.row]]
    affine = model.graph.add(Kind.SUM, terms[~is_curved].select(chosen))
    curved = terms[is_curved].select(chosen)
    shares = (rows.at(curved.node) / larger[curved.row]).sums(curved)
    return rows.updated(chosen, simplify(affine / larger + shares))


def _with_linear_counts(model: Model) -> Model:
    """A difference of two monomials is zero where that of their logarithms is."""
    counts = model.parts(Kind.NONZERO)
    fits, linear = differences_of_logarithms(counts.inner())
    return model.mapped(Substitution(counts[fits], linear.apply(Kind.NONZERO)))
