"""Magnitudes and angles as the real and imaginary parts of phasors, in which power flow is quadratic."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...arrays import Array
from ...certificates.proof import Condition
from ...certificates.rounding import cancelled
from ...graph.dependence import incidence, involves
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ...graph.normal import Substitution, are_equal, factors
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.following import following
from ...writing.writer import Writer
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, elementwise, term


@transform(Cost.SEARCH, needs=[continuous, elementwise, term(Kind.MAP)])
def polar(model: Model) -> Step | Refusal:
    """The phasor m exp(i t) takes the place of an angle t and of the magnitude m >= 0, or 1, that goes with it.

    Then m₁ m₂ cos(t₁ - t₂) is quadratic. An angle that is fixed stays so, but other limits on angles are left out.
    """
    original = model.normal
    waves = _waves(original)
    angles = _Angles.of(waves, original)
    if angles is None:
        return Refusal("it takes sines and cosines of one variable, or of the sum or the difference of two")
    model = _multiplied_out(original, waves)
    m = _magnitudes(model, waves, angles.t)
    has_magnitude = m.ids != ONE

    graph = model.graph
    z = graph.variable_array("phasor", np.ones((len(m), 2), bool), is_mirrored=False)
    squares = (z**2).reduce()
    divisors = graph.add(Kind.PRODUCT, Terms.of_matrix(incidence(waves, angles.t), m.ids))
    model = model.mapped(Substitution(waves, angles.waves_in(waves, z) / divisors))
    model = model.with_variables(~np.isin(model.variables.ids, np.append(angles.t.ids, m.ids)), z)
    is_limit = involves(model.rows, angles.t) & ~involves(model.rows, model.variables)
    model = model.keeping(~is_limit)
    if involves(model.every_expression, angles.t).any():
        return Refusal("an angle also occurs outside sines and cosines")

    without_magnitudes = Substitution(m[has_magnitude], squares[has_magnitude] ** 0.5)
    model = model.mapped(without_magnitudes)
    model = model.adding(squares[~has_magnitude] - 1.0, equal=True)
    model = model.adding(z[angles.is_fixed, 1], equal=True).adding(-z[angles.is_fixed, 0])  # their phases are zero
    meaning = without_magnitudes(original.variables)  # in which the angles still stand for themselves

    def point_back(x: Array) -> Array:
        is_angle = np.isin(meaning.ids, angles.t.ids)
        point = np.empty(len(meaning))
        point[~is_angle] = model.at(meaning[~is_angle], x).value
        real, imaginary = (model.at(z[:, part], x).value for part in (0, 1))
        point[is_angle] = angles.centre + phase(real, imaginary) / angles.unit
        return point

    def write(draft: Draft) -> Draft:
        draft.require_numbers()
        t = draft.scope.declare(cp.Variable(len(m)), angles.t)
        draft = following(draft, model, model.evaluator(meaning))
        parts = (Writer(draft.scope).expression(z[:, part]) for part in (0, 1))
        return draft.with_meanings({t: angles.centre + Computed(phase, t.shape, *parts) / angles.unit})

    return Step(
        model,
        f"the real and imaginary parts of {counted(len(m), 'phasor')} take the place of magnitudes and angles",
        "relaxation",
        (Condition("the angles occur only under sines and cosines, and in limits of their own"),),
        point_back,
        then=("lift",),
        write=write,
    )


@standalone
def phase(real: Array, imaginary: Array) -> Array:
    return np.atleast_1d(np.arctan2(imaginary, real))


@dataclass(frozen=True, eq=False)
class _Angles:
    """The phase of each is unit * (t - centre), and comes back within half a turn of zero.

    Of the turns within the limits, that is the one nearest t = 0, where the waves lose the fewest digits.
    """

    t: Nodes
    unit: Array
    centre: Array
    is_fixed: Array

    @classmethod
    def of(cls, waves: Nodes, model: Model) -> "_Angles | None":
        arguments = waves.inner()
        terms = arguments.terms().varying()
        if not len(waves) or not arguments.is_affine().all() or terms.counts.max() > 2:
            return None
        ids, first, which = np.unique(terms.node, return_index=True, return_inverse=True)
        unit = np.abs(terms.weight[first])
        if np.any(np.abs(terms.weight) != unit[which]):
            return None
        t = waves.at(ids)
        low, high = np.nan_to_num(model.ranges.of(t))
        reach = np.minimum(np.pi / unit, high / 2 - low / 2)
        centre = np.clip(0.0, low + reach, high - reach)
        return cls(t, unit, centre, are_equal(low, high))

    def waves_in(self, waves: Nodes, z: Nodes) -> Nodes:
        """Each wave times its magnitudes, by the addition theorems. The rows of z are the phasors."""
        slopes, offset = waves.inner().affine(self.t)
        # Each wave is the real part of a number times its one or two phasors, or their conjugates.
        number = self._at_centre(slopes, offset) * np.where(_are(waves, cp.nlp.sin), -1j, 1)
        real = waves.graph.constants(number.real)
        imaginary = waves.graph.constants(number.imag)
        counts = np.diff(slopes.indptr)
        for place in range(counts.max()):
            has = counts > place
            entry = slopes.indptr[:-1][has] + place
            cosine = z[slopes.indices[entry], 0]
            sine = z[slopes.indices[entry], 1] * np.sign(slopes.data[entry])
            a, b = real[has], imaginary[has]
            real = real.updated(has, a * cosine - b * sine)
            imaginary = imaginary.updated(has, a * sine + b * cosine)
        return expand(real)

    def _at_centre(self, slopes: sp.csr_array, offset: Array) -> Array:
        """exp(i (offset + slopes @ centre)), as a product, since in the sum a far centre would swallow the offset."""
        entries = slopes.tocoo()
        number = np.exp(1j * offset)
        np.multiply.at(number, entries.row, np.exp(1j * entries.data * self.centre[entries.col]))
        size = np.minimum(np.abs(offset) + abs(slopes) @ np.abs(self.centre), 2 * np.pi)
        return cancelled(number.real, size) + 1j * cancelled(number.imag, size)  # so that cos(pi / 2) is 0


def _are(maps: Nodes, atom: Any) -> Array:
    is_such = np.array([isinstance(function, atom) for function in maps.graph.functions])
    return is_such[maps.children().weight.astype(int)]


def _waves(model: Model) -> Nodes:
    maps = model.parts(Kind.MAP)
    return maps[_are(maps, cp.nlp.sin | cp.nlp.cos)]


def _multiplied_out(model: Model, waves: Nodes) -> Model:
    """So that each wave stands beside its magnitudes. Squares, as of a line's flow, stay as they are."""
    products = model.parts(Kind.PRODUCT)
    powers = products.children()
    chosen = products[involves(products, waves) & powers.all(powers.weight == 1)]
    return model.mapped(Substitution(chosen, expand(chosen)))


