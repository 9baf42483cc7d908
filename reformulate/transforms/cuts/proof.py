"""Witnesses for cuts and flows."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from ...arrays import Array, Sparse, by_chunks, chunks
from ...certificates.definite import spectral_error
from ...certificates.proof import Bound, Proof
from ...certificates.rounding import cancelled, charged_sum, charges, rounding
from ...compensated import accurate_affine

# Beyond a forbidden arc, potentials are so large that their rounding could hide a cycle. Past this many times what
# the flow pays, it is not forgiven.
FURTHEST = 1e3


@dataclass(frozen=True, eq=False)
class Network:
    """Minimise, over x in {0, 1}ⁿ with lower <= x <= upper,

        offset + unary'x + idle'(1 - x) + forward'pos(x[head] - x[tail]) + backward'pos(x[tail] - x[head]).

    The capacities `forward` and `backward` are nonnegative; an infinite one is a precedence.
    A large penalty on x = 0 is `idle`, since as a constant and a slope it would cancel where it is avoided.
    `floor` is what the terms cost if each is least. Where that is the optimum, it is free of the flow's rounding.
    """

    offset: float
    unary: Array
    lower: Array
    upper: Array
    tail: Array
    head: Array
    forward: Array
    backward: Array
    idle: Array | float = 0.0
    floor: float = -np.inf

    @property
    def slopes(self) -> Array:
        return self.unary - self.idle

    def precedences(self) -> tuple[Array, Array]:
        """Pairs of nodes, of which the second must be 1 if the first is."""
        forces_head = np.isinf(self.backward)
        forces_tail = np.isinf(self.forward)
        first = np.append(self.tail[forces_head], self.head[forces_tail])
        second = np.append(self.head[forces_head], self.tail[forces_tail])
        return first, second

    def with_flow(self, flow: Array) -> Array:
        """The unary costs once each pair's term is replaced by its minorant flow * (x[head] - x[tail])."""
        inflow, outflow, size = np.zeros((3, len(self.unary)))
        for chunk in chunks(len(flow)):
            for ends, total in ((self.head[chunk], inflow), (self.tail[chunk], outflow)):
                np.add.at(total, ends, flow[chunk])
                np.add.at(size, ends, np.abs(flow[chunk]))
        return by_chunks(cancelled, self.unary + inflow - outflow, size)


@dataclass(frozen=True, eq=False)
class Flow(Proof):
    """Any flow within the capacities turns the cost into a linear minorant, minimised node by node."""

    network: Network
    flow: Array

    recomputes = "the bound, from a flow within the capacities"

    def bound(self) -> Bound:
        network = self.network
        costs = network.with_flow(np.clip(self.flow, -network.backward, network.forward))
        is_one = np.where(costs > network.idle, network.lower, network.upper) > 0
        least = np.where(is_one, costs, network.idle)
        return Bound(max(network.offset + charged_sum(least), network.floor))


@dataclass(frozen=True, eq=False)
class Contradiction(Proof):
    """Precedences force each of these nodes up to the next, yet the first is 1 and the last is 0."""

    network: Network
    nodes: Array

    recomputes = "a chain of precedences from a variable fixed at 1 to one fixed at 0"

    def bound(self) -> Bound:
        network = self.network
        nodes = self.nodes
        n = len(network.unary)
        first, second = network.precedences()
        is_forced = np.isin(nodes[:-1].astype(int) * n + nodes[1:], first.astype(int) * n + second).all()
        return Bound(np.inf) if is_forced and network.lower[nodes[0]] > network.upper[nodes[-1]] else Bound()


@dataclass(frozen=True, eq=False)
class DiagonalShift(Proof):
    """For signs s, s'Cs = Σ y + s'(C - diag y)s, and the second term is at least n times the least eigenvalue."""

    C: Array
    y: Array

    recomputes = "the bound, from one eigenvalue of the cost with a shifted diagonal"

    def bound(self) -> Bound:
        shifted = self.C - np.diag(self.y)
        least = sla.eigvalsh(shifted, subset_by_index=[0, 0])[0]
        least -= spectral_error(shifted)
        return Bound(charged_sum(np.append(self.y, len(self.y) * least)))


@dataclass(frozen=True, eq=False)
class FlowProblem:
    """Minimise cost'x + offset with floor <= Ax <= ceiling and lower <= x <= upper. `columns` is A's transpose."""

    cost: Array
    offset: float
    columns: Sparse
    floor: Array
    ceiling: Array
    lower: Array
    upper: Array

    def most(self, arcs: Array) -> Array:
        """These arcs' upper limits. Where one has none, it still cannot exceed a sum of nonnegative terms."""
        upper = self.upper[arcs]
        if np.isfinite(upper).all():
            return upper
        columns = self.columns
        may_be_negative = (columns.data < 0) | (self.lower < 0).repeat(np.diff(columns.indptr))
        caps = self.ceiling.copy()
        caps[columns.indices[may_be_negative]] = np.inf
        entries = columns[arcs].tocoo()
        np.minimum.at(upper, entries.row, caps[entries.col])
        return upper


@dataclass(frozen=True, eq=False)
class Potentials(Proof):
    """For any y, the cost is y'Ax + (cost - A'y)'x. Each term is minimised over its own limits."""

    problem: FlowProblem
    x: Array
    y: Array

    recomputes = "the bound, from the nodes' potentials"

    def bound(self) -> Bound:
        problem = self.problem
        if not (np.isfinite(self.x).all() and np.isfinite(self.y).all()):
            return Bound()
        limit = np.where(self.y > 0, problem.floor, problem.ceiling)
        y = np.where(np.isfinite(limit), self.y, 0.0)
        terms = np.append(y[y != 0] * limit[y != 0], self._charges(y))
        value = problem.offset + charged_sum(terms)
        return Bound(value) if np.isfinite(value) else Bound()

    def _charges(self, y: Array) -> Array:
        """Most arcs start from zero and are clearly too dear. They add nothing, so they need no more digits."""
        problem = self.problem
        columns = problem.columns
        size = np.abs(problem.cost) + abs(columns) @ np.abs(y)
        is_dear = problem.cost - columns @ y > np.diff(columns.indptr) * rounding(size)
        rest = np.flatnonzero(~is_dear | (problem.lower != 0))
        reduced = accurate_affine(problem.cost[rest], (columns[rest], -y))
        paid = np.abs(problem.cost) @ np.abs(self.x)
        forgivable = np.minimum(size[rest], np.abs(problem.cost[rest]) + FURTHEST * paid)
        return charges(reduced, forgivable, self.x[rest], problem.lower[rest], problem.most(rest))
