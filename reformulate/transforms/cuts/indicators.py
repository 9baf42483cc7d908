"""Variables that only pay for something, as b does with b >= x[j] - x[i]."""

import numpy as np

from ...arrays import Array
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ...graph.normal import simplify
from .pairs import Tables


def indicators(model: Model, is_boolean: Array) -> tuple[Array, Nodes]:
    """Which variables are indicators, and their values at an optimum in terms of the others.

    A variable that is linear everywhere goes as far as its cost pulls it, until a constraint pushes
    back. That suits the constraints on its other side too. No two that are chosen share a constraint.
    """
    variables, n, terms = model.variables, len(model.variables), model.rows.terms()
    is_own = model.graph.kind[terms.node] == Kind.VARIABLE
    width = terms.total(is_own) + 2 * terms.total(~is_own & (terms.node != ONE))
    if is_boolean.all() and width.max(initial=0) <= 2:
        return np.zeros(n, bool), variables[:0]
    goal = model.objective.terms()
    is_linear = model.graph.kind[goal.node] == Kind.VARIABLE
    cost = goal[is_linear].matrix(variables.ids).toarray()[0]
    own, column = terms[is_own], np.searchsorted(variables.ids, terms.node[is_own])

    def count(holds: Array) -> Array:
        return np.bincount(column, holds, n)

    is_shared = width[own.row] > 1
    side = np.where(cost != 0, np.sign(cost), np.where(count((own.weight < 0) & is_shared) > 0, 1, -1))
    pushes = (own.weight * side[column] < 0) | model.equal[own.row]
    fits = ~np.isin(variables.ids, model.graph.below(np.append(goal.node[~is_linear], terms.node[~is_own])))
    fits &= ~is_boolean | (count(width[own.row] > 2) > 0)
    # A constraint goes to the candidate that is pushed by most of its constraints, and then that has the fewest.
    pushed = count(pushes & is_shared) / np.maximum(count(is_shared), 1)
    merit = (np.argsort(np.lexsort((-count(is_shared), pushed, ~is_boolean))) + 1) * fits
    chosen = fits & (count(merit[column] != own.most(merit[column])[own.row]) == 0)

    kept, end = chosen[column] & pushes, np.where(side > 0, model.lower, -model.upper)
    reach = (variables[column[kept]] - model.rows[own.row[kept]] / own.weight[kept]) * side[column[kept]]
    ended = np.flatnonzero(chosen & np.isfinite(end))
    owner, limits = np.append(column[kept], ended), model.graph.concatenate([reach, model.graph.constants(end[ended])])
    chosen &= np.bincount(owner, minlength=n) > 0
    least = simplify(model.graph.add(Kind.MAX, Terms(n, owner, limits.ids, np.ones(len(owner)))[np.argsort(owner)]))

    # An integer rounds its limit up. For a boolean, as in 10 b >= x[j] - x[i], that is a test against its own end.
    whole = np.flatnonzero(chosen & model.integer)
    values = Tables.of(least[whole]).values
    is_fractional = values != np.round(values)
    is_clear = (values == end[whole]) | (Tables.of_limits(least[whole] - end[whole]).values > 0)
    chosen[whole] = np.all(~is_fractional | (is_boolean[whole] & is_clear), axis=0)
    rounded = whole[chosen[whole] & is_fractional.any(axis=0)]
    least = least.updated(rounded, (least[rounded] - end[rounded]).apply(Kind.NONZERO) + end[rounded])
    return chosen, simplify(least[chosen] * side[chosen])
