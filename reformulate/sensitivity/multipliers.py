"""The multipliers of a model's rows and then of its memberships: right to three digits, or NaN, or None for all."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array, largest
from ..atoms import rank
from ..atoms.base import NonconvexAtom
from ..certificates.conic import Conic
from ..certificates.duals import DualPoint
from ..certificates.rounding import rounding
from ..convexity.regrouping import with_kinks_netted
from ..errors import NoReformulation, within_limits
from ..forms.branches import branches_of
from ..forms.ratio import as_ratio, divisors
from ..graph.model import Model
from ..graph.nodes import Kind
from ..graph.normal import simplify
from ..graph.values import Values
from ..programs.attempts import LARGE_BLOCK, solutions
from ..programs.contract import Context
from ..programs.solution import Solution
from .cones import SmoothConic, checked_dual
from .faint import beside_the_largest
from .kinks import KinkFreeModel, bend, choices
from .newton import Point, Smooth, settled

MOST_ROWS = 30_000  # or variables, where there is no solver's dual to start from
MOST_SOLVES = 3
NOISE = 1e-7  # the share of the cost that a solver leaves in slacks
FEE = 1e-2  # on the square of a step, in typical units


@dataclass(frozen=True, eq=False)
class CarriedDual:
    """A dual of the model's own conic form, and the map from such a dual to the model's multipliers."""

    dual: DualPoint
    back: Callable[[Array], Array | None]


@np.errstate(all="ignore")
def checked_multipliers(model: Model, x: Array, carried: CarriedDual | None, context: Context) -> Array | None:
    accurate = replace(context, solver="CLARABEL", options={})
    with suppress(NoReformulation, cp.SolverError), within_limits():  # the answer stands without them
        for found in _attempts(model, x, carried, accurate):
            if found is not None:
                return found
    return None


def _attempts(model: Model, x: Array, carried: CarriedDual | None, context: Context) -> Iterator[Array | None]:
    """The cheapest first."""
    if carried is not None:
        yield _from_conic_form(carried, carried.dual.x, carried.dual.z)

    may_search = can_search(model)
    may_lift = may_search and _has_small_cones(model)
    # A call's gradient may come from differences, which are wrong at a kink. So there the cones are preferred.
    has_calls = any(map(bend, model.graph.calls.values()))
    may_differentiate = may_search and not model.memberships and not (has_calls and may_lift)
    if may_differentiate:
        yield _from_gradients(model, x)

    partial = None
    if carried is not None:
        partial = beside_the_largest(model, x, carried.back(carried.dual.z))
    elif may_differentiate:
        partial = beside_the_largest(model, x, None)
    if partial is not None and not np.isnan(partial).any():
        yield partial

    if may_lift:
        yield from _from_kinks(_with_ratio_cleared(model, x), x, context)
    if carried is not None and carried.dual.conic.cones.psd.max(initial=0) <= LARGE_BLOCK:
        for solution in _solutions(carried.dual.conic, context):
            yield _from_conic_form(carried, solution.x, solution.z)
    yield partial


def can_search(model: Model) -> bool:
    return _has_multipliers(model) and is_affordable(model)


def _has_multipliers(model: Model) -> bool:
    """Whether the problem is continuous: no integers, no counts and no jumps."""
    graph = model.graph
    has_counts = graph.has(Kind.NONZERO) and len(model.parts(Kind.NONZERO))
    has_jumps = any(isinstance(atom, cp.ceil | cp.floor | cp.sign) for atom in graph.functions)
    # A rank has slope zero on every side, so a balance without it is a true one.
    atoms = [call.template for call in graph.calls.values() if not isinstance(call.template, rank)]
    has_jumps |= any(isinstance(atom, NonconvexAtom | cp.length) for atom in atoms)
    has_sets = not all(cone.is_checked_cone for cone in model.memberships)
    is_discrete = model.integer.any() or has_counts or has_jumps or has_sets
    return len(model.variables) > 0 and not is_discrete


def is_affordable(model: Model) -> bool:
    if model.equal.sum() > len(model.variables) > 500:  # as for Z @ Z == Z: they are not unique, and costly
        return False
    return max(len(model.rows), len(model.variables)) <= MOST_ROWS


def _has_small_cones(model: Model) -> bool:
    calls = [*filter(bend, model.graph.calls.values()), *(cone.call for cone in model.memberships)]
    return all(arg.ndim < 2 or arg.size <= LARGE_BLOCK**2 for call in calls for arg in call.template.args)


def _solutions(conic: Conic, context: Context) -> Iterator[Solution]:
    return (solution for solution in islice(solutions(conic, context), MOST_SOLVES) if solution.hint == "solved")


def _from_conic_form(carried: CarriedDual, x: Array, z: Array) -> Array | None:
    conic = carried.dual.conic
    checked = checked_dual(SmoothConic.of(conic), x, z, conic.units.rows)
    return None if checked is None else carried.back(checked)


def _from_gradients(model: Model, x: Array) -> Array | None:
    found = settled(_under_one_ceiling(Smooth.of(model), x))
    return None if found is None else found.multipliers[: len(model.rows)]


def _under_one_ceiling(problem: Smooth, x: Array) -> Point:
    """The problem at x. An objective that is a maximum becomes a new variable, which is kept above each branch."""
    if not problem.objective.graph.has(Kind.MAX):
        return problem.at(x)
    branches = branches_of(problem.objective)
    if len(branches) == 1:
        return problem.at(x)
    graph = branches.graph
    ceiling = graph.variables(1)
    lifted = Smooth(
        variables=graph.concatenate([problem.variables, ceiling]),
        objective=ceiling,
        rows=graph.concatenate([problem.rows, branches - ceiling]),
        equal=np.append(problem.equal, np.zeros(len(branches), bool)),
    )
    return lifted.at(np.append(x, Values(branches, problem.variables, x).value.max()))


def _with_ratio_cleared(model: Model, x: Array) -> Model:
    """At x, n / d has the slopes of (n - r d) / d(x), for its value r. That has no Hessian to tie all the kinks."""
    if not model.graph.has(Kind.MAX, Kind.ABS) or divisors(model.objective).counts[0] != 1:
        return model
    top, bottom = as_ratio(model.objective - model.objective.offset())
    n, d = model.at(model.graph.concatenate([top, bottom]), x).value
    return model.edited(objective=with_kinks_netted(simplify((top - bottom * (n / d)) / d)))


def _from_kinks(model: Model, x: Array, context: Context) -> Iterator[Array | None]:
    for choice in choices(model, x):
        kink_free = KinkFreeModel(model, x, choice)
        if kink_free.obstacle:
            continue
        tangent = _tangent(kink_free.problem, kink_free.start, len(x))
        for solution in _solutions(tangent, context):
            step = (solution.x / tangent.units.columns)[: len(x)]
            if choice.is_relaxed and largest(step) > FEE:  # the relaxation's optimum lies elsewhere
                break
            z = checked_dual(kink_free.problem, kink_free.start + solution.x, solution.z, tangent.units.rows)
            yield None if z is None else kink_free.multipliers(z)


def _tangent(problem: SmoothConic, x: Array, own: int) -> Conic:
    """The problem in the step from x, with its smooth parts linearised, and a fee on the first `own` entries."""
    cost = Values(problem.objective, problem.variables, x)
    slacks = Values(problem.slacks, problem.variables, x)
    linear = Conic.linear(cost.gradient(), 0.0, -slacks.jacobian, np.zeros(problem.cones.size), problem.cones)
    # A slack that is only a solver's noise would pass for a unit. It is one that no price could make count.
    worth = slacks.value * linear.units.cost / linear.units.rows
    is_noise = np.abs(worth) <= NOISE * abs(cost.value[0]) + rounding(cost.value_sizes[0])
    linear = replace(linear, b=np.where(is_noise, 0, slacks.value))
    fees = FEE * linear.units.cost / linear.units.columns**2
    fees[own:] = 0
    return replace(linear, P=sp.diags_array(fees, format="csr"))
