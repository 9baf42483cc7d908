"""Flows that match the nodes of one side to those of the other, by SciPy's shortest augmenting paths."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from ...arrays import TINY, Array, Sparse
from ...programs.contract import Context
from .arcs import Arcs, arcs_taken, heights, sparse_lengths
from .proof import FlowProblem, Potentials

# With fewer arcs than this share of the pairs, the sparse method is the faster.
SPARSE_SHARE = 0.05


def assignment(problem: FlowProblem, arcs: Arcs, context: Context) -> Potentials | None:
    """None unless each node has one arc at most, and the best jobs for the workers leave no needed job undone."""
    sides = _Sides.of(problem, arcs)
    if sides is None:
        return None
    sides = sides.with_optional_jobs()
    workers = np.flatnonzero(sides.is_worker)
    jobs = np.flatnonzero(sides.is_job)
    place = np.zeros(len(sides.is_job), int)
    place[workers] = np.arange(len(workers))
    place[jobs] = np.arange(len(jobs))

    # A worker who may stay idle has a job of their own, at no cost.
    idle = np.flatnonzero(~sides.is_needed[workers])
    worker = np.append(place[sides.worker], idle)
    job = np.append(place[sides.job], len(jobs) + np.arange(len(idle)))
    cost = np.append(np.where(problem.upper > 0, problem.cost, np.inf), np.zeros(len(idle)))
    shape = len(workers), len(jobs) + len(idle)
    if shape[0] > shape[1]:
        return None
    lengths = _lengths(worker, job, cost, shape)
    job_of_worker = _matching(lengths)
    if job_of_worker is None or not np.isin(np.flatnonzero(sides.is_needed[jobs]), job_of_worker).all():
        return None
    taken = arcs_taken(worker, job, cost, job_of_worker)
    x = np.zeros(len(cost))
    x[taken] = 1

    # A job's height is the least that it costs for a chain of workers to move on, until one of them takes it.
    height = heights(lengths, job_of_worker, cost[taken], context)
    if height is None:
        return None
    potentials = np.zeros(len(place))
    potentials[workers] = cost[taken] - height[job_of_worker]
    potentials[jobs] = height[: len(jobs)]
    return Potentials(problem, x[: len(problem.cost)], sides.sign * potentials[: arcs.root])


@dataclass(frozen=True, eq=False)
class _Sides:
    """Each arc joins a `worker` to a `job`. The first nodes are the problem's rows, whose entries have that `sign`.

    A row of one entry was read as that variable's limit. So an arc that ends at the root gets a node of its own.
    """

    worker: Array
    job: Array
    sign: Array
    is_needed: Array

    @classmethod
    def of(cls, problem: FlowProblem, arcs: Arcs) -> "_Sides | None":
        root = arcs.root
        is_head = np.bincount(arcs.head, minlength=root)[:root] > 0
        is_tail = np.bincount(arcs.tail, minlength=root)[:root] > 0
        sign = np.where(is_head, -arcs.sign, arcs.sign)
        fewest, most = np.sort(sign * [problem.floor, problem.ceiling], axis=0)
        if np.any(is_head & is_tail) or np.any(most[is_head | is_tail] != 1):
            return None
        ends = np.array([arcs.tail, arcs.head])
        is_loose = ends == root
        is_forced = is_loose.any(axis=0) & (problem.lower == 1)
        if np.any((problem.lower != 0) & ~is_forced):
            return None
        ends[is_loose] = root + np.arange(np.count_nonzero(is_loose))
        is_needed = np.append(fewest > 0, np.broadcast_to(is_forced, ends.shape)[is_loose])
        return cls(ends[0], ends[1], sign, is_needed)

    @cached_property
    def is_worker(self) -> Array:
        return np.bincount(self.worker, minlength=len(self.is_needed)) > 0

    @cached_property
    def is_job(self) -> Array:
        return np.bincount(self.job, minlength=len(self.is_needed)) > 0

    def with_optional_jobs(self) -> "_Sides":
        """The sides change places in each connected part where more workers are optional than jobs."""
        is_optional = ~self.is_needed
        if not (np.any(self.is_worker & is_optional) and np.any(self.is_job & self.is_needed)):
            return self
        n = len(is_optional)
        links = sp.coo_array((np.ones(len(self.job)), (self.worker, self.job)), (n, n))
        _, part = connected_components(links, directed=False)
        excess = np.bincount(part, is_optional * np.where(self.is_job, -1, 1))
        swaps = (excess > 0)[part[self.job]]
        worker = np.where(swaps, self.job, self.worker)
        job = np.where(swaps, self.worker, self.job)
        return replace(self, worker=worker, job=job)


def _lengths(worker: Array, job: Array, cost: Array, shape: tuple[int, int]) -> Array | Sparse:
    """The least cost of each pair. Where there is none, it is infinite or left out."""
    pairs = shape[0] * shape[1]
    if len(cost) < SPARSE_SHARE * pairs:
        is_open = cost < np.inf
        return sparse_lengths(worker[is_open], job[is_open], cost[is_open], shape)
    lengths = np.full(pairs, np.inf)
    np.minimum.at(lengths, worker * shape[1] + job, cost)
    return lengths.reshape(shape)


def _matching(lengths: Array | Sparse) -> Array | None:
    """Each row's column in a cheapest matching of all the rows, if there is one."""
    try:
        if isinstance(lengths, np.ndarray):
            return linear_sum_assignment(lengths)[1]
        # SciPy takes a zero for no arc. And it starts a square problem with an auction, which near-ties make endless,
        # so it gets a spare column.
        nonzero = np.where(lengths.data == 0, TINY, lengths.data)
        widened = sp.csr_array((nonzero, lengths.indices, lengths.indptr), (lengths.shape[0], lengths.shape[1] + 1))
        return min_weight_full_bipartite_matching(widened)[1]
    except ValueError:
        return None
