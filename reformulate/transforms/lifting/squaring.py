"""The same problem with its quadratics brought out from under roots, logarithms and denominators."""

from dataclasses import dataclass

import numpy as np

from ...certificates.proof import Increasing
from ...forms.maxima import LARGEST_EXPONENT, branches_of, is_modulus, peel_maximum
from ...forms.monotone import Peeled, peel_objective, split_constant, without_roots
from ...forms.ratio import as_ratio, divisors
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import factors, is_whole, simplify
from ...graph.quadratic import Quadratic


@dataclass(frozen=True, eq=False)
class Squared:
    """`back` leads from the model's cost to the original's."""

    model: Model
    back: tuple[Increasing, ...]

    @classmethod
    def of(cls, model: Model) -> "Squared":
        objective, back = _peeled(model.objective, model)
        squared = _with_maxima_split(model)
        rows = _without_logarithms(squared.rows)
        applies, without = without_roots(rows, model.ranges)
        rows = _without_denominators(rows.updated(applies, without), model)
        objective = _with_misfits_expanded(objective)
        squared = squared.edited(objective=objective, rows=rows, domains=_one_sided(model.domains))
        return cls(squared.with_ranges_of(model), back)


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
    atom = objective.at(objective.terms().varying().node)
    is_rooted = atom.kind[0] == Kind.PRODUCT and not is_whole(atom.children().weight).all()
    if is_rooted or atom.kind[0] in (Kind.LOG, Kind.EXP):
        return peel_objective(objective, model.ranges)
    return peel_maximum(objective)


def _one_sided(domains: Nodes) -> Nodes:
    """A determinant's matrix must be symmetric. Of a Gram matrix that says nothing, but would leave no interior."""
    return domains[~np.isin(simplify(-domains).ids, domains.ids)]


def _with_maxima_split(model: Model) -> Model:
    """max(a, b) <= c is a <= c and b <= c. Likewise for |a| <= c."""
    limits = np.flatnonzero(~model.equal)
    owner, rows = branches_of(model.rows[limits], keeps_moduli=False)
    if len(rows) == len(limits):
        return model
    return model.keeping(model.equal).adding(rows, origin=model.origin[limits[owner]])


def _without_logarithms(rows: Nodes) -> Nodes:
    """A limit in decibels is one on the gain."""
    terms = rows.terms().varying()
    lone = terms[(terms.counts == 1)[terms.row] & (rows.at(terms.node).kind == Kind.LOG)]
    exponents = -rows.offset()[lone.row] / lone.weight
    is_moderate = np.abs(exponents) < LARGEST_EXPONENT
    lone = lone[is_moderate]
    if not len(lone.node):
        return rows
    excess = rows.at(lone.node).inner() - np.exp(exponents[is_moderate])
    return rows.updated(lone.row, simplify(excess * np.sign(lone.weight)))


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
    is_misfit = (bases.counts == 2) & bases.any(bases.node == ONE) & bases.any(is_modulus(atoms.at(bases.node)))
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
