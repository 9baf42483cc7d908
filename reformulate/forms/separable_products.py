"""Products whose factors each depend on one choice: as exponentials of tables, and compared by their logarithms."""

from dataclasses import dataclass

import numpy as np

from ..arrays import TINY, Array
from ..certificates.proof import Increasing
from ..certificates.rounding import rounding
from ..graph.dependence import involves
from ..graph.model import Model
from ..graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ..graph.normal import Substitution, factors, simplify
from .choices import NONE, Choices
from .monotone import peel_until


@dataclass(frozen=True, eq=False)
class Separated:
    """Each product is its `rest` times its `functions`: one for each choice, of the factors that have no other."""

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


class ProductLogarithms:
    """Takes the logarithms of a model's products, by `rule_out_zeros`, then `exponentials`, then `linearised`."""

    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self._size = 0.0  # against which the logarithm of any one product is rounded
        self._cap: tuple[Increasing, ...] = ()

    def rule_out_zeros(self, model: Model) -> None:
        """No factor is zero in a product that must stay away from zero.

        Nor is it in a product that is maximised, except at points that cost nothing. The bound is capped for those.
        """
        terms = model.rows.terms().varying()
        offsets = model.rows.offset()
        is_kept_from_zero = (terms.counts == 1) & np.where(model.equal, offsets != 0, offsets > 0)
        self._rule_out_zeros_of(model.rows.at(terms.select(is_kept_from_zero).node))

        goal = model.objective.terms().varying()
        is_maximised = len(goal.node) == 1 and goal.weight[0] < 0
        if is_maximised and self._rule_out_zeros_of(model.objective.at(goal.node)):
            self._cap = (Increasing("cap", float(model.objective.offset()[0])),)

    def _rule_out_zeros_of(self, atoms: Nodes) -> bool:
        """Whether there were any."""
        separated = Separated.of(atoms[atoms.kind == Kind.PRODUCT], self.choices)
        is_zero = (separated.table == 0) & self.choices.is_open[separated.choice]
        self.choices.rule_out(separated.choice, is_zero)
        return bool(is_zero.any())

    @np.errstate(all="ignore")
    def exponentials(self, products: Nodes) -> Substitution:
        """Puts c exp(a) for each product whose factors are exponentials, or functions of one choice and of one sign.

        Each function is divided by its largest value, so that a small change in it is not lost beside its logarithm.
        """
        separated = Separated.of(products, self.choices)
        functions = separated.functions
        is_open = self.choices.is_open[separated.choice]
        table = np.where(is_open, separated.table, 0)
        largest = table[np.arange(len(table)), np.abs(table).argmax(axis=1)]
        logarithms = np.log(table / largest[:, None])
        coefficient = np.ones(len(products))
        np.multiply.at(coefficient, functions.row, largest)

        fits = functions.all((np.isfinite(logarithms) | ~is_open).all(axis=1))
        fits &= separated.rest.all(products.at(separated.rest.node).kind == Kind.EXP)
        fits &= (np.abs(coefficient) >= TINY) & np.isfinite(coefficient)
        sizes = np.where(is_open, self.choices.sizes(products.at(functions.node)) / np.abs(table), 0)
        self._size = functions.total(np.fmax.reduce(sizes, axis=1))[fits].max(initial=self._size)

        is_used = fits[functions.row]
        tables = self.choices.looked_up(separated.choice[is_used], logarithms[is_used])
        rest = separated.rest.select(fits)
        exponents = tables.sums(functions.select(fits)) + products.at(rest.node).inner().sums(rest)
        return Substitution(products[fits], exponents.apply(Kind.EXP) * coefficient[fits])

    def linearised(self, model: Model) -> tuple[Model, tuple[Increasing, ...]]:
        """The model with logarithms taken where that leaves a row or the cost affine; and the way back for a bound."""
        model = self._with_linear_rows(model.normal)
        goal = model.objective.terms().varying()
        is_exponential = len(goal.node) == 1 and model.graph.kind[goal.node[0]] == Kind.EXP
        peeled = peel_until(model.objective, model, lambda node: bool(node.is_affine()[0])) if is_exponential else None
        if peeled is None:
            return model, self._cap
        objective, back = peeled
        return model.edited(objective=objective), (*back, *self._cap)

    def _with_linear_rows(self, model: Model) -> Model:
        """Integers can meet a limit exactly, as 2 × 3 >= 6 does. So their rows get room for rounding."""
        fits, linear = differences_of_logarithms(model.rows)
        has_integer = involves(linear, model.variables[model.integer])
        has_continuous = involves(linear, model.variables[~model.integer])
        stays_equal = model.equal[fits] & has_continuous
        is_split = model.equal[fits] & ~has_continuous
        terms = linear.terms()
        sizes = self._size + terms.most(np.abs(terms.weight))
        give = rounding(sizes) * (has_integer & ~stays_equal)
        equal = model.equal.copy()
        equal[fits] = stays_equal
        loosened = model.edited(rows=model.rows.updated(fits, linear - give), equal=equal)
        return loosened.adding((-linear - give)[is_split], origin=model.origin[fits][is_split])


def differences_of_logarithms(nodes: Nodes) -> tuple[Array, Nodes]:
    """Which expressions are a exp(p) - b exp(q) with p and q affine; and for those, an affine one of the same sign."""
    terms = nodes.terms()
    atoms = nodes.at(terms.node)
    is_exp = atoms.kind == Kind.EXP
    exponents = atoms.at(np.full(len(atoms), ZERO)).updated(is_exp, atoms[is_exp].inner())
    is_monomial = (is_exp | (terms.node == ONE)) & exponents.is_affine()
    fits = terms.are_opposed_pairs() & terms.all(is_monomial)

    pairs = terms.select(fits)
    a = pairs.weight[pairs.weight > 0]
    b = -pairs.weight[pairs.weight < 0]
    difference = exponents[fits[terms.row]].totals(pairs.row, pairs.size, np.sign(pairs.weight))
    return fits, simplify(difference + np.log(a / b))
