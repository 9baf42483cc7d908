"""A problem with its Parameters left open, so that one rewrite serves for many of their values."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import add_expr, binary_operators, hstack, vstack

from ..arrays import Array
from ..certificates.constraints import sides
from ..certificates.evaluation import Evaluation
from ..certificates.statement import Statement
from ..certificates.walking import held_parameters, walk
from ..convexity.epigraph import is_convex
from ..graph.model import Model
from ..graph.nodes import Kind, Nodes
from ..graph.normal import Substitution, simplify
from ..graph.text import show_names
from ..graph.typed import as_operand
from ..reading.source import Source

# Each entry costs a variable and a product, so past this it is faster to compile the numbers themselves.
MOST_ENTRIES = 2000
DEEPEST = 6  # coefficients of expressions with coefficients

# The atoms that mean the same when a constant argument becomes a variable.
_ARITHMETIC = (
    add_expr.AddExpression,
    binary_operators.MulExpression,
    binary_operators.DivExpression,
    hstack.Hstack,
    vstack.Vstack,
    cp.maximum,
    cp.minimum,
    cp.quad_over_lin,
    cp.rel_entr,
    cp.kl_div,
)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The largest subtrees that hold a Parameter and no variable."""

    trees: tuple[cp.Expression, ...]

    @classmethod
    def of(cls, statement: Statement) -> "Coefficients | None":
        """None where a Parameter does more than arithmetic, as an exponent or a variable's bound does."""
        varies: dict[int, bool] = {}
        has_parameter: dict[int, bool] = {}
        parents = list(statement.constraints)
        for node in walk(statement.roots, varies):
            varies[id(node)] = isinstance(node, cp.Variable) or any(varies[id(arg)] for arg in node.args)
            has_parameter[id(node)] = bool(held_parameters(node)) or any(has_parameter[id(arg)] for arg in node.args)
            if varies[id(node)]:
                parents.append(node)

        trees: dict[int, cp.Expression] = {}
        for parent in parents:
            own = {id(arg): arg for arg in parent.args if has_parameter[id(arg)] and not varies[id(arg)]}
            is_arithmetic = isinstance(parent, _ARITHMETIC) or sides(parent) is not None
            if held_parameters(parent) or (own and not is_arithmetic):
                return None
            trees |= own
        is_plain = varies[id(statement.objective)] and not any(tree.is_complex() for tree in trees.values())
        is_small = 0 < sum(tree.size for tree in trees.values()) <= MOST_ENTRIES
        return cls(tuple(trees.values())) if is_plain and is_small else None

    def values(self, statement: Statement) -> Array:
        evaluation = Evaluation(statement.parameters)
        return np.concatenate([evaluation.value(tree).ravel() for tree in self.trees])