def _magnitudes(model: Model, waves: Nodes, t: Nodes) -> Nodes:
    """For each angle, a nonnegative variable of its own that multiplies its waves wherever they stand; or else 1."""
    terms = _wave_terms(model, waves)
    powers = factors(terms)
    is_wave = np.isin(powers.node, waves.ids)
    has_one_wave = (powers.total(is_wave) == 1) & powers.all(~is_wave | (powers.weight == 1))
    options = model.variables[model.ranges.sign(model.variables) > 0].without(t)
    is_option = np.isin(powers.node, options.ids) & (powers.weight == 1) & powers.spread(has_one_wave)

    # How many terms each angle is in, and in how many of those each option stands beside it.
    uses = incidence(terms, t)
    counts = uses.sum(axis=0)
    shared = sp.coo_array(uses.T @ powers[is_option].matrix(options.ids))
    is_throughout = shared.data == counts[shared.row]
    angle, option = shared.row[is_throughout], options.ids[shared.col[is_throughout]]

    m = np.full(len(t), ONE)
    for k in np.argsort(-counts[angle], kind="stable"):  # a bus with one line could take its neighbour's magnitude
        if m[angle[k]] == ONE and option[k] not in m:
            m[angle[k]] = option[k]
    return t.at(m)


def _wave_terms(model: Model, waves: Nodes) -> Nodes:
    """The products that have a wave as a factor, and the waves that also stand outside one."""
    roots = model.every_expression
    parts = roots.at(model.graph.below(roots.ids))
    is_product = parts.kind == Kind.PRODUCT
    terms = model.graph.concatenate([roots, parts[is_product], parts[~is_product].inner()]).distinct()
    powers = factors(terms)
    return terms[powers.any(np.isin(powers.node, waves.ids))]
