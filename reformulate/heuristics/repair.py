"""Turns a nearly feasible point into a feasible one that costs about the same."""

from collections.abc import Iterator

import numpy as np

from ..arrays import EPS, TINY, Array, largest, rescaled
from ..errors import TooLarge
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes
from ..programs.contract import Context
from ..programs.least_norm import LeastNorm

NEWTON_STEPS = 40
LEAST_SIZE = 1e-6  # share of its typical size that an entry counts as having, so that a zero can move
# Beside its terms, an eigenvalue is tight below the first of these, and is then held at the second or above.
TIGHT = 1e-6
INSIDE = 1e-13
MOST_HELD = 1000  # entries in the eigenvectors of one matrix


def tidy(model: Model, x: Array) -> Array:
    """The point within its variables' limits, and with its integers whole."""
    return np.clip(np.where(model.integer, np.round(x), x), model.lower, model.upper)


def repairs(model: Model, x: Array, context: Context) -> Iterator[Array]:
    """Candidates, cheapest first. Each may still be infeasible."""
    normal = _with_edges_held(model.normal, x)
    if model.integer.any():  # in normal form, x <= 0.1 + M (1 - y) has lost digits of the 0.1
        floor = ~model.integer * LEAST_SIZE * _typical_sizes(normal, x)
        yield _restore(model, x, floor, (model.lower, model.upper), context)
    low, high = normal.ranges.of(normal.variables)
    if not np.all((low <= x) & (x <= high)):
        x = np.clip(x, low, np.maximum(low, high))
        yield x
    typical = _typical_sizes(normal, x)
    is_on_edge = ~normal.integer & (x == low) & (low < high)
    if is_on_edge.any():  # as where x / t needs t > 0
        yield np.where(is_on_edge, x + 1e-14 * typical, x)
    for noise in (1e-12, 1e-9):
        is_noise = (x != 0) & (np.abs(x) < noise * typical)
        if is_noise.any():
            yield np.where(is_noise, 0, x)
    yield from _restorations(normal, x, typical, (low, high), context)


def _with_edges_held(model: Model, x: Array) -> Model:
    """With equations that keep each semidefinite matrix just inside its cone, along the directions that have no room.

    The steps of a repair see only rows, and would otherwise push the matrix out.
    """
    edges = []
    for cone in model.memberships:
        if cone.matrix is None:
            continue
        shape = cone.matrix.ids.shape
        values = model.at(cone.arguments, x)
        matrix = values.value.reshape(shape)
        unit = np.sqrt(values.value_sizes.reshape(shape).diagonal())
        if not (np.isfinite(matrix).all() and np.all(unit > 0) and np.isfinite(unit).all()):
            continue
        rooms, axes = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(unit, unit))
        is_tight = rooms < TIGHT
        if is_tight.any() and rooms[0] > -TIGHT and is_tight.sum() * len(unit) <= MOST_HELD:
            axes = axes[:, is_tight].T / unit
            i, j = np.triu_indices(len(axes))
            pairs = axes[i, :, None] * axes[j, None, :]
            weights = (pairs + pairs.mT).reshape(len(i), -1) / 2
            edges.append(cone.arguments.combined(weights) - np.where(i == j, np.maximum(rooms[i], INSIDE), 0))
    return model.adding(model.graph.concatenate(edges), equal=True).with_ranges_of(model) if edges else model


def restored(model: Model, x: Array, context: Context) -> Array:
    """The point moved onto the constraints of a continuous model in normal form.

    A weight that is only noise, such as cos(π / 2), suggests a huge typical size. So none may exceed the point's own.
    """
    floor = np.minimum(LEAST_SIZE * _typical_sizes(model, x), largest(x))
    return _restore(model, x, floor, (model.lower, model.upper), context)


def _restorations(
    model: Model, x: Array, typical: Array, ends: tuple[Array, Array], context: Context
) -> Iterator[Array]:
    """Steps onto the constraints, with one set of variables after another free to move."""
    floor = LEAST_SIZE * typical
    is_continuous = ~model.integer
    if not x.all():  # zeros may be counted
        yield _restore(model, x, floor * (is_continuous & (x != 0)), ends, context)

    # A variable that costs nothing and enters linearly, as a final state does, takes up its slack first.
    is_costless = is_continuous & ~_appear_in(model, model.objective.ids)
    atoms = model.rows.terms().node
    is_idle = is_costless & ~_appear_in(model, atoms[model.graph.kind[atoms] > Kind.VARIABLE])
    start = _restore(model, x, floor * is_idle, ends, context, steps=1) if is_idle.any() else x
    yield _restore(model, start, floor * is_continuous, ends, context)

    # Keeping the objective's variables, and solving the equalities for the others, is a forward simulation.
    if is_costless.any() and not is_costless.all():
        yield _restore(model, x, floor * is_costless, ends, context)

    # Otherwise walk along the optimal face, from a little off any centre of symmetry.
    at_no_more_cost = model.adding(model.objective - model.at(model.objective, x).value)
    nudge = 1e-3 * np.random.default_rng(0).normal(size=len(x)) * typical
    for is_free in (is_costless, is_continuous):
        if is_free.any() and context.remaining > 0:
            start = np.clip(x + nudge * is_free, *ends)
            yield _restore(at_no_more_cost, start, floor * is_free, ends, context)


