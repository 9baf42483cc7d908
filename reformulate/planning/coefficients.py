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
    *(add_expr.AddExpression, binary_operators.MulExpression, binary_operators.DivExpression),
    *(hstack.Hstack, vstack.Vstack, cp.maximum, cp.minimum, cp.quad_over_lin, cp.rel_entr, cp.kl_div),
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
            parents += [node] * varies[id(node)]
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
        signs = np.split(orientation(high), np.cumsum([standin.size for standin in standins]))
        subtrees = [cp.multiply(sign.reshape(standin.shape), standin) for sign, standin in zip(signs, standins)]
        opened = statement.replacing(dict(zip(map(id, coefficients.trees), subtrees)))
        model = Source(replace(opened, variables=(*statement.variables, *standins))).checked_model
        low, high = np.array([low, high]) * orientation(high)
        own, positive = model.variables[-len(low) :], np.append(model.declared_positive[: -len(low)], low > 0)
        model = model.edited(declared_positive=positive, statement=statement)
        return cls(_knowing(model, _signs(own, low, high)), own, own[:0], own[:0], own[:0])

    def with_products_named(self) -> "OpenModel":
        """Each product c g, with c made of coefficients, becomes a variable: c u, with u == g where g is affine.

        A convex g gets u >= g, and a concave one u <= g. Those relax the problem, at no loss where it is DPP.
        """
        named, graph = self, self.model.graph
        facts = self.model.ranges.facts
        for _ in range(DEEPEST):
            model = named.model
            whole, c, g, side = _scaled_terms(model, self.coefficients)
            if not len(whole):
                break
            is_new = g.kind != Kind.VARIABLE
            u = graph.variables(int(is_new.sum()))
            t = graph.variables(len(g), f"{show_names(c)}_times_{show_names(g)}")
            signs, substitution = _signs(t, *model.ranges.of(c * g)), Substitution(whole, t * (whole / (c * g)))
            model = model.with_variables(np.ones(len(model.variables), bool), graph.concatenate([u, t]))
            model = model.mapped(substitution).adding((g[is_new] - u) * np.sign(side[is_new] + 0.5), side[is_new] == 0)
            facts = graph.concatenate([facts, signs])
            ties = zip((named.products, named.factors, named.bases), (t, c, g.updated(is_new, u)))
            named = OpenModel(_knowing(model, facts), self.coefficients, *map(graph.concatenate, ties))
        return named


def orientation(high: Array) -> Array:
    """A geometric program needs positive variables, also where the user's tree is the -p of x - p."""
    return np.where(high < 0, -1.0, 1.0)


def _signs(variables: Nodes, low: Array, high: Array) -> Nodes:
    return variables.graph.concatenate([-variables[low >= 0], variables[high <= 0]])


def _knowing(model: Model, facts: Nodes) -> Model:
    """Facts are kept out of the constraints, where they would take a share of the multipliers."""
    model = model.normal
    return model.with_ranges_of(model.adding(facts))


def _scaled_terms(model: Model, coefficients: Nodes) -> tuple[Nodes, Nodes, Nodes, Array]:
    """Products with factors c and g, where g is the rest or else its numerator; and 1, 0 or -1 for g's curvature."""
    graph = model.graph
    products = model.variables.at(graph.below(model.expressions.ids))
    products = products[products.kind == Kind.PRODUCT]
    parts = products.children()
    is_coefficient = np.isin(parts.node, coefficients.ids)
    g, side = products, np.full(len(products), np.nan)
    is_mixed = parts.any(is_coefficient) & parts.any(~is_coefficient)
    for kept in (~is_coefficient, ~is_coefficient & (parts.weight > 0)):
        is_open = is_mixed & np.isnan(side) & parts.any(kept)
        rest = simplify(graph.add(Kind.PRODUCT, parts[kept].select(is_open)))
        shapes = [rest.is_affine(), is_convex(rest, model.ranges), is_convex(-rest, model.ranges)]
        g, side[is_open] = g.updated(is_open, rest), np.select(shapes, [0, 1, -1], np.nan)
    fits = ~np.isnan(side)
    return products[fits], graph.add(Kind.PRODUCT, parts[is_coefficient].select(fits)), g[fits], side[fits]
