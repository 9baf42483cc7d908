"""Maxima: their branches, and the increasing functions that all branches share."""

import numpy as np

from ..arrays import Array
from ..certificates.proof import Increasing
from ..graph.nodes import Kind, Nodes
from ..graph.normal import are_equal, factors, simplify
from .monotone import Peeled

LARGEST_EXPONENT = 100  # A constant beside a logarithm is taken into it up to this size.


def branches_of(nodes: Nodes, keeps_moduli: bool = True) -> tuple[Array, Nodes]:
    """Each normal expression as the largest of some branches: the expression that owns each branch, and the branches.

    An absolute value has two. That of an affine expression is a modulus, which may be kept whole.
    """
    owner = np.arange(len(nodes))
    while True:
        terms = nodes.terms().varying()
        atoms = nodes.at(terms.node)
        splits = (terms.counts == 1)[terms.row] & (terms.weight > 0) & np.isin(atoms.kind, (Kind.MAX, Kind.ABS))
        if keeps_moduli:
            splits &= ~is_modulus(atoms)
        if not splits.any():
            return owner, nodes
        children = atoms[splits].children()
        is_abs = (atoms[splits].kind == Kind.ABS)[children.row]
        source = np.append(children.row, children.row[is_abs])
        options = atoms.at(children.node)
        options = nodes.graph.concatenate([options, -options[is_abs]])
        row = terms.row[splits][source]
        opened = simplify(options * terms.weight[splits][source] + nodes.offset()[row])
        stays = ~terms.any(splits)
        owner = np.append(owner[stays], owner[row])
        nodes = nodes.graph.concatenate([nodes[stays], opened])


def is_modulus(atoms: Nodes) -> Array:
    """Which are square roots, or absolute values of affine expressions."""
    powers = factors(atoms)
    found = (powers.counts == 1) & powers.all(powers.weight == 0.5)
    is_abs = atoms.kind == Kind.ABS
    found[is_abs] = atoms[is_abs].inner().is_affine()
    return found


def peel_maximum(objective: Nodes) -> Peeled | None:
    """(inner, f) with objective = f(inner), for a normal maximum of logarithms or of moduli."""
    terms = objective.terms().varying()
    maximum = objective.at(terms.node)
    if len(maximum) != 1 or maximum.kind[0] != Kind.MAX:
        return None
    _, branches = branches_of(maximum)
    if np.any(branches.terms().varying().counts != 1):
        return None
    side = float(np.sign(terms.weight[0]))
    found = _under_logarithms(branches, side) or _under_roots(branches, side)
    if found is None:
        return None
    inner, back = found
    outer = Increasing("scale", abs(float(terms.weight[0]))), Increasing("shift", float(objective.offset()[0]))
    return simplify(inner.reduce(Kind.MAX).reshape(1) * side), (*back, *outer)


def _under_logarithms(branches: Nodes, side: float) -> Peeled | None:
    """w log a + c is u log(a^(w/u) exp(c/u)), so the worst error in decibels is that of the worst gain."""
    terms = branches.terms().varying()
    logarithms = branches.at(terms.node)
    if np.any(logarithms.kind != Kind.LOG):
        return None
    unit = float(np.abs(terms.weight).min())
    exponents = np.rint(terms.weight / unit)
    shifts = branches.offset() / unit
    if not np.all(are_equal(exponents, terms.weight / unit) & (np.abs(shifts) < LARGEST_EXPONENT)):
        return None
    back = Increasing("log", mirrored=side < 0), Increasing("scale", unit)
    return logarithms.inner() ** exponents * np.exp(shifts), back


def _under_roots(branches: Nodes, side: float) -> Peeled | None:
    """The largest of some moduli or their reciprocals is the root of the largest square, and so is the least."""
    terms = branches.terms().varying()
    atoms = branches.at(terms.node)
    if branches.offset().any() or np.ptp(np.sign(terms.weight)):
        return None
    others = atoms[~is_modulus(atoms)]
    if len(others) and not is_modulus(simplify(others**-1)).all():
        return None
    squares = atoms**2 * (terms.weight * np.abs(terms.weight))
    return squares, (Increasing("power", 0.5, mirrored=bool(side * terms.weight[0] < 0)),)
