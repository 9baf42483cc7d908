"""Hands a scaled graph to SCIP, as expressions."""

import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from ...arrays import Array
from ...graph.folding import layers_of
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ...programs.contract import Context
from .doubts import NEAREST_POLE
from .scaled_graph import ScaledGraph
from .scip import INFINITY, Scip

FINER = 1024.0
SETTINGS = {
    "expr/pow/expandmaxexponent": 1,  # Squares stay factored.
    # A variable that nothing holds down would be fixed at 1e20, which limits those under it.
    "propagating/dualfix/maxprerounds": 0,
    "propagating/dualfix/freq": -1,
}


def loaded_scip(scaled: ScaledGraph, exclusive: Array, context: Context, has_heuristics: bool) -> Scip:
    from pyscipopt import SCIP_PARAMSETTING

    model = scaled.model
    engine = Scip(*scaled.limits, model.integer, context.engine_options)
    engine.model.setParams(SETTINGS)
    if not has_heuristics:
        engine.model.setHeuristics(SCIP_PARAMSETTING.OFF)
    expressions = _Expressions(scaled, engine)
    for total, floor, ceiling in zip(expressions.sums(scaled.rows.terms), *scaled.row_limits):
        if np.isfinite([floor, ceiling]).any():
            engine.add_row(total, floor, ceiling)
    engine.exclude(np.searchsorted(model.variables.ids, exclusive))
    engine.watch(np.flatnonzero(np.isinf(scaled.limits).any(axis=0)))

    # SCIP takes only a linear cost, so a variable stands above the rest.
    cost = scaled.cost.terms
    is_linear = model.graph.kind[cost.node] == Kind.VARIABLE
    (linear,) = expressions.sums(cost[is_linear])
    (curved,) = expressions.sums(cost[~is_linear])
    above = engine.model.addVar(lb=None)
    engine.add_row(curved - above, -np.inf, 0.0)
    engine.model.setObjective(linear + above)
    if scaled.ceiling < INFINITY:
        engine.model.setObjlimit(scaled.ceiling)
    if np.isfinite(scaled.start).all():
        _suggest(engine, scaled, above, cost[~is_linear])
    return engine


def _suggest(engine: Scip, scaled: ScaledGraph, above: Any, curved: Terms) -> None:
    model = scaled.model
    values = model.at(model.objective.at(curved.node), scaled.start).value / scaled.units[curved.node]
    solution = engine.model.createOrigSol()
    for variable, value in zip(engine.x, scaled.start / scaled.units[model.variables.ids]):
        solution[variable] = value
    solution[above] = curved.weight @ values
    engine.model.addSol(solution)


class _Expressions:
    """PySCIPOpt's expression for each node, in the node's unit."""

    def __init__(self, scaled: ScaledGraph, engine: Scip) -> None:
        model = scaled.model
        self._engine = engine
        self._graph = model.graph
        self._units = scaled.units
        self._lows = scaled.ends[0]
        self._of: dict[int, Any] = {ONE: 1.0, **dict(zip(model.variables.ids.tolist(), engine.x))}
        atoms = Nodes(model.graph, np.append(scaled.rows.terms.node, scaled.cost.terms.node))
        for layer in layers_of(atoms):
            for node, (children, weights) in zip(layer.ids.tolist(), _lists(layer.children)):
                self._of[node] = self._operation(layer.kind, node, children, weights)

    def sums(self, terms: Terms) -> list[Any]:
        return [self._sum(*each) for each in _lists(terms)]

    def _sum(self, children: list[int], weights: list[float]) -> Any:
        """A sum that is linear stays one of PySCIPOpt's polynomials, which it makes a linear constraint."""
        from pyscipopt import quicksum

        pairs = list(zip(children, weights))
        linear = quicksum(weight * self._of[child] for child, weight in pairs if not self._graph.curved[child])
        return _balanced_sum(
            [linear, *(weight * self._of[child] for child, weight in pairs if self._graph.curved[child])]
        )

    def _positive(self, expression: Any, low: float) -> Any:
        """A variable for the argument of a logarithm, with a limit above zero.

        SCIP 10 rewrites v log v as an entropy. If v can be zero, that puts NaN in its cuts and corrupts its memory.
        """
        return self._at_least(expression, max(low, NEAREST_POLE))

    def _at_least(self, expression: Any, low: float) -> Any:
        """A variable that equals the expression to SCIP's tolerance, and keeps its limit exactly."""
        from pyscipopt.scip import buildGenExprObj as unexpanded

        variable = self._engine.model.addVar(lb=low)
        self._engine.model.markDoNotAggrVar(variable)
        self._engine.add_row(expression - variable, 0.0, 0.0)
        return unexpanded(variable)

    def _power(self, node: int, base: Any, p: float) -> Any:
        """A sum that vanishes may round to below zero, where SCIP would drop the point for want of a root."""
        can_vanish = self._graph.kind[node] == Kind.SUM and self._lows[node] < NEAREST_POLE * self._units[node]
        if p % 1 and can_vanish:
            base = self._at_least(self._of[node], 0.0)
        return base if p == 1 else base**p

    def _log(self, node: int) -> Any:
        """Of the node itself, not in its unit."""
        from pyscipopt import log

        unit = self._units[node]
        return log(self._positive(self._of[node], self._lows[node] / unit)) + float(np.log(unit))

    def _entropy(self, a: int, b: int) -> Any:
        """a log(a / b), in the unit of a. Its logarithm is of a little more than a, by less than SCIP's zero."""
        from pyscipopt import log

        v = self._positive(FINER * self._of[a] + NEAREST_POLE, 0.0)
        own = v * log(v) / FINER + float(np.log(self._units[a] / FINER)) * self._of[a]
        return own if b == ONE else own - self._log(b) * self._of[a]

    def _operation(self, kind: Kind, node: int, children: list[int], weights: list[float]) -> Any:
        import pyscipopt as scip
        from pyscipopt.scip import buildGenExprObj as unexpanded

        units = self._units[children]
        if kind == Kind.SUM:
            return self._sum(children, (weights * units / self._units[node]).tolist())
        operands = [unexpanded(self._of[child]) for child in children]
        a = operands[0]
        unit = float(units[0])
        match kind:
            case Kind.PRODUCT:
                return reduce(operator.mul, map(self._power, children, operands, weights))
            case Kind.ABS:
                return abs(a)
            case Kind.EXP:
                return scip.exp(unit * a - float(np.log(self._units[node])))
            case Kind.LOG:
                return self._log(*children)
            case Kind.ENTROPY:
                return self._entropy(*children)
        wave = getattr(scip, type(self._graph.functions[int(weights[0])]).__name__)
        return wave(unit * a)


def _balanced_sum(addends: list[Any]) -> Any:
    """PySCIPOpt copies the list of terms in each addition, so adding them one by one would take quadratic time."""
    if len(addends) == 1:
        return addends[0]
    middle = len(addends) // 2
    return _balanced_sum(addends[:middle]) + _balanced_sum(addends[middle:])


def _lists(terms: Terms) -> Iterator[tuple[list[int], list[float]]]:
    nodes = terms.node.tolist()
    weights = terms.weight.tolist()
    ends = np.cumsum(terms.counts).tolist()
    for start, end in zip([0, *ends], ends):
        yield nodes[start:end], weights[start:end]
