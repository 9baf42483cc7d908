"""The same problem with its quadratics brought out from under roots and denominators."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.proof import Increasing
from ...forms.monotone import Peeled, peel_objective, split_constant, without_roots
from ...forms.ratio import as_ratio, divisors
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import factors, is_whole, simplify
from ...graph.quadratic import Quadratic, is_quadratic


@dataclass(frozen=True, eq=False)
class Squared:
    """`back` leads from the model's cost to the original's."""

    model: Model
    back: tuple[Increasing, ...]

    @classmethod
    def of(cls, model: Model) -> "Squared":
        objective, back = _peeled(model.objective, model)
        squared = _with_maxima_split(model)
        applies, without = without_roots(squared.rows, model.ranges)
        rows = _without_denominators(squared.rows.updated(applies, without), model)
        squared = squared.edited(objective=_with_misfits_expanded(objective), rows=rows)
        return cls(squared.with_ranges_of(model), back)


def ratios_of(model: Model) -> tuple[Nodes, Nodes] | None:
    """Quadratic numerators and nonnegative denominators, if the objective is the largest of their ratios."""
    terms = model.objective.terms()
    atoms = model.objective.at(terms.node)
    is_maximum = len(atoms) == 1 and atoms.kind[0] == Kind.MAX and terms.weight[0] > 0
    branches = atoms.inner() * terms.weight[0] if is_maximum else model.objective
    if divisors(branches).counts.max() != 1:
        return None
    top, bottom = as_ratio(branches)
    if not (is_quadratic(top) and is_quadratic(bottom)):
        return None
    sign = model.ranges.sign(bottom).astype(float)
    return (simplify(top * sign), simplify(bottom * sign)) if sign.all() else None


def _peeled(objective: Nodes, model: Model) -> Peeled:
    """The objective without its outermost increasing functions."""
    if len(objective.terms().varying().node) != 1:
        return objective, ()
    inner, back = split_constant(objective)
    while len(inner.terms().varying().node) == 1 and (found := _peeled_once(inner, model)):
        inner, functions = found
        back = (*functions, *back)
    inner, shift = split_constant(inner) if len(inner.terms().varying().node) == 1 else (inner, ())
    return inner, (*shift, *back)


def _peeled_once(objective: Nodes, model: Model) -> Peeled | None:
    terms = objective.terms().varying()
    atom = objective.at(terms.node)
    if atom.kind[0] == Kind.MAX:
        return _maximum_of_squares(atom, float(terms.weight[0]), float(objective.offset()[0]))
    is_rooted = atom.kind[0] == Kind.PRODUCT and not is_whole(atom.children().weight).all()
    return peel_objective(objective, model.ranges) if is_rooted or atom.kind[0] in (Kind.LOG, Kind.EXP) else None


def _maximum_of_squares(maximum: Nodes, weight: float, offset: float) -> Peeled | None:
    """The largest of some moduli is the root of the largest of their squares, and so is the least."""
    options = maximum.inner().terms()
    moduli = maximum.at(options.node)
    if np.any(options.counts != 1) or not _is_modulus(moduli).all() or np.ptp(np.sign(options.weight)):
        return None
    squares = moduli**2 * (options.weight * np.abs(options.weight))
    root = Increasing("power", 0.5, mirrored=bool(weight * options.weight[0] < 0))
    back = (root, Increasing("scale", abs(weight)), Increasing("shift", offset))
    return simplify(squares.reduce(Kind.MAX).reshape(1) * np.sign(weight)), back


def _is_modulus(atoms: Nodes) -> Array:
    """Which are square roots, or absolute values of affine expressions."""
    powers = factors(atoms)
    is_modulus = (powers.counts == 1) & powers.all(powers.weight == 0.5)
    is_abs = atoms.kind == Kind.ABS
    is_modulus[is_abs] = atoms[is_abs].inner().is_affine()
    return is_modulus


def _with_maxima_split(model: Model) -> Model:
    """max(a, b) <= c is a <= c and b <= c. Likewise for |a| <= c, where a is not affine."""
    terms = model.rows.terms().varying()
    atoms = model.rows.at(terms.node)
    is_lone = ((terms.counts == 1) & ~model.equal)[terms.row] & (terms.weight > 0)
    splits = is_lone & np.isin(atoms.kind, (Kind.MAX, Kind.ABS))
    if not splits.any():
        return model
    children = atoms[splits].children()
    is_abs = (atoms[splits].kind == Kind.ABS)[children.row]
    source = np.append(children.row, children.row[is_abs])
    options = atoms.at(children.node)
    options = model.graph.concatenate([options, -options[is_abs]])
    row = terms.row[splits][source]
    rows = simplify(options * terms.weight[splits][source] + model.rows.offset()[row])
    return model.keeping(~terms.any(splits)).adding(rows, origin=model.origin[row])


def _without_denominators(rows: Nodes, model: Model) -> Nodes:
    """A limit on a ratio of quadratics is a quadratic constraint."""
    chosen = np.flatnonzero(divisors(rows).counts == 1)
    if not len(chosen):
        return rows
    top, bottom = as_ratio(rows[chosen])
    sign = model.ranges.sign(bottom).astype(float)
    fits = (sign != 0) & Quadratic.of(top).is_complete()
    return rows.updated(chosen[fits], simplify(top[fits] * sign[fits]))


def _with_misfits_expanded(objective: Nodes) -> Nodes:
    """(√q - d)² is q - 2 d √q + d², which is convex in q. An absolute value that is subtracted is such a root."""
    terms = objective.terms()
    atoms = objective.at(terms.node)
    powers = factors(atoms)
    bases = atoms.at(powers.node).terms()
    is_misfit = (bases.counts == 2) & bases.any(bases.node == ONE) & bases.any(_is_modulus(atoms.at(bases.node)))
    chosen = (powers.counts == 1) & powers.all(is_misfit & (powers.weight == 2))
    if not chosen.any():
        return objective
    misfits = atoms[chosen].inner().terms()
    constant = misfits.offset()
    varying = misfits.varying()
    moduli = atoms.at(varying.node)
    squares = simplify(moduli**2)
    opened = squares * varying.weight**2 + squares**0.5 * (2 * varying.weight * constant) + constant**2
    return simplify(atoms.updated(chosen, opened).sums(terms))
