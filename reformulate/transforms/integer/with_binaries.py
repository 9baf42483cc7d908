"""The mixed-integer convex form as CVXPY trees. What is convex stays as it was typed."""

import time
from collections.abc import Iterable
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.constraints import is_equality, sides
from ...certificates.proof import Increasing
from ...convexity.extremes import Extremes
from ...errors import NoReformulation
from ...graph.model import IMPLIED, Model
from ...graph.nodes import Nodes
from ...heuristics.improve import Improver, obstacle, random_starts
from ...programs.contract import Context
from ...writing.convex_writer import ConvexWriter, NotConvex
from ...writing.draft import Draft
from ...writing.respeller import Respeller
from ...writing.writer import Writer
from .incumbent import Incumbent
from .mixed_form import MixedForm
from .program import Dinkelbach, seems_feasible
from .search_form import SearchForm

PATIENCE = 10.0  # seconds, to find a good point


def with_binaries(draft: Draft) -> Draft:
    respeller = Respeller(draft)
    convex = []
    hard = []
    for constraint in draft.constraints:
        try:
            convex.append(respeller.constraint(constraint))
        except NotConvex:
            hard.append(constraint)
    try:
        objective = respeller.expression(draft.objective, draft.sign)
    except NotConvex:
        objective = None
    if hard or objective is None:
        draft.require_numbers()  # a big-M rests on every constraint
        rest = _with_only(draft, hard, has_objective=objective is None)
        writer = ConvexWriter(draft.scope, draft.model.ranges)
        form, cost = _form(draft.model, rest, np.inf)
        writer.declare(form.binaries, "switch", boolean=True)
        writer.declare(form.steps, "step", integer=True)
        writer.declare(cost, "bound")
        if any(edge.wide.any() for edge in form.edges):
            draft = replace(
                draft, caveat="At a step or a threshold, either value may count here, so `value` is a bound."
            )
        form.blocks = [block for block in form.blocks if block not in form.binary_limits]
        writer.add_cones(form)
        convex += writer.added
        objective = writer.expression(cost * draft.sign) if objective is None else objective
    respeller.draft = replace(draft, constraints=tuple(convex))
    return respeller.completed(objective)


def at_best_level(draft: Draft, program: Dinkelbach) -> Draft:
    """One step of Dinkelbach's iteration. Its level starts at the best ratio, and moves to that of each solution."""
    draft.require_numbers()
    sign = draft.users_sign
    writer = Writer(draft.scope)
    top = writer.expression(program.numerator * sign)
    bottom = writer.expression(program.denominator)
    ratio = top / bottom
    draft = draft.with_cost(sign, ratio, (Increasing("shift", program.offset),))
    if draft.model.ranges.of(program.denominator)[0][0] < program.floor:
        draft = replace(draft, constraints=(*draft.constraints, bottom >= program.floor))
    draft = with_binaries(draft.with_objective(sign, top, ratio))
    level = cp.Parameter(name="level", value=sign * program.best_ratio(Context(deadline=time.monotonic() + PATIENCE)))
    return replace(draft, objective=draft.objective - level * bottom, update=(level, ratio))


def _with_only(draft: Draft, constraints: list[cp.Constraint], has_objective: bool) -> Model:
    """The model with these constraints alone, and with all that the others imply."""
    model = draft.model.normal
    if not all(map(sides, constraints)):
        raise NotConvex
    free = np.full(len(model.variables), np.inf)
    objective = draft.scope.read(draft.objective) * (draft.sign * has_objective)
    rest = model.keeping(np.zeros(0, int)).edited(objective=objective, lower=-free, upper=free, memberships=())
    for constraint in constraints:
        rest = rest.adding(draft.scope.rows(constraint), is_equality(constraint), IMPLIED)
    return rest.with_ranges_of(model)


def _form(model: Model, rest: Model, ceiling: float) -> tuple[MixedForm, Nodes]:
    """The form, and an affine bound on its cost. Ranges that the constraints leave open come from a good point."""
    form = MixedForm(rest, Extremes(model, Context(), ceiling).highest)
    cost = form.upper(rest.objective)
    (mark,) = form.marks(cost)
    fault = form.obstacle() or (mark >= 0 and form.explain(mark))
    if not fault and len(form.exclusive):
        fault = "a constraint that is switched off can be missed by any amount; add limits on its variables"
    if not fault:
        return form, cost
    if ceiling < np.inf or (found := _good_cost(model, form.has_choices)) == np.inf:
        raise NoReformulation(f"This plan has no convex CVXPY form, since a big-M needs finite ranges: {fault}")
    return _form(model, rest, found)


def _good_cost(model: Model, has_choices: bool) -> float:
    """Local improvement cannot choose among alternatives, so there an engine finds the point."""
    context = Context(deadline=time.monotonic() + PATIENCE)
    points: Iterable[Array] = ()
    if has_choices:
        form = SearchForm(model, context, np.inf)
        outcome, _ = form.search(model.objective, context, Incumbent())
        points = outcome.points(context)
    elif not obstacle(model):
        points = Improver(model, context).solutions(random_starts(model, batch=0), context.deadline, is_fresh=True)
    return min((_round_ceiling(Incumbent.at(model, x)) for x in points if seems_feasible(model, x)), default=np.inf)


def _round_ceiling(best: Incumbent) -> float:
    """Up to the second digit of the cost's size, so that the big-Ms are numbers that one would type."""
    if not 0 < best.size < np.inf:
        return best.ceiling
    step = 10 ** np.floor(np.log10(best.size) - 1)
    return float(np.ceil(best.ceiling / step) * step)
