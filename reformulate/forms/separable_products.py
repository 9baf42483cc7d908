"""Products whose factors each depend on one choice: as exponentials of tables, and compared by their logarithms."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..certificates.proof import Increasing
from ..certificates.rounding import rounding
from ..graph.dependence import involves
from ..graph.model import Model
from ..graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ..graph.normal import Substitution, factors, simplify
from .choices import NONE, Choices
from .monotone import peel_until, split_constant


@dataclass(frozen=True, eq=False)
class Separated:
    """Each product is its `rest` times its `functions`: one for each choice that some of its factors depend on alone."""

    functions: Terms
    choice: Array
    table: Array
    rest: Terms

    @classmethod
    def of(cls, products: Nodes, choices: Choices) -> "Separated":
        parts = factors(products)
        choice = choices.of(products.at(parts.node))
        is_tabled = choice != NONE
        pairs, which = np.unique(np.c_[parts.row, choice][is_tabled], axis=0, return_inverse=True)
        own = parts[is_tabled]
        grouped = Terms(len(pairs), which, own.node, own.weight)[np.argsort(which, kind="stable")]
        functions = products.graph.add(Kind.PRODUCT, grouped)
        listed = Terms(parts.size, pairs[:, 0], functions.ids, np.ones(len(pairs)))
        return cls(listed, pairs[:, 1], choices.table(functions), parts[~is_tabled])


def rule_out_zeros(model: Model, choices: Choices) -> tuple[Increasing, ...]:
    """No factor is zero in a product that must reach a positive number. Returns the way back for a bound.

    Nor is it in a product that is maximised, except at points that cost nothing. The bound is capped for those.
    """
    terms = model.rows.terms().varying()
    offsets = model.rows.offset()
    is_kept_from_zero = (terms.counts == 1) & np.where(model.equal, offsets != 0, offsets > 0)
    _rule_out_zeros_of(model.rows.at(terms.select(is_kept_from_zero).node), choices)

    goal = model.objective.terms().varying()
    is_maximised = len(goal.node) == 1 and goal.weight[0] < 0
    if is_maximised and _rule_out_zeros_of(model.objective.at(goal.node), choices):
        return (Increasing("cap", float(model.objective.offset()[0])),)
    return ()


def _rule_out_zeros_of(atoms: Nodes, choices: Choices) -> bool:
    """Whether there were any."""
    separated = Separated.of(atoms[atoms.kind == Kind.PRODUCT], choices)
    is_zero = (separated.table == 0) & choices.is_open[separated.choice]
    choices.rule_out(separated.choice, is_zero)
    return bool(is_zero.any())


def as_exponentials(products: Nodes, choices: Choices) -> tuple[Nodes, Nodes]:
    """Those products whose factors are exponentials or tables of one sign; and each as c exp(a), with a table in a.

    Each function is divided by its largest value first, so that a small change in it is not lost beside its logarithm.
    """
    separated = Separated.of(products, choices)
    functions, rest = separated.functions, separated.rest
    is_open = choices.is_open[separated.choice]
    table = np.where(is_open, separated.table, 0)
    largest = table[np.arange(len(table)), np.abs(table).argmax(axis=1)]
    logarithms = np.log(table / largest[:, None])
    coefficient = np.ones(len(products))
    np.multiply.at(coefficient, functions.row, largest)

    fits = functions.all((np.isfinite(logarithms) | ~is_open).all(axis=1))
    fits &= rest.all(products.at(rest.node).kind == Kind.EXP)
    fits &= np.isfinite(np.log(np.abs(coefficient)))
    is_used = fits[functions.row]
    tables = choices.looked_up(separated.choice[is_used], logarithms[is_used])
    rest = rest.select(fits)
    exponents = tables.sums(functions.select(fits)) + products.at(rest.node).inner().sums(rest)
    return products[fits], exponents.apply(Kind.EXP) * coefficient[fits]


def with_exponentials(model: Model, products: Nodes, choices: Choices) -> Model:
    return model.mapped(Substitution(*as_exponentials(products, choices)))


def without_exponentials(model: Model) -> tuple[Model, tuple[Increasing, ...]]:
    """The model with logarithms taken wherever that leaves a row or the cost affine; and the way back for a bound."""
    model = _with_linear_rows(model.normal)
    goal = split_constant(model.objective)[0].terms()
    is_exponential = len(goal.node) == 1 and model.graph.kind[goal.node[0]] == Kind.EXP
    peeled = peel_until(model.objective, model, lambda node: bool(node.is_affine()[0])) if is_exponential else None
    return (model, ()) if peeled is None else (model.edited(objective=peeled[0]), peeled[1])


def differences_of_logarithms(nodes: Nodes) -> tuple[Array, Nodes, Array]:
    """Which expressions are a exp(p) - b exp(q), with p and q affine, and so have the sign of an affine one; that
    one; and the size against which it is rounded, in which each factor of a monomial counts for 1.
    """
    terms = nodes.terms()
    atoms = nodes.at(terms.node)
    is_exp = atoms.kind == Kind.EXP
    exponents = atoms.at(np.full(len(atoms), ZERO)).updated(is_exp, atoms[is_exp].inner())
    is_monomial = (is_exp | (terms.node == ONE)) & exponents.is_affine()
    fits = (terms.counts == 2) & (terms.total(np.sign(terms.weight)) == 0) & terms.all(is_monomial)
    constants = np.log(np.abs(terms.weight))
    linear = simplify((exponents + constants).totals(terms.row, terms.size, np.sign(terms.weight))[fits])
    return fits, linear, linear.terms().counts + terms.total(np.abs(constants))[fits]


def _with_linear_rows(model: Model) -> Model:
    """Integers can meet a limit exactly, as 2 × 3 >= 6 does. So their rows get room for the logarithms' rounding."""
    fits, linear, sizes = differences_of_logarithms(model.rows)
    has_integer = involves(linear, model.variables[model.integer])
    has_continuous = involves(linear, model.variables[~model.integer])
    stays_equal = model.equal[fits] & has_continuous
    is_split = model.equal[fits] & ~has_continuous
    give = rounding(sizes) * (~has_continuous | has_integer & ~stays_equal)
    equal = model.equal.copy()
    equal[fits] = stays_equal
    loosened = model.edited(rows=model.rows.updated(fits, linear - give), equal=equal)
    return loosened.adding((-linear - give)[is_split], origin=model.origin[fits][is_split])
