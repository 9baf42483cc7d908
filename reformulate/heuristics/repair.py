"""Turns a nearly feasible point into a feasible one that costs about the same."""

from collections.abc import Iterator

import numpy as np

from ..arrays import EPS, TINY, Array, rescaled
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes
from ..programs.contract import Context
from ..programs.least_norm import LeastNorm

NEWTON_STEPS = 40


def tidy(model: Model, x: Array) -> Array:
    """The point within its variables' limits, and with its integers whole."""
    return np.clip(np.where(model.integer, np.round(x), x), model.lower, model.upper)


def repairs(model: Model, x: Array, context: Context) -> Iterator[Array]:
    """Candidates, cheapest first. Each may still be infeasible."""
    typed = model
    model = model.normal
    if typed.integer.any():  # in normal form, x <= 0.1 + M (1 - y) has lost digits of the 0.1
        floor = ~typed.integer * 1e-6 * _typical_sizes(model, x)
        yield _restore(typed, x, floor, (typed.lower, typed.upper), context, NEWTON_STEPS)
    low, high = model.ranges.of(model.variables)
    if not np.all((low <= x) & (x <= high)):
        yield (x := np.clip(x, low, np.maximum(low, high)))
    typical = _typical_sizes(model, x)
    if np.any(on_edge := ~model.integer & (x == low) & (low < high)):  # as where x / t needs t > 0
        yield np.where(on_edge, x + 1e-14 * typical, x)
    for noise in (1e-12, 1e-9):
        if np.any(is_noise := (x != 0) & (np.abs(x) < noise * typical)):
            yield np.where(is_noise, 0, x)

    def restored(model: Model, x: Array, is_free: Array, steps: int = NEWTON_STEPS) -> Array:
        return _restore(model, x, is_free * 1e-6 * typical, (low, high), context, steps)

    if not x.all():  # zeros may be counted
        yield restored(model, x, ~model.integer & (x != 0))
    is_paid = model.integer | np.isin(model.variables.ids, model.graph.below(model.objective.ids))
    # A variable that costs nothing and enters linearly, as a final state does, takes up its slack first.
    atoms = model.rows.terms().node
    is_idle = ~is_paid & ~np.isin(
        model.variables.ids, model.graph.below(atoms[model.graph.kind[atoms] > Kind.VARIABLE])
    )
    start = restored(model, x, is_idle, steps=1) if is_idle.any() else x
    yield restored(model, start, ~model.integer)
    # Keeping the objective's variables, and solving the equalities for the others, is a forward simulation.
    if is_paid.any() and not is_paid.all():
        yield restored(model, x, ~is_paid)
    # Otherwise walk along the optimal face, from a little off any centre of symmetry.
    holding = model.adding(model.objective - model.at(model.objective, x).value)
    nudge = 1e-3 * np.random.default_rng(0).normal(size=len(x)) * typical
    for is_free in (~is_paid, ~model.integer):
        if is_free.any() and context.remaining > 0:
            yield restored(holding, np.clip(x + nudge * is_free, low, high), is_free)


def zero_polishes(model: Model, x: Array, context: Context) -> Iterator[Array]:
    """For a point that nearly costs nothing: without its noise; and with every term of the objective made zero."""
    model = model.normal
    typical = _typical_sizes(model, x)
    for noise in (1e-12, 1e-7):
        yield (x := np.where(np.abs(x) < noise * typical, 0, x))
    terms = model.objective.terms()
    vanishing, nonpositive = _roots(model.objective.at(terms.node[terms.node != ONE]))
    exact = model.adding(vanishing, equal=True).adding(nonpositive)
    if len(exact.rows) > len(model.rows):
        floor = ~model.integer * (x != 0) * 1e-6 * typical
        yield _restore(exact, x, floor, model.ranges.of(model.variables), context, NEWTON_STEPS)


def _roots(atoms: Nodes) -> tuple[Nodes, Nodes]:
    """What has to be zero, and what at most zero, for powers, absolute values and maxima to vanish."""
    vanishing, nonpositive = [atoms[:0]], [atoms[:0]]
    while len(atoms):
        children = atoms.children()
        is_wrapper = (atoms.kind == Kind.ABS) | (atoms.kind == Kind.PRODUCT) & (children.counts == 1)
        is_wrapper &= children.all(children.weight > 0)
        options = atoms[atoms.kind == Kind.MAX].inner()
        nonpositive.append(options[options.kind != Kind.ABS])
        inner = atoms.graph.concatenate([atoms[is_wrapper].inner(), options[options.kind == Kind.ABS]])
        terms = inner.terms()
        is_total = terms.all((terms.weight > 0) & np.isin(inner.at(terms.node).kind, (Kind.ABS, Kind.PRODUCT)))
        vanishing.append(inner[~is_total])
        atoms = inner.at(terms.node[is_total[terms.row]])
    return atoms.graph.concatenate(vanishing), atoms.graph.concatenate(nonpositive)


def _typical_sizes(model: Model, x: Array) -> Array:
    """For each variable, about how large it would have to be to matter in the affine expressions that hold it.

    Other entries are no guide, as each may have units of its own.
    """
    parts = model.parts()
    sums = parts[parts.kind == Kind.SUM].terms()
    values = np.abs(sums.weight * model.at(parts.at(sums.node), x).value)
    sizes = sums.total(np.nan_to_num(values, posinf=0))
    is_own = (model.graph.kind[sums.node] == Kind.VARIABLE) & (sizes[sums.row] > 2 * values)
    column = np.searchsorted(model.variables.ids, sums.node[is_own])
    needed = np.zeros(len(x))
    np.maximum.at(needed, column, (sizes[sums.row] / np.abs(sums.weight))[is_own])
    return np.where(needed > 0, needed, np.where(np.abs(x) > 1e-6, np.abs(x), 1.0))


def _restore(model: Model, x: Array, floor: Array, ends: tuple[Array, Array], context: Context, steps: int) -> Array:
    """Gauss–Newton steps of least relative length onto the equalities and the violated inequalities.

    An entry's move counts against its size plus its `floor`. Those with no floor stay.
    """
    rows = model.graph.concatenate([model.rows, -model.domains[model.domains.kind > Kind.VARIABLE]])
    equal = np.append(model.equal, np.zeros(len(rows) - len(model.rows), bool))
    low, high = ends
    active = equal.copy()
    is_free = floor > 0
    history = [np.inf] * 3
    for _ in range(steps):
        values = model.at(rows, x)
        residual = np.nan_to_num(values.value, posinf=0, neginf=0)
        slopes = abs(values.jacobian)
        size = slopes @ np.abs(x * ~model.integer) + np.abs(residual) + TINY
        active |= residual > 0
        history.append(np.max(np.where(equal, np.abs(residual), residual) / size, initial=0))
        if not np.isfinite(values.value).all():  # until the domains hold, the other misses are unknown
            history[-1] = np.inf
        is_stalled = history[-1] > 0.8 * history[-4]
        if history[-1] <= EPS / 2 or is_stalled or context.remaining <= 0:
            break
        unit = (np.abs(x) + floor) * is_free
        reach = (slopes @ unit)[active]
        scale = 1 / np.where(reach > 0, reach, np.inf)
        target = (residual + EPS * size * ~equal)[active]
        step = unit * LeastNorm(rescaled(values.jacobian[active], scale, unit))(scale * target)
        moved = np.where(np.abs(x - step) > 1e-9 * np.abs(x), x - step, 0)
        if not np.isfinite(moved).all() or np.array_equal(moved, x):
            break
        is_free &= (low <= moved) & (moved <= high)
        x = np.clip(moved, low, np.maximum(low, high))
    return x
