"""Linear programs whose vertices are whole, such as network flows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import highspy
import numpy as np
import scipy.sparse as sp

from ...arrays import Array
from ...certificates.cones import Cones
from ...certificates.conic import Conic
from ...certificates.proof import Proof
from ...programs.conic import Convex, findings
from ...programs.contract import Context, Finding, Program
from ...programs.highs import loaded_highs, run_until_interrupted
from .arcs import Arcs
from .assignments import assignment
from .proof import FlowProblem, Potentials
from .shortest_paths import shortest_path


@dataclass(eq=False)
class WholeVertices(Program):
    """`arcs` is None where only the matrix's transpose is a network's.

    Where the variables are continuous, `to_multipliers` gives the model's multipliers at a vertex.
    An interior-point solver lands between tied vertices, so the direct route has the last word.
    """

    problem: FlowProblem
    arcs: Arcs | None
    to_multipliers: Callable[[Potentials], Array | None] | None = None

    def write(self) -> cp.Problem:
        return self._general.convex

    def direct(self, context: Context) -> Iterator[Finding]:
        """The conic route is for what has no optimum, and for costs too far apart for the simplex method."""
        for proof in self._vertices(context):
            if proof is not None:
                yield Finding(proof.x, proof)
        yield from findings(self._general.conic, replace(context, solver="HIGHS", options={}))

    def recover(self, context: Context) -> Iterator[Finding]:
        yield from self._general.recover(context)
        yield from self.direct(context)

    def own_multipliers(self, proof: Proof, context: Context) -> Array | None:
        """A named solver's dual is less exact than a vertex's."""
        if self.to_multipliers is None:
            return None
        vertex = proof if isinstance(proof, Potentials) else next(filter(None, self._vertices(context)), None)
        return None if vertex is None else self.to_multipliers(vertex)

    def _vertices(self, context: Context) -> Iterator[Potentials | None]:
        problem = self.problem
        if np.any(problem.floor > problem.ceiling) or np.any(problem.lower > problem.upper):
            return
        if self.arcs is not None:
            yield shortest_path(problem, self.arcs, context)
            yield assignment(problem, self.arcs, context)
        yield _by_simplex(problem, context)

    @cached_property
    def _general(self) -> Convex:
        problem = self.problem
        A = sp.vstack([problem.columns.T, sp.eye_array(len(problem.cost))], format="csr")
        low = np.append(problem.floor, problem.lower)
        high = np.append(problem.ceiling, problem.upper)
        is_fixed = low == high
        has_low = np.isfinite(low) & ~is_fixed
        has_high = np.isfinite(high) & ~is_fixed
        rows = sp.vstack([A[is_fixed], -A[has_low], A[has_high]], format="csr")
        limits = np.concatenate([high[is_fixed], -low[has_low], high[has_high]])
        equalities = int(is_fixed.sum())
        cones = Cones(equalities, len(limits) - equalities)
        return Convex(Conic.linear(problem.cost, problem.offset, rows, limits, cones))


def _by_simplex(problem: FlowProblem, context: Context) -> Potentials | None:
    """HiGHS's tolerances are absolute, so a typical cost is scaled to about 1, by a power of two."""
    sizes = np.abs(problem.cost[problem.cost != 0])
    unit = 2.0 ** np.round(np.log2(np.median(sizes))) if len(sizes) else 1.0
    A = problem.columns.T.tocsr()
    engine = loaded_highs(problem.cost / unit, A, problem.floor, problem.ceiling, problem.lower, problem.upper)
    for name, value in {**context.without_solver().settings("HIGHS"), "solver": "simplex", "presolve": "off"}.items():
        engine.setOptionValue(name, value)
    run_until_interrupted(engine)
    if engine.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = engine.getSolution()
    return Potentials(problem, np.round(solution.col_value), unit * np.array(solution.row_dual))
