"""Branch and bound, by HiGHS for linear programs and by SCIP for the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import highspy
import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...certificates.cones import Cones
from ...errors import UnfitSolver
from ...programs.highs import loaded_highs, run_until_interrupted
from .scip import TOLERANCE as SCIP_TOLERANCE
from .scip import Scip

ENGINES = ("HIGHS", "SCIP")
HIGHS_TOLERANCE = 1e-9
BRIEF = {"limits/stallnodes": 100}  # nodes without a better point


@dataclass(frozen=True, eq=False)
class EngineData:
    """Minimise x'Px/2 + q'x with floor <= Ax <= ceiling and low <= x <= high.

    The last columns lie in `cones`, which has no linear part. Its second-order cones are ‖w‖ <= t.
    Of each `exclusive` pair of columns, one is zero.
    """

    P: Sparse
    q: Array
    A: Sparse
    floor: Array
    ceiling: Array
    low: Array
    high: Array
    integer: Array
    cones: Cones
    exclusive: Array = field(default_factory=lambda: np.zeros((0, 2), int))
    named: str | None = None  # the engine that the user chose
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def engine(self) -> str:
        needs_scip = self.cones.size or self.P.nnz or len(self.exclusive)
        return "SCIP" if needs_scip or self.named == "SCIP" else "HiGHS"

    def search(self, gap: float, seconds: float, is_brief: bool = False) -> tuple[Array | None, float]:
        """The engine's best point, and its bound. A brief search by SCIP ends once its point stops improving."""
        seconds = max(seconds, 1e-2)
        if self.engine == "HiGHS":
            return _highs(self, gap, seconds)
        if self.named == "HIGHS":
            raise UnfitSolver("HIGHS searches only linear problems with finite big-Ms. Name SCIP, or no solver.")
        return _scip(self, gap, seconds, is_brief)


def _highs(data: EngineData, gap: float, seconds: float) -> tuple[Array | None, float]:
    engine = loaded_highs(data.q, data.A, data.floor, data.ceiling, data.low, data.high)
    width = len(data.q)
    engine.changeColsIntegrality(width, np.arange(width, dtype=np.int32), data.integer.astype(np.uint8))
    engine.setOptionValue("mip_rel_gap", gap)
    engine.setOptionValue("mip_abs_gap", 0.0)
    engine.setOptionValue("time_limit", seconds)
    engine.setOptionValue("mip_feasibility_tolerance", HIGHS_TOLERANCE)
    for name, value in data.options.items():
        if engine.setOptionValue(name, value) != highspy.HighsStatus.kOk:
            raise TypeError(f"HiGHS has no option {name!r} that takes {value!r}.")
    run_until_interrupted(engine)

    status = engine.getModelStatus()
    if status == highspy.HighsModelStatus.kInfeasible:
        return None, np.inf
    info = engine.getInfo()
    has_point = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    point = np.array(engine.getSolution().col_value) if has_point else None
    is_optimal = status == highspy.HighsModelStatus.kOptimal
    if not data.integer.any():
        return point, info.objective_function_value if is_optimal else -np.inf
    has_bound = is_optimal or status == highspy.HighsModelStatus.kTimeLimit
    return point, info.mip_dual_bound if has_bound else -np.inf


def _scip(data: EngineData, gap: float, seconds: float, is_brief: bool) -> tuple[Array | None, float]:
    engine = Scip(data.low, data.high, data.integer, data.options)
    x = engine.x
    _add_rows(engine, data)
    _add_cones(engine.model, data.cones, x[len(x) - data.cones.size :])
    _set_objective(engine.model, data, x)
    engine.exclude(data.exclusive)
    if is_brief:
        engine.model.setParams(BRIEF)
    if len(data.exclusive):  # their relaxation is so weak that many such searches have no chance
        engine.run_while_promising(gap, seconds)
    else:
        engine.run(gap, seconds)
    return engine.point, engine.bound


def _add_rows(engine: Scip, data: EngineData) -> None:
    from pyscipopt import quicksum

    A = data.A
    for row in np.flatnonzero(np.isfinite(data.floor) | np.isfinite(data.ceiling)):
        span = slice(A.indptr[row], A.indptr[row + 1])
        total = quicksum(a * engine.x[j] for a, j in zip(A.data[span], A.indices[span]))
        engine.add_row(total, data.floor[row], data.ceiling[row])


def _add_cones(engine: Any, cones: Cones, slacks: list[Any]) -> None:
    from pyscipopt import quicksum

    for head, length in zip(cones.heads, cones.soc):
        tail = slacks[head + 1 : head + length]
        engine.addCons(quicksum(w**2 for w in tail) <= slacks[head] ** 2)
    for first, second, third in cones.triples("exp").T:
        engine.addCons(_exponential_cone(slacks[first], slacks[second], slacks[third]))
    for (first, second, third), alpha in zip(cones.triples("power").T, cones.power):
        engine.addCons(abs(slacks[third]) <= slacks[first] ** alpha * slacks[second] ** (1 - alpha))


def _exponential_cone(x: Any, y: Any, z: Any) -> Any:
    """y exp(x / y) <= z."""
    from pyscipopt import exp, log

    least = y.getLbOriginal()
    if least > 0 and least == y.getUbOriginal():
        return least * exp(x / least) <= z
    # A logarithm would keep y and z from zero, which the cone allows. Adding a member relaxes the cone.
    y = y + SCIP_TOLERANCE / 10
    z = z + SCIP_TOLERANCE / 10
    return x <= y * log(z) - y * log(y)


def _set_objective(engine: Any, data: EngineData, x: list[Any]) -> None:
    """SCIP takes only a linear one, so a variable stands above the quadratic part."""
    from pyscipopt import quicksum

    P = sp.coo_array(data.P)
    above = engine.addVar(lb=0)
    engine.addCons(quicksum(a / 2 * x[i] * x[j] for a, i, j in zip(P.data, P.row, P.col)) <= above)
    engine.setObjective(quicksum(a * variable for a, variable in zip(data.q, x) if a) + above)
