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
        costs = np.abs(np.concatenate([self.network.slopes, self.network.forward, self.network.backward]))
        costs = costs[(costs > 0) & np.isfinite(costs)]
        return float(np.exp(np.log(costs).mean())) if len(costs) else 1.0

    def write(self) -> cp.Problem:
        network = self.network
        x = cp.Variable(len(network.unary), name="x")
        cost, limits = network.slopes @ x, [x >= network.lower, x <= network.upper]
        if len(network.tail):
            up, down = (cp.Variable(len(network.tail), nonneg=True, name=name) for name in ("up", "down"))
            limits.insert(0, x[network.head] - x[network.tail] == up - down)
            for amount, capacity in ((up, network.forward), (down, network.backward)):
                cost += np.where(np.isinf(capacity), 0, capacity) @ amount
                limits += [amount[np.isinf(capacity)] == 0] if np.isinf(capacity).any() else []
        return cp.Problem(cp.Minimize(cost / self._unit), limits)

    def recover(self, context: Context) -> Iterator[Finding]:
        x = self.convex.var_dict["x"].value
        if x is None:
            yield from self._contradictions()
            return
        flow = self._unit * np.ravel(self.convex.constraints[0].dual_value) if len(self.network.tail) else np.zeros(0)
        yield Finding(self._round(x), Flow(self.network, flow))

    def direct(self, context: Context) -> Iterator[Finding]:
        from .max_flow import max_flow

        network = self.network
        if contradiction := next(self._contradictions(), None):  # the flow would be infinite
            yield contradiction
            return
        supply = np.where(network.upper < 1, np.inf, np.where(network.lower > 0, -np.inf, network.slopes))
        flow, is_one = max_flow(supply, network.tail, network.head, network.forward, network.backward, context.deadline)
        yield Finding(1.0 * is_one, Flow(network, flow))

    def _round(self, x: Array) -> Array:
        """The cheapest of the level sets of x. The program's cost is their average, so one is as good."""
        network, n = self.network, len(x)
        order = np.lexsort((-x, -network.upper, -network.lower))
        place = np.argsort(order)  # a node is 1 from level place + 1 on
        head, tail = place[network.head], place[network.tail]
        first, last = np.minimum(head, tail) + 1, np.maximum(head, tail) + 1
        capacity = np.where(head < tail, network.forward, network.backward)

        def paid(amount: Array) -> Array:
            return np.cumsum(np.bincount(first, amount, n + 1) - np.bincount(last, amount, n + 1))

        cost = np.append(0, np.cumsum(network.slopes[order])) + paid(np.where(np.isinf(capacity), 0, capacity))
        levels = np.arange(n + 1)
        is_allowed = (paid(np.isinf(capacity)) == 0) & (network.lower.sum() <= levels) & (levels <= network.upper.sum())
        return 1.0 * (place < np.argmin(np.where(is_allowed, cost, np.inf)))

    def _contradictions(self) -> Iterator[Finding]:
        network, n = self.network, len(self.network.unary)
        up, down = np.isinf(network.backward), np.isinf(network.forward)
        arcs = np.append(network.tail[up], network.head[down]), np.append(network.head[up], network.tail[down])
        forcing = sp.csr_matrix((np.ones(len(arcs[0])), arcs), shape=(n, n))
        if len(ones := np.flatnonzero(network.lower)):
            distance, previous, _ = dijkstra(forcing, indices=ones, min_only=True, return_predecessors=True)
            for end in np.flatnonzero(np.isfinite(distance) & (network.upper < 1))[:1]:
                nodes = [end]
                while previous[nodes[-1]] >= 0:
                    nodes.append(previous[nodes[-1]])
                yield Finding(proof=Contradiction(network, np.array(nodes[::-1])))
