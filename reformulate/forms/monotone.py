"""Peels monotone functions off an objective, and roots off a constraint."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array, narrowed
from ..certificates.proof import Increasing
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes, Terms
from ..graph.normal import are_equal, factors, is_whole, simplify
from ..graph.ranges import Ranges
from .identities import is_polynomial
from .ratio import logarithms, magnitudes

# An inner expression, and the increasing functions that make the objective of it, the innermost first.
Peeled = tuple[Nodes, tuple[Increasing, ...]]


def split_constant(node: Nodes) -> Peeled:
    """An objective without its constant term, and the way back."""
    offset = float(node.offset()[0])
    back = (Increasing("shift", offset),) if offset else ()
    return simplify(node - offset), back


def peel_objective(node: Nodes, ranges: Ranges) -> Peeled | None:
    """(inner, f) with objective = f(inner) and f increasing, for the outermost such function."""
    node, shift = split_constant(node)
    terms = node.terms()
    atoms = node.at(terms.node)
    if len(atoms) > 1 and np.all(atoms.kind == Kind.LOG):  # Σ w log a = log Π aʷ
        unit = np.abs(terms.weight[terms.weight < 0].sum() or terms.weight.sum())
        product = node.graph.add(Kind.PRODUCT, terms.with_nodes(atoms.inner().ids, terms.weight / unit))
        return simplify(product), (Increasing("log"), Increasing("scale", unit), *shift)
    if len(atoms) != 1:
        return None
    weight = float(terms.weight[0])
    found = _peel_atom(atoms, float(np.sign(weight)), ranges)
    if found is None:
        return None
    inner, function = found
    return simplify(inner), (function, Increasing("scale", abs(weight)), *shift)


def _peel_atom(atom: Nodes, side: float, ranges: Ranges) -> tuple[Nodes, Increasing] | None:
    """(inner, f) with side * atom = f(inner)."""
    kind = atom.kind[0]
    if kind in (Kind.EXP, Kind.LOG):
        return side * atom.inner(), Increasing("exp" if kind == Kind.EXP else "log", mirrored=side < 0)
    if kind != Kind.PRODUCT:
        return None
    parts = atom.children()
    if len(parts.node) > 1:
        return _peel_product(atom, side, ranges)
    return _peel_power(atom.inner(), float(parts.weight[0]), side, ranges)


def _peel_product(atom: Nodes, side: float, ranges: Ranges) -> tuple[Nodes, Increasing] | None:
    """Take the power that leaves a geometric mean on the side that is to be large; or the logarithm, to undo an exp."""
    sizes = magnitudes(atom, ranges)
    if not sizes.is_known[0]:
        return None
    side *= sizes.sign[0]
    parts = sizes.parts
    if np.any(atom.inner().kind == Kind.EXP):
        logarithm = logarithms(atom.at(parts.node)).totals(parts.row, 1, side * parts.weight)
        return logarithm, Increasing("exp", mirrored=side < 0)
    degree = -side * parts.weight[side * parts.weight < 0].sum()
    if degree == 0 or are_equal(degree, 1.0):
        return None
    root = atom.graph.add(Kind.PRODUCT, parts.with_weights(parts.weight / degree))
    return side * root, Increasing("power", degree, mirrored=side < 0)


def _peel_power(base: Nodes, p: float, side: float, ranges: Ranges) -> tuple[Nodes, Increasing] | None:
    is_odd = p % 2 == 1
    if p > 0 and is_odd:
        return side * base, Increasing("odd power", p)
    sign = int(ranges.sign(base)[0]) if p % 1 == 0 else 1
    if sign == 0:
        return None
    side *= (sign if is_odd else 1) * np.sign(p)
    return side * sign * base, Increasing("power", p, mirrored=side < 0)


def peel_until(node: Nodes, model: Model, fits: Callable[[Nodes], bool]) -> Peeled | None:
    """Peel functions off an objective until what is left fits, as it stands or simplified, if it ever does."""
    back: tuple[Increasing, ...] = ()
    while not fits(node):
        node = simplify(node)
        if fits(node):
            break
        peeled = peel_objective(node, model.ranges)
        if peeled is None:
            return None
        node, functions = peeled
        back = (*functions, *back)
    return node, back


def polynomial_within(node: Nodes, model: Model) -> Peeled | None:
    """(p, f) with objective = f(p), for a polynomial p and an increasing f."""
    inner, back = under_roots(node)
    return (inner, back) if _are_polynomials(inner) else peel_until(node, model, _are_polynomials)


def _are_polynomials(nodes: Nodes) -> bool:
    return bool(is_polynomial(nodes).all())


def under_roots(node: Nodes) -> Peeled:
    """Under mere roots and powers, as in ‖X - Y‖², the polynomial stays as typed: normalising a matrix is costly."""
    terms = node.terms().varying()
    inner = node.at(terms.node)
    p = 1.0
    under_root = None
    while len(inner) == 1 and inner.kind[0] == Kind.PRODUCT:
        powers = inner.children()
        if len(powers.node) > 1 or powers.weight[0] <= 0:
            break
        inner = node.at(powers.node)
        p *= powers.weight[0]
        if not is_whole(powers.weight[0]):
            under_root = inner, p
    if under_root is None:
        return node, ()
    inner, p = under_root
    side = np.sign(terms.weight[0])
    power = Increasing("power", p, mirrored=side < 0)
    scale = Increasing("scale", abs(float(terms.weight[0])))
    return side * inner, (power, scale, Increasing("shift", node.offset()[0]))


def without_outer_root(model: Model) -> tuple[Model, tuple[Increasing, ...]]:
    """The model with a norm that is its whole objective squared."""
    is_lone = np.sum(model.objective.terms().node != ONE) == 1
    peeled = polynomial_within(model.objective, model) if is_lone else None
    if peeled is None:
        return model, ()
    objective, back = peeled
    return model.edited(objective=objective), back


def without_roots(rows: Nodes, ranges: Ranges) -> tuple[Array, Nodes]:
    """Which constraints set a root or an absolute value against a constant or another root, and the same without it.

    Each new row has the sign of the old one at every point, so this serves for equalities too.
    """
    terms = simplify(rows).terms()
    has_two_sides = terms.are_opposed_pairs()
    ids, weight = _smaller_and_larger(terms.select(has_two_sides))
    sides = rows.at(ids)
    power = _power_that_removes_roots(sides)
    is_constant = ids == ONE
    fits = (power > 1) & (is_constant | ~sides.is_affine().reshape(-1, 2)).all(axis=1)
    is_nonnegative = ranges.sign(sides[fits].reshape(-1)) > 0
    fits = narrowed(fits, is_nonnegative[::2] & is_nonnegative[1::2])
    unit = np.where(is_constant[:, 1], weight[:, 0], weight[:, 1])
    raised = (sides[fits] * (weight / unit[:, None])[fits]) ** power[fits, None]
    return narrowed(has_two_sides, fits), simplify(raised[:, 0] - raised[:, 1])


def _smaller_and_larger(pairs: Terms) -> tuple[Array, Array]:
    """The nodes of rows w a - v b, as two columns a and b; and likewise w and v."""
    smaller = pairs.weight > 0
    larger = ~smaller
    return np.c_[pairs.node[smaller], pairs.node[larger]], np.c_[pairs.weight[smaller], -pairs.weight[larger]]


def _power_that_removes_roots(sides: Nodes) -> Array:
    """For each pair of sides, the smallest exponent of a root decides. A square removes an absolute value."""
    parts = factors(sides)
    is_root = parts.spread(parts.counts == 1) & ~is_whole(parts.weight) & (parts.weight > 0)
    power = parts.most(np.where(is_root, 1 / parts.weight, 0)).reshape(-1, 2).max(axis=1, initial=0)
    has_abs = (sides.kind == Kind.ABS).any(axis=1)
    return np.where((power <= 1) & has_abs, 2, power)
