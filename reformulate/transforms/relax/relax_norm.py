"""Convex functions that are bounded from below."""

import numpy as np

from ...arrays import starts
from ...certificates.proof import Condition
from ...convexity.epigraph import is_convex
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, simplify
from ...graph.quadratic import Quadratic
from ...graph.text import show, show_row
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous


@transform(Cost.RELAXATION, needs=[continuous], is_pointwise=True)
def relax_norm(model: Model) -> Step | Refusal:
    """Where ‖u‖ >= c, a new variable g >= ‖u‖ replaces that norm everywhere; so for any convex atom.

    The optimum is always a bound. It is exact when g == ‖u‖ there, as in minimum-fuel landing.
    """
    model = model.normal
    failing = np.flatnonzero(~model.equal)
    failing = failing[~is_convex(model.rows[failing], model.ranges)]
    rows = model.rows.updated(failing, _as_norms(model.rows[failing]))
    terms = rows[failing].terms()
    atoms = rows.at(np.unique(terms.node[terms.weight < 0]))
    atoms = atoms[atoms.kind > Kind.VARIABLE]
    atoms = atoms[is_convex(atoms, model.ranges)]
    if not len(atoms):
        return Refusal("no convex term is bounded from below")
    slack = model.graph.variables(len(atoms), "slack")
    new = model.edited(rows=rows).with_variables(np.ones(len(model.variables), bool), slack)
    new = new.mapped(Substitution(atoms, slack))
    # The norm's square may stand elsewhere as loose squares. Solving for the first of them gathers them again.
    parts, squared = atoms.children(), simplify(atoms**2).terms()
    is_root = (parts.total(parts.weight) == 0.5) & (parts.counts == 1) | (atoms.kind == Kind.ABS)
    last = (starts(squared.counts) + squared.counts - 1)[is_root]
    square = rows.at(squared.node[last])
    gathered = square + (slack[is_root] ** 2 - atoms[is_root] ** 2) / squared.weight[last]
    attempt = new.mapped(Substitution(square, gathered)) if len(np.unique(square.ids)) == len(square) else new
    if is_convex(model.graph.concatenate([attempt.objective, attempt.rows[~attempt.equal]]), attempt.ranges).all():
        new = attempt
    size = len(model.variables)
    return Step(
        new.adding(atoms - slack),
        f"{counted(len(atoms), 'convex term')} bounded from below, each replaced by a slack variable above it",
        "relaxation",
        conditions=(Condition("each such term is convex"),),
        point_back=lambda x: x[:size],
        changes=(
            (
                model.typed(failing[0]),
                f"{show_row(new.rows[failing[0]])}, with {show(atoms[0])} <= {show(slack[0])}",
            ),
        ),
    )


def _as_norms(rows: Nodes) -> Nodes:
    """c <= ‖u‖² as sqrt(c) <= ‖u‖."""
    offset = rows.offset()
    squares = Quadratic.of(offset - rows)
    fits = (offset > 0) & squares.is_sum_of_squares() & (squares.rest.terms().counts == 0)
    roots = simplify((offset - rows)[fits] ** 0.5)
    return simplify(rows.updated(fits, np.sqrt(offset[fits]) - roots))
