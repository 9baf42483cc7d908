"""Geometric programs."""

import numpy as np

from ...certificates.proof import Condition, Increasing
from ...forms.monotone import split_constant
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...programs.conic import Convex
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise
from .posynomial import NONNEGATIVE, POSITIVE, Logarithms, NotGeometric, Positivity


@transform(Cost.REWRITE, needs=[continuous, elementwise], is_pointwise=True)
def log_change(model: Model) -> Step | Refusal:
    """Minimise a posynomial, or maximise a monomial, under posynomial <= monomial and monomial == monomial.

    In u = log x a monomial is affine and a posynomial's logarithm is convex; so are those of maxima,
    products and positive powers of posynomials. Exact where every variable is strictly positive.
    """
    if not len(model.variables):
        return Refusal("there are no variables")
    model = model.normal
    rows, equal = model.constraints
    objective, back = split_constant(model.objective)
    positivity = Positivity(model)
    facts = model.facts
    positivity.infer(facts, rows[:0])
    # A point that makes a monomial to be maximised zero is no better than any other.
    logarithms = Logarithms(model)
    goal = objective.terms()
    ignores_zero = positivity.level.min() == NONNEGATIVE and len(goal.node) == 1
    if ignores_zero := ignores_zero and goal.weight[0] * logarithms.signs(rows.at(goal.node))[0] < 0:
        positivity.infer(facts, _least_of(rows.at(goal.node)))
    if not np.all(positivity.level == POSITIVE):
        name = model.name_variable(positivity.level < POSITIVE)
        return Refusal(
            f"{name} is not known to be strictly positive, as pos=True would declare",
            near=bool(model.declared_positive.mean() > 0.5),
        )
    goal = logarithms.signed(objective)
    side = -1 if np.all(goal.weight < 0) else 1
    try:
        goal = goal.with_nodes(goal.node, side * goal.weight)
        cost = side * logarithms.of_sum(goal, side) if len(goal.node) else objective
        _constrain(logarithms, rows, equal)
    except NotGeometric as obstacle:
        return Refusal(str(obstacle), near=True)
    program, size = logarithms.program(cost), len(model.variables)
    exponential = (Increasing("exp", mirrored=side < 0),) if len(goal.node) else ()
    return Step(
        Convex(program),
        "it is a geometric program, which is convex in the logarithms of the variables",
        conditions=(
            Condition("every variable is positive"),
            Condition("each constraint is posynomial <= monomial, or equates monomials"),
        ),
        changes=((model.goal(), "its logarithm, with x = exp(u): each term c * prod(x**a) is exp(log(c) + a @ u)"),),
        log_columns=True,
        point_back=lambda u: np.exp(u[:size]),
        bound_back=(*exponential, *((Increasing("cap", 0.0),) if ignores_zero else ()), *back),
    )


def _least_of(atom: Nodes) -> Nodes:
    """The lone terms that a minimum is taken over, or else the atom itself."""
    if atom.kind[0] != Kind.MAX:
        return atom
    options = atom.inner().terms()
    return atom.at(options.node[(options.counts == 1)[options.row]])


def _constrain(logarithms: Logarithms, rows: Nodes, equal: np.ndarray) -> None:
    terms = logarithms.signed(rows[equal])
    terms = terms.select(terms.counts > 0)
    if not np.all((terms.counts == 2) & (terms.total(np.sign(terms.weight)) == 0)):
        raise NotGeometric("an equality must have a monomial on each side")
    logarithms.equal_zero(terms)
    logarithms.at_most_zero(logarithms.signed(rows[~equal]))
