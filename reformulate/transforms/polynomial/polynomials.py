"""Polynomials as lists of monomials, and a model as polynomials in scaled variables."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.rounding import rounding
from ...convexity.extremes import Extremes
from ...forms.affine import AffineSubspace, solve_equalities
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
    if not (np.isin(parts.node, variables.ids) & is_whole(parts.weight) & (parts.weight > 0)).all():
        return None
    keys = np.zeros(parts.size, np.uint64)
    np.add.at(
        keys,
        parts.row,
        keys_of(len(variables))[np.searchsorted(variables.ids, parts.node)] * parts.weight.astype(np.uint64),
    )
    return Polynomials(terms.row, keys, terms.weight, terms.most(parts.total(parts.weight)).astype(int))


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
    model, meaning = model.normal, model.variables
    for _ in range(MOST_LIFTS):
        parts = model.parts()
        if is_polynomial(parts).all():
            return model, meaning
        parts = parts[~is_polynomial(parts)]
        children = parts.children()
        atoms = parts[children.all(is_polynomial(parts.at(children.node)))]
        children = atoms.children()
        if not np.isin(atoms.kind, (Kind.PRODUCT, Kind.ABS)).all() or not is_whole(2 * children.weight).all():
            return None
        # Each base is lifted by the power that it needs: 1/2, -1 or -1/2; and 1 for an absolute value.
        is_abs = (atoms.kind == Kind.ABS)[children.row]
        power = np.where(is_whole(children.weight), 1.0, 0.5) * np.sign(children.weight)
        lifts = is_abs | (power != 1)
        pairs, which = np.unique(np.c_[children.node, power][lifts], axis=0, return_inverse=True)
        if len(pairs) > MOST_LIFTS:
            return None
        base, p, z = atoms.at(pairs[:, 0].astype(int)), pairs[:, 1], model.graph.variables(len(pairs))
        value = (base**p).updated(p == 1, base[p == 1].apply(Kind.ABS))
        low, high = model.ranges.of(value)
        ties = z ** np.where(p == -1, 1, 2) * base ** (1.0 * (p < 0)) - base ** np.where(p < 0, 0, 2 * p)
        factor = atoms.at(children.node).updated(lifts, z[which.ravel()])
        new = model.graph.add(
            Kind.PRODUCT, children.with_nodes(factor.ids, np.where(lifts, children.weight / power, children.weight))
        )
        meaning = model.graph.concatenate([meaning, Substitution(model.variables, meaning)(value)])
        model = (
            model.with_variables(np.ones(len(model.variables), bool), z)
            .mapped(Substitution(atoms, new))
            .adding(simplify(ties), True)
        )
        model = model.edited(
            lower=np.append(model.lower[: -len(z)], low), upper=np.append(model.upper[: -len(z)], high)
        ).normal
    return None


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
        graph, x = model.graph, model.variables
        low, high = extremes.of(x)
        low, high = np.where(model.integer, whole_range(low, high), [low, high])
        is_linear = model.equal & model.rows.is_affine()
        solved = solve_equalities(model.rows[is_linear], x)
        flat = solved or AffineSubspace(x, np.zeros(len(x)))
        origin, basis = flat.origin, np.eye(len(x)) if flat.basis is None else flat.basis
        kept = ~box(model)[2] & ~(is_linear & (solved is not None))
        # Each free direction is one of the variables.
        own = np.argmax((basis == 1) & (np.count_nonzero(basis, axis=1) == 1)[:, None] & (origin == 0)[:, None], axis=0)
        is_boxed, size = np.isfinite(high - low), np.abs(np.ones(len(x)) if typical is None else typical)
        centre = np.where(is_boxed, (low + high) / 2, 0 if typical is None else typical)[own]
        radius = np.where(is_boxed, (high - low) / 2 + rounding(np.abs(high)), np.maximum(size, 1))[own]
        origin, basis, y = origin + basis @ centre, basis * radius, graph.variables(len(own))
        is_binary, units = model.integer & (high - low == 1), y[is_boxed[own]]
        ends = [x[np.isfinite(end)] * side - side * end[np.isfinite(end)] for side, end in ((1, low), (-1, high))]
        limits = [-model.rows[kept & ~model.equal], *ends, 1 - units**2]
        equalities = [
            model.rows[kept & model.equal],
            (x[is_binary] - low[is_binary]) * (x[is_binary] - high[is_binary]),
        ]
        substitution = Substitution(x, y.combined(basis) + origin)
        found = [
            as_polynomials(substitution(graph.concatenate(nodes)), y)
            for nodes in ([model.objective], limits, equalities)
        ]
        cost, inequalities, zeros = found
        if cost is None or inequalities is None or zeros is None:
            return None
        return cls(cost, inequalities.normalised(), zeros.normalised(), origin, basis, is_boxed[own])
