"""Geometric programs."""

import numpy as np

from ...certificates.proof import Condition, Increasing
from ...forms.monotone import split_constant
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.text import show_names
from ...programs.conic import Convex
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise
from .in_logarithms import in_logarithms
from .logarithms import ABOVE, BELOW, Logarithms
from .positivity import NONNEGATIVE, POSITIVE, Positivity
from .posynomial import NotGeometric, equality_sides, inequality_sides, is_sum_of_monomials, signed_terms, signs


class NotPositive(NotGeometric):
    """A variable may be zero or negative."""


@transform(Cost.REWRITE, needs=[continuous, elementwise], is_pointwise=True)
def log_change(model: Model) -> Step | Refusal:
    """Minimise a posynomial, or maximise a monomial, under posynomial <= monomial and monomial == monomial.

    In u = log x a monomial is affine and a posynomial's logarithm is convex; so are those of maxima,
    products and positive powers of posynomials. Exact where every variable is strictly positive.
    """
    if not len(model.variables):
        return Refusal("there are no variables")
    model = model.normal
    positivity = Positivity(model)
    try:
        _check_plain_rows(model)
        return _in_logarithms(model, positivity)
    except NotPositive as obstacle:
        is_all_that_lacks = _is_plainly_geometric(model)
        is_near = is_all_that_lacks or _is_mostly_declared(model)
        return Refusal(str(obstacle), near=is_near, leads=is_all_that_lacks)
    except NotGeometric as obstacle:
        return Refusal(str(obstacle), near=positivity.is_complete or _is_mostly_declared(model))


def _is_mostly_declared(model: Model) -> bool:
    return bool(model.declared_positive.mean() > 0.5)


def _is_plainly_geometric(model: Model) -> bool:
    """Whether it has the shape of a geometric program in monomials alone, given that its plain rows have."""
    objective, _ = split_constant(model.objective)
    weights = objective.terms().weight
    has_fitting_cost = len(weights) == 1 or np.all(weights > 0)
    return bool(has_fitting_cost and is_sum_of_monomials(model.graph.concatenate([objective, model.rows])).all())


def _check_plain_rows(model: Model) -> None:
    """Where a row is a sum of monomials, counting its signs is enough. Most other problems fail that cheap test."""
    is_plain = is_sum_of_monomials(model.rows)
    equality_sides(model.rows[is_plain & model.equal])
    inequality_sides(model.rows[is_plain & ~model.equal])


def _in_logarithms(model: Model, positivity: Positivity) -> Step:
    rows, equal = model.constraints
    objective, back = split_constant(model.objective)
    back = (*_prove_positive(positivity, objective), *back)
    logarithms = Logarithms(model)
    cost, to_objective = _cost(logarithms, objective)
    logarithms.add_equalities(rows[equal])
    logarithms.add_inequalities(rows[~equal])
    size = len(model.variables)
    return Step(
        Convex(logarithms.program(cost), has_interior=not equal.any()),
        "it is a geometric program, which is convex in the logarithms of the variables",
        conditions=(
            Condition("every variable is positive"),
            Condition("each constraint is posynomial <= monomial, or equates monomials"),
        ),
        write=in_logarithms,
        log_columns=True,
        point_back=lambda u: np.exp(u[:size]),
        bound_back=(*to_objective, *back),
    )


def _prove_positive(positivity: Positivity, objective: Nodes) -> tuple[Increasing, ...]:
    """Show that the variables are positive at every point that matters, and give the way back for a bound.

    A point that makes a monomial to be maximised zero is no better than any other, so such points can be left out.
    They cost 0, and the bound is then capped at that.
    """
    back: tuple[Increasing, ...] = ()
    positivity.infer(objective[:0])
    maximised = _maximised(objective) if positivity.levels.min() == NONNEGATIVE else None
    if maximised is not None:
        positivity.infer(maximised)
        back = (Increasing("cap", 0.0),)
    if not positivity.is_complete:
        names = show_names(positivity.model.variables[positivity.levels < POSITIVE])
        remedy = "a limit above zero" if positivity.model.spelling is None else "pos=True"
        raise NotPositive(f"a geometric program needs {names} strictly positive; add {remedy} if that holds")
    return back


def _maximised(objective: Nodes) -> Nodes | None:
    """If the objective maximises one term: that term, or the lone terms that it is the minimum of."""
    terms = objective.terms()
    atom = objective.at(terms.node)
    if len(atom) != 1 or terms.weight[0] * signs(atom)[0] >= 0:
        return None
    if atom.kind[0] != Kind.MAX:
        return atom
    options = atom.inner().terms()
    is_lone = options.counts == 1
    return atom.at(options.node[is_lone[options.row]])


def _cost(logarithms: Logarithms, objective: Nodes) -> tuple[Nodes, tuple[Increasing, ...]]:
    """An affine cost in the logarithms, and the way back from it to the objective."""
    terms = signed_terms(objective)
    if not len(terms.node):
        return objective, ()
    is_maximised = bool(np.all(terms.weight < 0))
    side = BELOW if is_maximised else ABOVE
    magnitude = terms.with_nodes(terms.node, side * terms.weight)
    return side * logarithms.of_sums(magnitude, side), (Increasing("exp", mirrored=is_maximised),)