def _appear_in(model: Model, ids: Array) -> Array:
    """Which variables lie under these nodes."""
    return np.isin(model.variables.ids, model.graph.below(ids))


def zero_polishes(model: Model, x: Array, context: Context) -> Iterator[Array]:
    """For a point that nearly costs nothing: without its noise; and with every term of the objective made zero."""
    model = model.normal
    typical = _typical_sizes(model, x)
    for noise in (1e-12, 1e-7):
        x = np.where(np.abs(x) < noise * typical, 0, x)
        yield x
    terms = model.objective.terms()
    vanishing, nonpositive = _conditions_for_zero(model.objective.at(terms.node[terms.node != ONE]))
    exact = model.adding(vanishing, equal=True).adding(nonpositive)
    if len(exact.rows) > len(model.rows):
        is_free = ~model.integer & (x != 0)
        yield _restore(exact, x, is_free * LEAST_SIZE * typical, model.ranges.of(model.variables), context)


def _conditions_for_zero(atoms: Nodes) -> tuple[Nodes, Nodes]:
    """What has to be zero, and what at most zero, for powers, absolute values and maxima to vanish."""
    graph = atoms.graph
    vanishing = [atoms[:0]]
    nonpositive = [atoms[:0]]
    while len(atoms):
        children = atoms.children()
        is_power = (atoms.kind == Kind.PRODUCT) & (children.counts == 1)
        vanishes_with_child = ((atoms.kind == Kind.ABS) | is_power) & children.all(children.weight > 0)
        options = atoms[atoms.kind == Kind.MAX].inner()
        nonpositive.append(options[options.kind != Kind.ABS])
        inner = graph.concatenate([atoms[vanishes_with_child].inner(), options[options.kind == Kind.ABS]])
        # A sum of more such atoms, as under the root of a norm, is taken term by term.
        terms = inner.terms()
        is_total = terms.all((terms.weight > 0) & np.isin(inner.at(terms.node).kind, (Kind.ABS, Kind.PRODUCT)))
        vanishing.append(inner[~is_total])
        atoms = inner.at(terms.node[is_total[terms.row]])
    return graph.concatenate(vanishing), graph.concatenate(nonpositive)


def _typical_sizes(model: Model, x: Array) -> Array:
    """For each variable, about how large it would have to be to matter in the affine expressions that hold it.

    Other entries are no guide, as each may have units of its own.
    """
    parts = model.parts()
    sums = parts[parts.kind == Kind.SUM].terms()
    values = np.abs(sums.weight * model.at(parts.at(sums.node), x).value)
    sizes = sums.total(np.nan_to_num(values, posinf=0))
    is_minor = (model.graph.kind[sums.node] == Kind.VARIABLE) & (sizes[sums.row] > 2 * values)
    column = np.searchsorted(model.variables.ids, sums.node[is_minor])
    needed = np.zeros(len(x))
    np.maximum.at(needed, column, (sizes[sums.row] / np.abs(sums.weight))[is_minor])
    own_size = np.where(np.abs(x) > 1e-6, np.abs(x), 1.0)
    return np.where(needed > 0, needed, own_size)


def _restore(
    model: Model, x: Array, floor: Array, ends: tuple[Array, Array], context: Context, steps: int = NEWTON_STEPS
) -> Array:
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
        try:
            slopes = abs(values.jacobian)
        except TooLarge:
            break
        size = slopes @ np.abs(x * ~model.integer) + np.abs(residual) + TINY
        active |= residual > 0
        worst_miss = np.max(np.where(equal, np.abs(residual), residual) / size, initial=0)
        if not np.isfinite(values.value).all():  # until the domains hold, the other misses are unknown
            worst_miss = np.inf
        is_stalled = worst_miss > 0.8 * history[-3]
        if worst_miss <= EPS / 2 or is_stalled or context.remaining <= 0:
            break
        history.append(worst_miss)
        unit = (np.abs(x) + floor) * is_free
        reach = (slopes @ unit)[active]
        scale = 1 / np.where(reach > 0, reach, np.inf)
        excess = (residual + EPS * size * ~equal)[active]  # an inequality is aimed just inside its limit
        step = unit * LeastNorm(rescaled(values.jacobian[active], scale, unit))(scale * excess)
        stays_nonzero = np.abs(x - step) > 1e-9 * np.abs(x)
        moved = np.where(stays_nonzero, x - step, 0)
        if not np.isfinite(moved).all() or np.array_equal(moved, x):
            break
        is_free &= (low <= moved) & (moved <= high)
        x = np.clip(moved, low, np.maximum(low, high))
    return x
