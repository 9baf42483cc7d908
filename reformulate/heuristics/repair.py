"""Turns a nearly feasible point into a feasible one that costs about the same."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from ..arrays import EPS, Array, Sparse, largest
from ..forms.graph import Kind
from ..forms.model import Model
from ..programs.base import Context

NEWTON_STEPS = 40


def tidy(model: Model, x: Array) -> Array:
    """The point within its variables' limits, and with its integers whole."""
    return np.clip(np.where(model.integer, np.round(x), x), model.lower, model.upper)


def repairs(model: Model, x: Array, context: Context) -> Iterator[Array]:
    """Candidates, cheapest first. Each may still be infeasible."""
    model = model.normal
    low, high = model.ranges.of(model.variables)
    if not np.all((low <= x) & (x <= high)):
        yield (x := np.clip(x, low, np.maximum(low, high)))
    if np.any(on_edge := ~model.integer & (x == low) & (low < high)):  # as where x / t needs t > 0
        yield np.where(on_edge, x + 1e-14 * (np.abs(x) + largest(x)), x)
    for noise in (1e-12, 1e-9):
        if np.any(is_noise := (x != 0) & (np.abs(x) < noise * max(largest(x), 1))):
            yield np.where(is_noise, 0, x)
    is_paid = model.integer | np.isin(model.variables.ids, model.graph.below(model.objective.ids))
    # A variable that costs nothing and enters linearly, as a final state does, takes up its slack first.
    atoms = model.rows.terms().node
    is_idle = ~is_paid & ~np.isin(
        model.variables.ids, model.graph.below(atoms[model.graph.kind[atoms] > Kind.VARIABLE])
    )
    start = _restore(model, x, is_idle, low, high, context, steps=1) if is_idle.any() else x
    yield _restore(model, start, ~model.integer, low, high, context)
    # Keeping the objective's variables, and solving the equalities for the others, is a forward simulation.
    if is_paid.any() and not is_paid.all():
        yield _restore(model, x, ~is_paid, low, high, context)
    # Otherwise walk along the optimal face, from a little off any centre of symmetry.
    holding = model.adding(model.objective - model.at(model.objective, x).value)
    nudge = 1e-3 * np.random.default_rng(0).normal(size=len(x)) * (np.abs(x) + (largest(x) if largest(x) > 1e-6 else 1))
    for is_free in (~is_paid, ~model.integer):
        if is_free.any() and context.remaining > 0:
            yield _restore(holding, np.clip(x + nudge * is_free, low, high), is_free, low, high, context)


def _restore(
    model: Model, x: Array, is_free: Array, low: Array, high: Array, context: Context, steps: int = NEWTON_STEPS
) -> Array:
    """Gauss–Newton steps of least relative length onto the equalities and the violated inequalities."""
    rows = model.graph.concatenate([model.rows, -model.domains[model.domains.kind > Kind.VARIABLE]])
    equal = np.append(model.equal, np.zeros(len(rows) - len(model.rows), bool))
    active, is_free, history = equal.copy(), is_free.copy(), [np.inf] * 3
    for _ in range(steps):
        values = model.at(rows, x)
        residual, unit = np.nan_to_num(values.value, posinf=0, neginf=0), np.abs(x) + 1e-6 * (largest(x) or 1)
        size = abs(values.jacobian) @ unit + np.finfo(float).tiny
        active |= residual > 0
        history.append(np.max(np.where(equal, np.abs(residual), residual) / size, initial=0))
        if not np.isfinite(values.value).all():  # until the domains hold, the other misses are unknown
            history[-1] = np.inf
        if history[-1] <= EPS / 2 or history[-1] > 0.8 * history[-4] or context.remaining <= 0:
            break
        J = sp.diags_array(1 / size[active]) @ values.jacobian[active] @ sp.diags_array(unit * is_free)
        target = (residual / size + EPS * ~equal)[active]
        moved = x - unit * _least_norm(J, target)
        if not np.isfinite(moved).all() or np.array_equal(moved, x):
            break
        is_free &= (low <= moved) & (moved <= high)
        x = np.clip(moved, low, np.maximum(low, high))
    return x


def _least_norm(J: Sparse, target: Array) -> Array:
    m, n = J.shape
    system = sp.block_array([[sp.eye_array(n), J.T], [J, -1e-15 * sp.eye_array(m)]], format="csc")
    try:
        return splu(system).solve(np.append(np.zeros(n), target))[:n]
    except RuntimeError:  # exactly singular
        return np.zeros(n)
