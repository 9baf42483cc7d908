"""Minimum cuts, and the flow that bounds them."""

from dataclasses import dataclass

import numpy as np

from ..arrays import EPS, Array
from .proof import Bound, Proof


@dataclass(frozen=True, eq=False)
class Network:
    """Minimise, over x in {0, 1}ⁿ with lower <= x <= upper,

        offset + unary'x + forward'pos(x[head] - x[tail]) + backward'pos(x[tail] - x[head]).

    The capacities `forward` and `backward` are nonnegative; an infinite one is a precedence.
    """

    offset: float
    unary: Array
    lower: Array
    upper: Array
    tail: Array
    head: Array
    forward: Array
    backward: Array

    def slopes(self, flow: Array) -> Array:
        """The unary costs once each pair's term is replaced by its minorant flow * (x[head] - x[tail])."""
        n = len(self.unary)
        return self.unary + np.bincount(self.head, flow, n) - np.bincount(self.tail, flow, n)


@dataclass(frozen=True, eq=False)
class Flow(Proof):
    """Any flow within the capacities turns the cost into a linear minorant, minimised node by node."""

    network: Network
    flow: Array

    recomputes = "the bound, from a flow within the capacities"

    def bound(self) -> Bound:
        network = self.network
        slopes = network.slopes(np.clip(self.flow, -network.backward, network.forward))
        least = slopes * np.where(slopes > 0, network.lower, network.upper)
        costs = np.abs(network.unary), network.forward, network.backward
        smallest = min(cost[cost > 0].min(initial=np.inf) for cost in costs)
        rounding = 64 * EPS * (abs(network.offset) + np.abs(least).sum())
        return Bound(
            float(network.offset + least.sum()), float(rounding + (1e-9 * smallest if smallest < np.inf else 0))
        )


@dataclass(frozen=True, eq=False)
class Contradiction(Proof):
    """Precedences force each of these nodes up to the next, yet the first is 1 and the last is 0."""

    network: Network
    nodes: Array

    recomputes = "a chain of precedences from a variable fixed at 1 to one fixed at 0"

    def bound(self) -> Bound:
        network, nodes, n = self.network, self.nodes, len(self.network.unary)
        up = (network.tail * n + network.head)[np.isinf(network.backward)]
        down = (network.head * n + network.tail)[np.isinf(network.forward)]
        is_forced = np.isin(nodes[:-1] * n + nodes[1:], np.concatenate([up, down])).all()
        return Bound(np.inf) if is_forced and network.lower[nodes[0]] > network.upper[nodes[-1]] else Bound()
