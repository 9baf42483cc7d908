"""Minimum cuts: by maximum flow, or as a linear program whose solution is rounded at the best level."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from ...arrays import Array
from ...programs.contract import Context, Finding, Program
from .proof import Contradiction, Flow, Network


@dataclass(eq=False)
class Cut(Program):
    network: Network

    @cached_property
    def _unit(self) -> float:
        """The geometric mean of the costs."""
        costs = np.abs(np.concatenate([self.network.slopes, self.network.forward, self.network.backward]))
        costs = costs[(costs > 0) & np.isfinite(costs)]
        return float(np.exp(np.log(costs).mean())) if len(costs) else 1.0

    def write(self) -> cp.Problem:
        """Where there are edges, the first constraint's multiplier is the flow."""
        network = self.network
        x = cp.Variable(len(network.unary), name="x")
        cost = network.slopes @ x
        constraints = [x >= network.lower, x <= network.upper]
        if len(network.tail):
            up = cp.Variable(len(network.tail), nonneg=True, name="up")
            down = cp.Variable(len(network.tail), nonneg=True, name="down")
            constraints.insert(0, x[network.head] - x[network.tail] == up - down)
            for amount, capacity in ((up, network.forward), (down, network.backward)):
                is_barred = np.isinf(capacity)
                cost += np.where(is_barred, 0, capacity) @ amount
                if is_barred.any():
                    constraints.append(amount[is_barred] == 0)
        return cp.Problem(cp.Minimize(cost / self._unit), constraints)

    def recover(self, context: Context) -> Iterator[Finding]:
        network = self.network
        x = self.convex.var_dict["x"].value
        if x is None:
            yield Finding(proof=_contradiction(network))
            return
        flow = self._unit * np.ravel(self.convex.constraints[0].dual_value) if len(network.tail) else np.zeros(0)
        yield Finding(_best_level_set(network, x), Flow(network, flow))

    def direct(self, context: Context) -> Iterator[Finding]:
        from .max_flow import max_flow

        network = self.network
        if contradiction := _contradiction(network):  # the flow would be infinite
            yield Finding(proof=contradiction)
            return
        supply = np.select([network.upper < 1, network.lower > 0], [np.inf, -np.inf], network.slopes)
        flow, is_one = max_flow(supply, network.tail, network.head, network.forward, network.backward, context.deadline)
        yield Finding(is_one.astype(float), Flow(network, flow))


def _best_level_set(network: Network, x: Array) -> Array:
    """The cheapest of the level sets of x. The program's cost is their average, so one is as good.

    At level k, the k highest nodes are 1.
    """
    n = len(x)
    order = np.lexsort((-x, -network.upper, -network.lower))
    place = np.argsort(order)
    head = place[network.head]
    tail = place[network.tail]
    cut_from = np.minimum(head, tail) + 1
    whole_from = np.maximum(head, tail) + 1

    def over_cut_edges(amounts: Array) -> Array:
        return np.cumsum(np.bincount(cut_from, amounts, n + 1) - np.bincount(whole_from, amounts, n + 1))

    capacity = np.where(head < tail, network.forward, network.backward)
    is_barred = np.isinf(capacity)
    cost = np.append(0, np.cumsum(network.slopes[order])) + over_cut_edges(np.where(is_barred, 0, capacity))
    levels = np.arange(n + 1)
    is_within_limits = (network.lower.sum() <= levels) & (levels <= network.upper.sum())
    is_allowed = is_within_limits & (over_cut_edges(is_barred) == 0)
    best_level = np.argmin(np.where(is_allowed, cost, np.inf))
    return (place < best_level).astype(float)


def _contradiction(network: Network) -> Contradiction | None:
    """A chain of precedences from a node fixed at 1 to one fixed at 0, if there is one."""
    ones = np.flatnonzero(network.lower)
    if not len(ones):
        return None
    n = len(network.unary)
    earlier, later = network.precedences()
    forcing = sp.csr_matrix((np.ones(len(earlier)), (earlier, later)), shape=(n, n))
    distance, previous, _ = dijkstra(forcing, indices=ones, min_only=True, return_predecessors=True)
    forced_zeros = np.flatnonzero(np.isfinite(distance) & (network.upper < 1))
    if not len(forced_zeros):
        return None
    path = [forced_zeros[0]]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return Contradiction(network, np.array(path[::-1]))
