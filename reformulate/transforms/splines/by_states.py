"""A problem over functions as CVXPY trees: each function is its derivatives at the inputs, and what drives those."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...graph.nodes import Nodes
from ...programs.contract import Context
from ...reading.functions import Spline
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft
from ...writing.respeller import respelled
from ...writing.trees import Tree
from .program import Splines
from .stages import JumpingStates, States


def by_states(draft: Draft, program: Splines) -> Draft:
    if any(not each.is_rough and each.order > 1 for each in program.unknowns):
        draft.require_numbers()  # the best knots depend on them
    ties = [each for each in draft.constraints if isinstance(each, Spline)]
    others = tuple(each for each in draft.constraints if not isinstance(each, Spline))
    draft = respelled(replace(draft, model=program.model, constraints=others))
    parts = {part.unknown.key: part for part in program.last_stage(Context()).parts}
    for tie in ties:
        part = parts[tie.penalty.args[0].id]
        if len(part.drivers):
            draft = _with_states(draft, part, *tie.args)
    return draft


def _with_states(draft: Draft, part: States, values: cp.Variable, measure: cp.Variable) -> Draft:
    def declared(nodes: Nodes, suffix: str) -> cp.Variable:
        return draft.scope.declare(cp.Variable(len(nodes), name=f"{values.name()}_{suffix}"), nodes)

    derivatives = [values, *(declared(part.states[:, order], f"d{order}") for order in range(1, part.size))]
    inputs = part.unknown.inputs
    if isinstance(part, JumpingStates):
        drivers = declared(part.drivers, "jumps")
        penalty: Tree = cp.norm1(drivers)
        knots = cp.Constant(inputs[part.knots.gap + 1] - part.knots.distance, name="knots")
        state = cp.hstack([each[:1] for each in derivatives]) if part.size > 1 else values[:1]
        function = Computed(spline_of_jumps, values.shape, inputs[0], state, knots, drivers)
    else:
        drivers = declared(part.drivers, "pushes")
        penalty = cp.sum_squares(drivers)
        function = Computed(spline_through, values.shape, cp.Constant(inputs, name="inputs"), cp.vstack(derivatives))
    link = _link(part, cp.hstack(derivatives) if part.size > 1 else values, drivers)
    answers = tuple(function if answer is values else answer for answer in draft.answers)
    draft = replace(draft, constraints=(*draft.constraints, link), answers=answers)
    substituted = draft.substituted({measure: penalty})
    if substituted.problem().is_dcp():
        return substituted
    return replace(draft, constraints=(*draft.constraints, penalty <= measure))


def _link(part: States, states: Tree, drivers: cp.Variable) -> cp.Constraint:
    """Each state, less the last one carried across the gap, is the drivers' push. All values come first."""
    own = part.states.ids.T.ravel()
    columns = part.states.at(np.union1d(own, part.drivers.ids))
    A, _ = part.misses.reshape(-1).affine(columns)
    change, push = (A[:, np.searchsorted(columns.ids, ids)] for ids in (own, part.drivers.ids))
    return cp.Constant(change, name="change") @ states == cp.Constant(-push, name="push") @ drivers


@standalone
def spline_through(inputs: Array, derivatives: Array) -> Any:
    from scipy.interpolate import BPoly

    return BPoly.from_derivatives(inputs, derivatives.T, extrapolate=False)


@standalone
def spline_of_jumps(start: Array, state: Array, knots: Array, jumps: Array) -> Any:
    from scipy.interpolate import PPoly

    steps = np.cumsum([state[-1], *jumps[np.argsort(knots)]])
    spline = PPoly(steps[None], [start, *np.sort(knots), 2 * max(knots) - start])
    for derivative in state[-2::-1]:
        spline = spline.antiderivative()
        spline.c[-1] += derivative
    return spline