@dataclass(frozen=True, eq=False)
class OpenModel:
    """A model in which the `coefficients` are variables. It is the user's problem once they are fixed, and each
    of the variables `products` is tied to its `factor`, an expression in them, times the variable that is its `base`.
    """

    model: Model
    coefficients: Nodes
    products: Nodes
    factors: Nodes
    bases: Nodes

    @classmethod
    def of(cls, statement: Statement, coefficients: Coefficients, low: Array, high: Array) -> "OpenModel":
        """Of the coefficients it knows only the signs that `low` and `high` share. Negative ones are negated."""
        standins = [cp.Variable(tree.shape, name=as_operand(tree)) for tree in coefficients.trees]
        signs = orientation(high)
        signs_by_tree = np.split(signs, np.cumsum([standin.size for standin in standins]))
        subtrees = [cp.multiply(sign.reshape(standin.shape), standin) for sign, standin in zip(signs_by_tree, standins)]
        opened = statement.replacing(dict(zip(map(id, coefficients.trees), subtrees)))
        model = Source(replace(opened, variables=(*statement.variables, *standins))).checked_model

        low = low * signs
        high = high * signs
        count = len(signs)
        own = model.variables[-count:]
        is_positive = np.append(model.declared_positive[:-count], low > 0)
        model = model.edited(declared_positive=is_positive, statement=statement)
        nothing = own[:0]
        return cls(_knowing(model, _signs(own, low, high)), own, nothing, nothing, nothing)

    def with_products_named(self) -> "OpenModel":
        """Each product c g, with c made of coefficients, becomes a variable: c u, with u == g where g is affine.

        A convex g gets u >= g, and a concave one u <= g. Those relax the problem, at no loss where it is DPP.
        """
        named = self
        facts = self.model.ranges.facts
        for _ in range(DEEPEST):
            terms = _ScaledTerms.of(named.model, self.coefficients)
            if not len(terms.products):
                break
            named, facts = named._naming(terms, facts)
        return named

    def _naming(self, terms: "_ScaledTerms", facts: Nodes) -> tuple["OpenModel", Nodes]:
        """The model with a variable t for each c g of these terms, and the facts with the signs of those variables."""
        model = self.model
        graph = model.graph
        c = terms.factors
        g = terms.bases
        needs_variable = g.kind != Kind.VARIABLE
        u = graph.variables(int(needs_variable.sum()))
        t = graph.variables(len(g), f"{show_names(c)}_times_{show_names(g)}")
        facts = graph.concatenate([facts, _signs(t, *model.ranges.of(c * g))])
        naming = Substitution(terms.products, t * (terms.products / (c * g)))

        model = model.extended(graph.concatenate([u, t])).mapped(naming)
        curvature = terms.curvature[needs_variable]
        ties = (g[needs_variable] - u) * np.where(curvature < 0, -1.0, 1.0)
        model = model.adding(ties, equal=curvature == 0)
        named = OpenModel(
            _knowing(model, facts),
            self.coefficients,
            products=graph.concatenate([self.products, t]),
            factors=graph.concatenate([self.factors, c]),
            bases=graph.concatenate([self.bases, g.updated(needs_variable, u)]),
        )
        return named, facts


@dataclass(frozen=True, eq=False)
class _ScaledTerms:
    """Products that hold a factor made of coefficients. The base is the rest of each, or else the rest's numerator."""

    products: Nodes
    factors: Nodes
    bases: Nodes
    curvature: Array  # of each base: 0 if it is affine, 1 if convex and -1 if concave

    @classmethod
    def of(cls, model: Model, coefficients: Nodes) -> "_ScaledTerms":
        graph = model.graph
        nodes = Nodes(graph, graph.below(model.expressions.ids))
        products = nodes[nodes.kind == Kind.PRODUCT]
        parts = products.children()
        is_coefficient = np.isin(parts.node, coefficients.ids)
        is_rest = ~is_coefficient
        is_numerator = is_rest & (parts.weight > 0)
        is_mixed = parts.any(is_coefficient) & parts.any(is_rest)

        bases = products
        curvature = np.full(len(products), np.nan)
        for is_in_base in (is_rest, is_numerator):
            is_pending = is_mixed & np.isnan(curvature) & parts.any(is_in_base)
            candidates = simplify(graph.add(Kind.PRODUCT, parts[is_in_base].select(is_pending)))
            bases = bases.updated(is_pending, candidates)
            curvature[is_pending] = _curvature(candidates, model)
        fits = ~np.isnan(curvature)
        factors = graph.add(Kind.PRODUCT, parts[is_coefficient].select(fits))
        return cls(products[fits], factors, bases[fits], curvature[fits])


def _curvature(nodes: Nodes, model: Model) -> Array:
    """NaN for those that are neither convex nor concave."""
    shapes = [nodes.is_affine(), is_convex(nodes, model.ranges), is_convex(-nodes, model.ranges)]
    return np.select(shapes, [0, 1, -1], np.nan)


def orientation(high: Array) -> Array:
    """A geometric program needs positive variables, also where the user's tree is the -p of x - p."""
    return np.where(high < 0, -1.0, 1.0)


def _signs(variables: Nodes, low: Array, high: Array) -> Nodes:
    return variables.graph.concatenate([-variables[low >= 0], variables[high <= 0]])


def _knowing(model: Model, facts: Nodes) -> Model:
    """Facts are kept out of the constraints, where they would take a share of the multipliers."""
    model = model.normal
    return model.with_ranges_of(model.adding(facts))
