"""What becomes of the linear constraints on the lifted variables. On their own, they would say little about X."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ...arrays import Array
from ...certificates.rounding import is_rounding
from ...graph.calls import Call
from ...graph.model import IMPLIED, Membership, Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import simplify
from ...graph.quadratic import Quadratic, as_squares


def with_limits_as_rows(model: Model, lifted: Nodes) -> Model:
    chosen = np.isin(model.variables.ids, lifted.ids)
    limits = simplify(model.limits_of(chosen))
    if not len(limits):
        return model
    lower, upper = np.where(chosen, -np.inf, model.lower), np.where(chosen, np.inf, model.upper)
    return model.adding(limits).edited(lower=lower, upper=upper)


def linear_rows(model: Model, lifted: Nodes) -> Array:
    """Which rows are affine in the lifted variables alone."""
    terms = model.rows.terms().varying()
    return (terms.counts > 0) & terms.all(np.isin(terms.node, lifted.ids))


def with_shifts_pinned(model: Model, lifted: Nodes) -> Model:
    """Where some variables are seen only through their differences, as positions are, the first is set to zero.

    That loses no value of the cost. Left free, it would leave X unbounded, and the dual without any room.
    """
    roots = model.every_expression
    parts = roots.at(model.graph.below(roots.ids))
    alone = np.append(roots.ids, parts[parts.kind > Kind.SUM].inner().ids)
    movable = lifted[~np.isin(lifted.ids, alone)]
    if not len(movable):
        return model
    terms = parts[parts.kind == Kind.SUM].terms()
    sums = terms[np.isin(terms.node, movable.ids)].matrix(movable.ids)
    _, group = connected_components(abs(sums).T @ abs(sums), directed=False)
    members = sp.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
    moves = (sums @ members).tocoo()
    is_seen = ~is_rounding(moves.data, (abs(sums) @ members)[moves.row, moves.col]) if moves.nnz else moves.data != 0
    groups, first = np.unique(group, return_index=True)
    pinned = movable[first[~np.isin(groups, moves.col[is_seen])]]
    return model.adding(pinned, equal=True) if len(pinned) else model


def balls(model: Model, lifted: Nodes) -> list[tuple[Nodes, float]]:
    """Each row that says ‖bases‖ <= radius, in the lifted variables alone."""
    quadratic = Quadratic.of(model.rows)
    rows = model.rows[quadratic.is_complete() & (quadratic.products.counts > 0) & (quadratic.rest.offset() < 0)]
    squares = as_squares(rows)
    is_ball = squares.holds & (squares.rest.terms().varying().counts == 0) & (squares.rest.offset() < 0)
    found = [
        (squares.bases[squares.row == row], np.sqrt(-squares.rest.offset()[row])) for row in np.flatnonzero(is_ball)
    ]
    return [each for each in found if np.isin(each[0].terms().node, np.append(lifted.ids, ONE)).all()]


def with_products_of_cuts(model: Model, lifted: Nodes) -> Model:
    """The slack s of a linear inequality times each other's, and ‖s bases‖ <= s radius for each ball.

    With one ball, that is exact for one cut (Sturm and Zhang, 2003) and for cuts that do not meet inside it (Burer and
    Yang, 2015).
    """
    slacks = -model.rows[linear_rows(model, lifted) & ~model.equal]
    if not len(slacks):
        return model
    cones = []
    for bases, radius in balls(model, lifted):
        template = cp.SOC(cp.Variable(len(slacks)), cp.Variable((len(slacks), len(bases))), axis=1)
        arguments = model.graph.concatenate([slacks * radius, slacks[:, None] * bases])
        cones.append(Membership(Call(template, (None, None)), simplify(arguments), IMPLIED))
    first, second = np.triu_indices(len(slacks), 1)
    products = simplify(-(slacks[first] * slacks[second]))
    return model.adding(products).edited(memberships=(*model.memberships, *cones))
