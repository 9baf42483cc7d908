"""Branch and bound, by HiGHS for linear programs and by SCIP for the rest."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.util import find_spec

import highspy
import numpy as np
import scipy.sparse as sp

from ..arrays import Array
from ..certificates.cones import Conic, Units
from ..certificates.relaxations import EngineBound
from ..errors import NoReformulation
from .base import Context
from .solvers import Standardised

# The engines' tolerances are absolute, so the cost is scaled to be this large.
COST = 1e2
FEASIBILITY = 1e-9


def has_scip() -> bool:
    return find_spec("pyscipopt") is not None


@dataclass(frozen=True, eq=False)
class MixedConic:
    conic: Conic
    integer: Array

    def units(self, size: float | None) -> Units:
        """`size` is the magnitude that the cost is expected to have, if that is known."""
        conic = self.conic
        columns = np.where(self.integer, 1, conic.units.columns)
        rows = np.maximum((abs(conic.A) @ sp.diags_array(columns)).max(axis=1).toarray(), 1e-3 * np.abs(conic.b))
        effects = np.abs(conic.q) * columns + conic.P.diagonal() * columns**2
        typical = float(np.median(effects[effects > 0])) if effects.any() else 1.0
        cost = float(np.clip(size or typical, 1e-4 * typical, 1e4 * typical))
        return Units(columns, conic.cones.balanced(np.where(rows > 0, rows, 1)), cost / COST)

    def fixed(self, x: Array) -> Conic:
        """The convex program with the integers at their values in x, for which their columns stand idle."""
        conic, whole, keep = self.conic, np.round(x) * self.integer, sp.diags_array(1.0 * ~self.integer)
        b = conic.b - conic.A @ whole
        b[np.abs(b) < 1e-12 * (abs(conic.A) @ np.abs(whole))] = 0
        P, q = sp.csr_array(keep @ conic.P @ keep), (conic.q + conic.P @ whole) * ~self.integer
        return replace(conic, P=P, q=q, c=conic.cost(whole), A=sp.csr_array(conic.A @ keep), b=b)

    def search(self, context: Context, size: float | None = None) -> tuple[Array | None, EngineBound]:
        conic, units = self.conic, self.units(size)
        is_linear = conic.cones.is_polyhedral and not conic.P.nnz
        if len(conic.cones.psd):
            raise NoReformulation("No engine here searches over integers under a semidefinite constraint.")
        if not is_linear and not has_scip():
            raise NoReformulation("SCIP could search this problem exactly: install PySCIPOpt, the `search` extra.")
        # The engines measure their gap without the constant, so only a tiny one is safe where that is large.
        gap = context.tolerance / 20 * min(1.0, (size or 0) / (abs(conic.c) or np.inf) or (conic.c == 0))
        x, value = (_highs if is_linear else _scip)(self, Standardised(conic, units), gap, max(context.remaining, 1e-2))
        bound = EngineBound("HiGHS" if is_linear else "SCIP", value * units.cost + conic.c, 1e-6 * units.cost)
        return None if x is None else x * units.columns, bound


def _highs(program: MixedConic, data: Standardised, gap: float, seconds: float) -> tuple[Array | None, float]:
    engine, A, n = highspy.Highs(), sp.csr_array(data.A), len(data.q)
    options = {"output_flag": False, "mip_rel_gap": gap, "mip_abs_gap": 0.0, "time_limit": seconds}
    for name, value in {**options, "mip_feasibility_tolerance": FEASIBILITY}.items():
        engine.setOptionValue(name, value)
    every = np.arange(n, dtype=np.int32)
    engine.addVars(n, np.full(n, -np.inf), np.full(n, np.inf))
    engine.changeColsCost(n, every, data.q)
    engine.changeColsIntegrality(n, every, program.integer.astype(np.uint8))
    lower = np.where(np.arange(len(data.b)) < program.conic.cones.zero, data.b, -np.inf)
    engine.addRows(len(lower), lower, data.b, A.nnz, A.indptr[:-1].astype(np.int32), A.indices.astype(np.int32), A.data)
    _run_until_interrupted(engine)
    status, info, known = engine.getModelStatus(), engine.getInfo(), highspy.HighsModelStatus
    x = np.array(engine.getSolution().col_value) if info.primal_solution_status == 2 else None
    if status == known.kInfeasible:
        return None, np.inf
    value = info.mip_dual_bound if program.integer.any() else info.objective_function_value
    return x, value if status == known.kOptimal or (status == known.kTimeLimit and program.integer.any()) else -np.inf


def _run_until_interrupted(engine: highspy.Highs) -> None:
    """Python sees Ctrl-C only while it runs, so the search goes into a thread of its own."""

    def run() -> None:
        engine.run()
        engine.resetGlobalScheduler(False)  # on Windows, a thread that leaves its workers behind hangs

    engine.HandleUserInterrupt = True
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(run).result()
        finally:
            engine.cancelSolve()


def _scip(program: MixedConic, data: Standardised, gap: float, seconds: float) -> tuple[Array | None, float]:
    import pyscipopt as scip

    engine, cones, A, P = scip.Model(), program.conic.cones, sp.csr_array(data.A), sp.coo_array(data.P)
    engine.hideOutput()
    engine.setParams({"limits/gap": gap, "limits/time": min(seconds, 1e9), "numerics/feastol": 100 * FEASIBILITY})
    x = [engine.addVar(vtype="I" if is_whole else "C", lb=None) for is_whole in program.integer]

    def slack(row: int) -> scip.Expr:
        span = slice(A.indptr[row], A.indptr[row + 1])
        return data.b[row] - scip.quicksum(a * x[j] for a, j in zip(A.data[span], A.indices[span]))

    def named(row: int, is_signed: bool = True) -> scip.Variable:
        variable = engine.addVar(lb=0 if is_signed else None)
        engine.addCons(variable == slack(row))
        return variable

    for row in range(cones.zero + cones.nonneg):
        engine.addCons(slack(row) == 0 if row < cones.zero else slack(row) >= 0)
    for head, length in zip(cones.heads, cones.soc):
        engine.addCons(
            scip.quicksum(named(row, False) ** 2 for row in range(head + 1, head + length)) <= named(head) ** 2
        )
    for first, second, third in cones.triples("exp").T:
        a, b, c = named(first, False), named(second), named(third)
        is_plain = A.indptr[second] == A.indptr[second + 1]
        engine.addCons(
            data.b[second] * scip.exp(a / data.b[second]) <= c if is_plain else a <= b * scip.log(c) - b * scip.log(b)
        )
    for (first, second, third), alpha in zip(cones.triples("power").T, cones.power):
        engine.addCons(abs(named(third, False)) <= named(first) ** alpha * named(second) ** (1 - alpha))
    curved = engine.addVar(lb=0)
    engine.addCons(scip.quicksum(a / 2 * x[i] * x[j] for a, i, j in zip(P.data, P.row, P.col)) <= curved)
    engine.setObjective(scip.quicksum(a * variable for a, variable in zip(data.q, x) if a) + curved)
    try:
        engine.optimize()
    except Exception as error:  # PySCIPOpt raises nothing more specific
        raise NoReformulation(f"SCIP failed: {error}") from error
    status = engine.getStatus()
    if status == "userinterrupt":
        raise KeyboardInterrupt
    point = np.array([engine.getBestSol()[variable] for variable in x]) if engine.getNSols() else None
    if status == "infeasible":
        return None, np.inf
    is_bounded = status in ("optimal", "gaplimit", "timelimit") and engine.getDualbound() > -1e14
    return point, engine.getDualbound() if is_bounded else -np.inf
