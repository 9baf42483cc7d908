"""Quadratic forms that are only slightly indefinite."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.definite import spectral_error
from ...certificates.proof import Condition
from ...clock import check_clock
from ...convexity.signs import proof_of_positive
from ...forms.indefinite import LARGEST_ORDER, SLIGHT, indefinite_with_positive_diagonal, negative_share
from ...graph.gram import factorise
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, is_whole, simplify
from ...graph.quadratic import Quadratic
from ...graph.text import show_names
from ..contract import Cost, Refusal, Step, counted, transform

MOST_FORMS = 100
# The shift is so many times the least that would do, so that the shifted matrix is clearly definite.
SPARE = 1.01

_NONE = Refusal("no quadratic form is slightly indefinite")


@dataclass(frozen=True, eq=False)
class Shift:
    """The `squares` Σ d b² that make a form convex, and their `secant`, which is above them over the ranges of the b.

    `peak` is the most that any one of those squares can be.
    """

    squares: Nodes
    secant: Nodes
    peak: float


@transform(Cost.RELAXATION)
def secants(model: Model) -> Step | Refusal:
    """Where q + Σ d b² is convex for small d, a new variable above q + Σ d (b - low)(b - high) replaces q.

    Under a root, the new variable stands for sqrt(q), and is above a norm less a little. The optimum is a bound
    for any d >= 0, so none rests on an eigenvalue. It is exact where each b is at an end of its range.
    """
    model = model.normal
    forms = indefinite_with_positive_diagonal(model.parts(Kind.SUM))
    if not 0 < len(forms) <= MOST_FORMS:
        return _NONE
    is_root = _is_under_a_root(forms, model)
    conditions = [Condition("each square that is added has a finite range, over which its secant is above it")]
    limits = []
    for k in range(len(forms)):
        check_clock()
        form = forms[[k]]
        shift = _shift(form, model, is_root[k])
        if isinstance(shift, Refusal):
            return shift
        below = simplify(form + shift.squares - shift.secant)
        floor = proof_of_positive(model, below) if is_root[k] else None
        conditions += [floor] if floor else []
        limits.append(_below_root(form, shift, floor.at_least if floor else 0.0) if is_root[k] else below)

    size = len(model.variables)
    risk = model.graph.variables(len(forms), "risk")
    relaxed = model.extended(risk)
    relaxed = relaxed.adding(model.graph.concatenate(limits) - risk).adding(-risk[is_root])
    relaxed = relaxed.mapped(Substitution(forms, risk.updated(is_root, risk[is_root] ** 2)))
    meaning = forms.updated(is_root, forms[is_root] ** 0.5)
    return Step(
        relaxed,
        f"the small concave part of {counted(len(forms), 'quadratic form')} moved to its secants",
        "relaxation",
        conditions=tuple(conditions),
        point_back=lambda x: x[:size],
        point_forward=model.evaluator(model.graph.concatenate([model.variables, meaning])),
    )


def _is_under_a_root(forms: Nodes, model: Model) -> Array:
    """Which are quadratic as a whole and the base of a fractional power, and so are never negative."""
    powers = model.parts(Kind.PRODUCT).children()
    is_base = np.isin(forms.ids, powers.node[~is_whole(powers.weight)])
    return is_base & Quadratic.of(forms).is_complete()


def _shift(form: Nodes, model: Model, is_root: bool) -> Shift | Refusal:
    """Under a root the constant 1 is a base too, since the shifted form must be a sum of squares as a whole."""
    gram = Quadratic.of(form).centred(np.zeros(1, int), whole=is_root)
    if not is_root:
        gram = gram.curved()
    _, fails = factorise(gram.H)
    if not 0 < fails.sum() <= LARGEST_ORDER:
        return _NONE
    H = gram.H[fails][:, fails].toarray()
    if negative_share(H) > SLIGHT:
        return _NONE
    bases = gram.bases[fails]
    low, high = model.ranges.of(bases)
    is_open = ~np.isfinite(high - low)
    if is_open.any():
        return Refusal(f"a bound needs a finite range for {show_names(bases[is_open])}; add limits on it", near=True)

    # In units of its range, each base gets the same shift.
    unit = np.maximum(np.abs(low), np.abs(high))
    unit[unit == 0] = 1
    scaled = H * np.outer(unit, unit)
    peak = SPARE * abs(np.linalg.eigvalsh(scaled)[0]) + spectral_error(scaled)
    weights = peak / unit**2
    squares = (bases**2 * weights).reduce().reshape(1)
    secant = ((bases * (low + high) - low * high) * weights).reduce().reshape(1)
    by_sizes = (bases.apply(Kind.ABS) * (weights * unit)).reduce().reshape(1)
    return Shift(squares, _capped(secant, model.graph.concatenate([squares, by_sizes]), model), peak)


def _capped(secant: Nodes, others: Nodes, model: Model) -> Nodes:
    """The secant, or a constant above one of the other bounds on the squares if that is lower everywhere.

    Under a limit on a norm, as on leverage, few of the bases can be large at once.
    """
    (least,), _ = model.ranges.of(secant)
    _, caps = model.ranges.of(others)
    return model.graph.constants(caps.min(keepdims=True)) if caps.min() < least else secant


def _below_root(form: Nodes, shift: Shift, floor: float) -> Nodes:
    """A convex expression below sqrt(q), given that q >= floor >= 0.

    With s for the squares, the norm sqrt(q + s) exceeds sqrt(q) by at most s / (2 sqrt(floor)). It also does so
    by at most sqrt(s), which is below each of its tangents.
    """
    norm = (form + shift.squares) ** 0.5
    if floor > shift.peak:
        return simplify(norm - shift.secant / (2 * np.sqrt(floor)))
    return simplify(norm - (shift.secant + shift.peak) / (2 * np.sqrt(shift.peak)))
