"""Polynomials as lists of monomials, and a model as polynomials in scaled variables."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.rounding import rounding
from ...convexity.extremes import Extremes
from ...forms.affine import solve_equalities
from ...forms.identities import is_polynomial
from ...forms.piecewise import box
from ...forms.whole import whole_range
from ...graph.expanding import expand
from ...graph.folding import Layer, fold, largest_child
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, factors, is_whole, simplify
from .relaxation import Polynomials, keys_of

MOST_TERMS = 300_000
MOST_LIFTS = 30
HIGHEST_DEGREE = 64


def as_polynomials(nodes: Nodes, variables: Nodes) -> Polynomials | None:
    if _degree(nodes) > HIGHEST_DEGREE:
        return None
    terms = expand(nodes, MOST_TERMS, np.inf).terms()
    parts = factors(nodes.at(terms.node))
    is_power_of_variable = np.isin(parts.node, variables.ids) & is_whole(parts.weight) & (parts.weight > 0)
    if not is_power_of_variable.all():
        return None
    variable_keys = keys_of(len(variables))[np.searchsorted(variables.ids, parts.node)]
    keys = np.zeros(parts.size, np.uint64)
    np.add.at(keys, parts.row, variable_keys * parts.weight.astype(np.uint64))
    degrees = terms.most(parts.total(parts.weight)).astype(int)
    return Polynomials(terms.row, keys, terms.weight, degrees)


def _degree(nodes: Nodes) -> float:
    """The highest degree as typed, before anything cancels."""
    graph = nodes.graph
    degrees = 1.0 * (graph.kind[: graph.size] == Kind.VARIABLE)
    return float(fold(nodes, degrees, {Kind.PRODUCT: _product_degrees}, otherwise=largest_child).max(initial=0))


def _product_degrees(products: Layer, inner: Array) -> Array:
    return products.children.total(inner * products.children.weight)


def with_polynomial_atoms(model: Model) -> tuple[Model, Nodes] | None:
    """The model with a new variable z for each 1 / b, sqrt(b) or |b|, tied by z b == 1, z² == b or z² == b².

    Also returns what each of its variables is in the old ones. None if other atoms stand in the way.
    """
    meaning = model.variables
    model = model.normal
    for _ in range(MOST_LIFTS):
        parts = model.parts()
        others = parts[~is_polynomial(parts)]
        if not len(others):
            return model, meaning
        children = others.children()
        innermost = others[children.all(is_polynomial(others.at(children.node)))]
        lifting = _lifted(model, innermost)
        if lifting is None:
            return None
        lifted, values = lifting
        meaning = model.graph.concatenate([meaning, Substitution(model.variables, meaning)(values)])
        model = lifted
    return None


def _lifted(model: Model, atoms: Nodes) -> tuple[Model, Nodes] | None:
    """The model with these atoms of polynomials written in new variables, and what those variables stand for."""
    graph = model.graph
    children = atoms.children()
    if not np.isin(atoms.kind, (Kind.PRODUCT, Kind.ABS)).all() or not is_whole(2 * children.weight).all():
        return None
    # Each base is lifted by the power that it needs: 1/2, -1 or -1/2; and 1 for an absolute value.
    is_abs = (atoms.kind == Kind.ABS)[children.row]
    needed = np.where(is_whole(children.weight), 1.0, 0.5) * np.sign(children.weight)
    is_lifted = is_abs | (needed != 1)
    distinct, which = np.unique(np.c_[children.node, needed][is_lifted], axis=0, return_inverse=True)
    if len(distinct) > MOST_LIFTS:
        return None
    bases = atoms.at(distinct[:, 0].astype(int))
    powers = distinct[:, 1]
    z = graph.variables(len(distinct))
    values = (bases**powers).updated(powers == 1, bases[powers == 1].apply(Kind.ABS))
    low, high = model.ranges.of(values)
    ties = _ties(z, bases, powers)

    new_factors = atoms.at(children.node).updated(is_lifted, z[which.ravel()])
    exponents = np.where(is_lifted, children.weight / needed, children.weight)
    monomials = graph.add(Kind.PRODUCT, children.with_nodes(new_factors.ids, exponents))
    lower = np.append(model.lower, low)
    upper = np.append(model.upper, high)
    model = model.extended(z)
    model = model.mapped(Substitution(atoms, monomials)).adding(simplify(ties), equal=True)
    return model.edited(lower=lower, upper=upper).normal, values


def _ties(z: Nodes, bases: Nodes, powers: Array) -> Nodes:
    """z b - 1, z² b - 1, z² - b and z² - b², for the powers -1, -1/2, 1/2 and 1 of a base b."""
    is_negative = powers < 0
    left = z ** np.where(powers == -1, 1, 2) * bases ** np.where(is_negative, 1.0, 0.0)
    right = bases ** np.where(is_negative, 0, 2 * powers)
    return left - right


@dataclass(frozen=True, eq=False)
class ScaledPolynomials:
    """A polynomial model in y, where its variables are origin + basis @ y. Each y that `is_boxed` is in [-1, 1]."""

    cost: Polynomials
    limits: Polynomials  # nonnegative
    equalities: Polynomials
    origin: Array
    basis: Array
    is_boxed: Array

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: Model, extremes: Extremes, typical: Array | None) -> "ScaledPolynomials | None":
        """`typical` is a point whose size stands in for the ranges that are not finite."""
        x = model.variables
        low, high = extremes.of(x)
        low, high = np.where(model.integer, whole_range(low, high), [low, high])
        origin, basis, is_eliminated = _without_linear_equalities(model)

        free = _free_variables(origin, basis)
        is_boxed = np.isfinite(high - low)[free]
        centre, radius = _centre_and_radius(low, high, np.zeros(len(x)) if typical is None else typical)
        origin = origin + basis @ centre[free]
        basis = basis * radius[free]
        y = model.graph.variables(len(free))

        limits, equalities = _constraints(model, is_eliminated, low, high)
        # Over a range as narrow as its own rounding, a row is all noise.
        limits = limits + rounding(np.nan_to_num(model.at(limits, origin).value_sizes, posinf=0))
        limits = model.graph.concatenate([limits, 1 - y[is_boxed] ** 2])
        in_y = Substitution(x, y.combined(basis) + origin)
        cost, nonnegative, zero = (as_polynomials(in_y(nodes), y) for nodes in (model.objective, limits, equalities))
        if cost is None or nonnegative is None or zero is None:
            return None
        return cls(cost, nonnegative.normalised(), zero.normalised(), origin, basis, is_boxed)


def _without_linear_equalities(model: Model) -> tuple[Array, Array, Array]:
    """An origin and a basis for the solutions of the linear equalities, and the rows that those account for."""
    n = len(model.variables)
    is_linear = model.equal & model.rows.is_affine()
    subspace = solve_equalities(model.rows[is_linear], model.variables)
    if subspace is None:
        return np.zeros(n), np.eye(n), np.zeros_like(is_linear)
    return subspace.origin, np.eye(n) if subspace.basis is None else subspace.basis, is_linear


def _free_variables(origin: Array, basis: Array) -> Array:
    """For each direction of the basis, the variable that is its coordinate."""
    is_coordinate = (np.count_nonzero(basis, axis=1) == 1) & (origin == 0)
    return np.argmax((basis == 1) & is_coordinate[:, None], axis=0)


def _centre_and_radius(low: Array, high: Array, typical: Array) -> tuple[Array, Array]:
    is_boxed = np.isfinite(high - low)
    centre = np.where(is_boxed, (low + high) / 2, typical)
    radius = np.where(is_boxed, (high - low) / 2 + rounding(np.abs(high)), np.maximum(np.abs(typical), 1))
    return centre, radius


def _constraints(model: Model, is_eliminated: Array, low: Array, high: Array) -> tuple[Nodes, Nodes]:
    """What must be nonnegative, and what zero. The ranges take the place of the rows on one variable."""
    x = model.variables
    _, _, is_limit = box(model)
    kept = ~is_limit & ~is_eliminated
    has_low = np.isfinite(low)
    has_high = np.isfinite(high)
    above_low = x[has_low] - low[has_low]
    below_high = high[has_high] - x[has_high]
    is_binary = model.integer & (high - low == 1)
    at_either_end = (x[is_binary] - low[is_binary]) * (x[is_binary] - high[is_binary])
    nonnegative = model.graph.concatenate([-model.rows[kept & ~model.equal], above_low, below_high])
    zero = model.graph.concatenate([model.rows[kept & model.equal], at_either_end])
    return nonnegative, zero
