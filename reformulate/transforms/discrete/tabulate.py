"""Functions of one integer, and products of them."""

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...convexity.faulty import faulty_parts
from ...forms.choices import Choices
from ...forms.separable_products import ProductLogarithms, Separated
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, is_natural
from ..contract import Cost, Refusal, Step, transform
from ..needs import discrete, term

FEWEST_FACTORS = 3  # a shorter product is left to be multiplied out, which works whichever way it is pushed
_CURVES = (Kind.EXP, Kind.LOG, Kind.ENTROPY)


@transform(Cost.SEARCH, needs=[discrete, term(Kind.PRODUCT, *_CURVES)])
def tabulate(model: Model) -> Step | Refusal:
    """With a boolean zₖ for each value vₖ of a bounded integer n, any f(n) is Σ f(vₖ) zₖ. Always exact.

    So a product of positive functions Π fᵢ(nᵢ) is exp(Σ log fᵢ(nᵢ)), with an affine exponent. That is convex, and
    its logarithm is linear where it stands alone against a constant or another product.
    The same holds for a variable from a finite set, and for booleans that add up to 1.
    """
    model = model.normal
    products = model.parts(Kind.PRODUCT)
    long_products = faulty_parts(model, products[products.children().counts >= FEWEST_FACTORS])
    if not len(long_products) and not len(_faulty_atoms(model, _curves(model))):
        return Refusal("the search needs no table for any term")
    choices = Choices(model)
    logarithms = ProductLogarithms(choices)
    logarithms.rule_out_zeros(model)
    has_many_choices = Separated.of(long_products, choices).functions.counts >= FEWEST_FACTORS
    target = model.mapped(logarithms.exponentials(long_products[has_many_choices]))
    target = _with_tables(target.with_ranges_of(model), choices)
    if np.array_equal(target.expressions.ids, model.expressions.ids):
        return Refusal("no term that is not convex is made of functions of one bounded integer each")
    target, back = logarithms.linearised(choices.completed(target))
    return Step(
        target,
        "a function of one integer is a table, and so is the logarithm of each factor of a product",
        conditions=(Condition("each integer in a table has a finite range"),),
        point_back=target.evaluator(choices.meanings),
        point_forward=choices.point_forward,
        bound_back=back,
        then=("rearrange", "peel", "search"),
    )


def _curves(model: Model) -> Nodes:
    """What keeps a term from being a polynomial in integers: other functions, and variables from finite sets."""
    parts = model.parts()
    in_sets = [cone.arguments for cone in model.memberships if cone.members is not None]
    continuous = model.variables[~model.integer]
    is_in_set = np.isin(continuous.ids, model.graph.below(model.graph.concatenate(in_sets).ids))
    return model.graph.concatenate([parts[_is_curve(parts)], continuous[is_in_set]])


def _faulty_atoms(model: Model, curves: Nodes) -> Nodes:
    """The parts that hold a curve, in terms that are not convex."""
    parts = model.parts()
    atoms = parts[np.isin(parts.kind, (Kind.PRODUCT, *_CURVES))]
    return faulty_parts(model, atoms[involves(atoms, curves)])


def _with_tables(model: Model, choices: Choices) -> Model:
    curves = _curves(model)
    atoms = _faulty_atoms(model, curves)
    separated = Separated.of(atoms, choices)
    functions = atoms.at(separated.functions.node)
    is_tabled = _is_curve(functions) | involves(functions, curves)
    is_tabled &= choices.can_hold(separated.choice, separated.table)
    if not is_tabled.any():
        return model
    tables = choices.looked_up(separated.choice[is_tabled], separated.table[is_tabled])
    listed = separated.functions.with_nodes(functions.updated(is_tabled, tables).ids)
    products = model.graph.add(Kind.PRODUCT, listed) * model.graph.add(Kind.PRODUCT, separated.rest)
    is_changed = listed.any(is_tabled)
    target = model.mapped(Substitution(atoms[is_changed], products[is_changed]))
    return _with_tables(target.with_ranges_of(model), choices)  # the other factors may hold more


def _is_curve(nodes: Nodes) -> Array:
    is_curve = np.isin(nodes.kind, _CURVES)
    is_product = nodes.kind == Kind.PRODUCT
    powers = nodes[is_product].children()
    is_curve[is_product] = ~powers.all(is_natural(powers.weight))
    return is_curve
