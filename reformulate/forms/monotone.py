"""Peels monotone functions off an objective, and roots off a constraint."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..certificates.proof import Increasing
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes
from ..graph.normal import are_equal, factors, is_whole, simplify
from ..graph.ranges import Ranges
from .identities import is_polynomial
from .ratio import magnitudes


def split_constant(node: Nodes) -> tuple[Nodes, tuple[Increasing, ...]]:
    """An objective without its constant term, and the way back."""
    offset = float(node.offset()[0])
    return simplify(node - offset), (Increasing("shift", offset),) if offset else ()


def peel_objective(node: Nodes, ranges: Ranges) -> tuple[Nodes, tuple[Increasing, ...]] | None:
    """(inner, f) with objective = f(inner) and f increasing, for the outermost such function."""
    node, back = split_constant(node)
    terms = node.terms()
    atoms = node.at(terms.node)
    if len(atoms) > 1 and np.all(atoms.kind == Kind.LOG):  # Σ w log a = log Π aʷ
        unit = np.abs(terms.weight[terms.weight < 0].sum() or terms.weight.sum())
        product = node.graph.add(Kind.PRODUCT, terms.with_nodes(atoms.children().node, terms.weight / unit))
        return simplify(product), (Increasing("log"), Increasing("scale", unit), *back)
    if len(atoms) != 1:
        return None
    side, scale = float(np.sign(terms.weight[0])), Increasing("scale", abs(float(terms.weight[0])))
    parts = atoms.children()
    inner, p = node.at(parts.node), float(parts.weight[0]) if len(parts.weight) else 0.0
    if atoms.kind[0] in (Kind.EXP, Kind.LOG):
        function = Increasing("exp" if atoms.kind[0] == Kind.EXP else "log", mirrored=side < 0)
        return simplify(side * inner), (function, scale, *back)
    if atoms.kind[0] != Kind.PRODUCT:
        return None
    if len(inner) > 1:  # the power that leaves a geometric mean on the side that is to be large
        sizes = magnitudes(atoms, ranges)
        side *= sizes.sign[0]
        if sizes.is_known[0] and (is_exp := inner.kind == Kind.EXP).any():  # or its logarithm, which undoes an exp
            logs = node.at(sizes.parts.node).apply(Kind.LOG).updated(is_exp, inner[is_exp].inner())
            logarithm = logs.totals(parts.row, 1, side * parts.weight)
            return simplify(logarithm), (Increasing("exp", mirrored=side < 0), scale, *back)
        degree = -side * sizes.parts.weight[side * sizes.parts.weight < 0].sum()
        if not sizes.is_known[0] or degree == 0 or are_equal(degree, 1.0):
            return None
        root = node.graph.add(Kind.PRODUCT, sizes.parts.with_nodes(sizes.parts.node, sizes.parts.weight / degree))
        return simplify(side * root), (Increasing("power", degree, mirrored=side < 0), scale, *back)
    if p > 0 and p % 2 == 1:
        return simplify(side * inner), (Increasing("odd power", p), scale, *back)
    sign = int(ranges.sign(inner)[0]) if p % 1 == 0 else 1
    if sign == 0:
        return None
    side *= (-1 if sign < 0 and p % 2 == 1 else 1) * np.sign(p)
    return simplify(side * sign * inner), (Increasing("power", p, mirrored=side < 0), scale, *back)


def peel_until(node: Nodes, model: Model, fits: Callable[[Nodes], bool]) -> tuple[Nodes, tuple[Increasing, ...]] | None:
    """Peel functions off an objective until what is left fits, if it ever does."""
    back: tuple[Increasing, ...] = ()
    while not (fits(node) or fits(node := simplify(node))):
        if (peeled := peel_objective(node, model.ranges)) is None:
            return None
        node, back = peeled[0], (*peeled[1], *back)
    return node, back


def polynomial_within(node: Nodes, model: Model) -> tuple[Nodes, tuple[Increasing, ...]] | None:
    """(p, f) with objective = f(p), for a polynomial p and an increasing f.

    Under mere roots and powers, as in ‖X - Y‖², p stays as it was typed: normalising a large matrix is costly.
    """
    if is_polynomial(node).all():
        return node, ()
    terms, p = node.terms(), 1.0
    terms, inner = terms[terms.node != ONE], node.at(terms.node[terms.node != ONE])
    while len(inner) == 1 and inner.kind[0] == Kind.PRODUCT and not is_polynomial(inner).all():
        children = inner.children()
        inner, p = node.at(children.node), p * max(children.weight[0], 0)
    if len(inner) != 1 or p <= 0 or not is_polynomial(inner).all():
        return peel_until(node, model, lambda peeled: bool(is_polynomial(peeled).all()))
    side, weight = np.sign(terms.weight[0]), abs(float(terms.weight[0]))
    back = Increasing("power", p, mirrored=side < 0), Increasing("scale", weight), Increasing("shift", node.offset()[0])
    return side * inner, back


def without_outer_root(model: Model) -> tuple[Model, tuple[Increasing, ...]]:
    """The model with a norm that is its whole objective squared."""
    is_lone = np.sum(model.objective.terms().node != ONE) == 1
    peeled = polynomial_within(model.objective, model) if is_lone else None
    return (model, ()) if peeled is None else (model.edited(objective=peeled[0]), peeled[1])


def without_roots(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """Which constraints set a root or an absolute value against a constant or another root, and the same without it.

    Each new row has the sign of the old one at every point, so this serves for equalities too.
    """
    terms = simplify(rows).terms()
    applies = (terms.counts == 2) & (terms.total(np.sign(terms.weight)) == 0)
    pairs = terms.select(applies)
    order = np.argsort(-pairs.weight.reshape(-1, 2), axis=1)  # the smaller side first
    node, weight = (
        np.take_along_axis(values.reshape(-1, 2), order, 1) for values in (pairs.node, np.abs(pairs.weight))
    )
    parts = factors(rows.at(node))
    is_root = (parts.counts == 1)[parts.row] & ~is_whole(parts.weight) & (parts.weight > 0)
    # The smallest exponent of a root on either side says which power removes it.
    power = parts.most(np.where(is_root, 1 / parts.weight, 0)).reshape(-1, 2).max(axis=1, initial=0)
    power[(power <= 1) & (rows.at(node).kind == Kind.ABS).any(axis=1)] = 2
    fits = (power > 1) & ((node == ONE) | ~rows.at(node).is_affine().reshape(-1, 2)).all(axis=1)
    fits[fits] = (ranges.sign(rows.at(node[fits].ravel())) > 0).reshape(-1, 2).all(axis=1)
    unit = np.where(node[:, 1] == ONE, weight[:, 0], weight[:, 1])[:, None]
    sides = (rows.at(node[fits]) * (weight / unit)[fits]) ** power[fits, None]
    applies[applies] = fits
    return applies, simplify(sides[:, 0] - sides[:, 1])
