"""Convex functions that are bounded from below."""

import numpy as np

from ...arrays import starts
from ...certificates.proof import Condition
from ...certificates.rounding import rounding
from ...convexity.epigraph import is_convex
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ...graph.quadratic import Quadratic
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous


@transform(Cost.RELAXATION, needs=[continuous], is_pointwise=True)
def relax_norm(model: Model) -> Step | Refusal:
    """Where ‖u‖ >= c, a new variable g >= ‖u‖ replaces that norm everywhere; so for any convex atom.

    The optimum is always a bound. It is exact when g == ‖u‖ there, as in minimum-fuel landing.
    """
    model = model.normal
    inequalities = np.flatnonzero(~model.equal)
    failing = inequalities[~is_convex(model.rows[inequalities], model.ranges)]
    rows = model.rows.updated(failing, _as_norms(model.rows[failing]))
    atoms = _subtracted_atoms(rows[failing])
    atoms = atoms[is_convex(atoms, model.ranges)]
    if not len(atoms):
        return Refusal("no convex term is bounded from below")
    size = len(model.variables)
    slack = model.graph.variables(len(atoms), "slack")
    relaxed = model.edited(rows=rows).extended(slack)
    relaxed = relaxed.mapped(Substitution(atoms, slack))
    if _is_solved_at_the_origin(relaxed, model, slack):
        return Refusal("with slack variables for its norms, zero would be a solution")
    gathered = _with_squares_gathered(relaxed, atoms, slack)
    if _has_convex_inequalities_and_cost(gathered):
        relaxed = gathered
    return Step(
        relaxed.adding(atoms - slack),
        f"{counted(len(atoms), 'convex term')} bounded from below, each replaced by a slack variable above it",
        "relaxation",
        conditions=(Condition("each such term is convex"),),
        point_back=lambda x: x[:size],
        point_forward=model.evaluator(model.graph.concatenate([model.variables, atoms])),
    )


def _is_solved_at_the_origin(relaxed: Model, model: Model, slack: Nodes) -> bool:
    """Whether the least slacks let zero reach the end of the cost's range. That end is known without a solve."""
    zero = np.zeros(len(model.variables))
    (least,), (most,) = model.ranges.of(model.objective)
    if model.memberships or not model.at(model.objective, zero).value[0] == least < most:
        return False
    origin = np.append(zero, relaxed.ranges.of(slack)[0])
    rows, equal = relaxed.constraints
    values = relaxed.at(rows, origin).value
    is_feasible = np.all(np.where(equal, np.abs(values), values) <= rounding(np.abs(rows.offset())))
    return bool(is_feasible and relaxed.at(relaxed.objective, origin).value[0] == least)


def _as_norms(rows: Nodes) -> Nodes:
    """c <= ‖u‖² as sqrt(c) <= ‖u‖."""
    least = rows.offset()
    larger = least - rows
    quadratic = Quadratic.of(larger)
    is_squared_norm = quadratic.is_sum_of_squares() & (quadratic.rest.terms().counts == 0)
    fits = (least > 0) & is_squared_norm
    norms = simplify(larger[fits] ** 0.5)
    return simplify(rows.updated(fits, np.sqrt(least[fits]) - norms))


def _subtracted_atoms(rows: Nodes) -> Nodes:
    """The nonlinear terms that these rows bound from below, each once."""
    terms = rows.terms()
    subtracted = rows.at(terms.node[terms.weight < 0]).distinct()
    return subtracted[subtracted.kind > Kind.VARIABLE]


def _with_squares_gathered(model: Model, atoms: Nodes, slack: Nodes) -> Model:
    """A norm's square may stand elsewhere as loose squares. Solving slack² == ‖u‖² for one of them gathers them."""
    parts = atoms.children()
    is_square_root = (parts.counts == 1) & (parts.total(parts.weight) == 0.5)
    is_norm = is_square_root | (atoms.kind == Kind.ABS)
    squares = simplify(atoms**2).terms()
    last = (starts(squares.counts) + squares.counts - 1)[is_norm]
    chosen = atoms.at(squares.node[last])
    if len(chosen.distinct()) < len(chosen):
        return model
    solved = chosen + (slack[is_norm] ** 2 - atoms[is_norm] ** 2) / squares.weight[last]
    return model.mapped(Substitution(chosen, solved))


def _has_convex_inequalities_and_cost(model: Model) -> bool:
    expressions = model.graph.concatenate([model.objective, model.rows[~model.equal]])
    return bool(is_convex(expressions, model.ranges).all())
