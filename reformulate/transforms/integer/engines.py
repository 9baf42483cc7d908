"""Branch and bound, by HiGHS for linear programs and by SCIP for the rest."""

import ctypes
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from threading import Lock

import highspy
import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...certificates.cones import Cones
from ...errors import NoReformulation

HIGHS_TOLERANCE = 1e-9
# In trouble SCIP asks SoPlex for a thousandth of its tolerance. Below 1e-10 that prints a refusal on the terminal.
SCIP_TOLERANCE = 2.0**-23
SCIP_NO_BOUND = -1e14  # near where its numbers count as huge, and far outside what it is handed
SCIP_SETTINGS = {
    "numerics/feastol": SCIP_TOLERANCE,
    "numerics/dualfeastol": SCIP_TOLERANCE,
    "propagating/obbt/dualfeastol": SCIP_TOLERANCE,
    "constraints/nonlinear/tightenlpfeastol": False,
}
_SCIP_PRINTER = Lock()


def has_scip() -> bool:
    return find_spec("pyscipopt") is not None


@dataclass(frozen=True, eq=False)
class EngineData:
    """Minimise x'Px/2 + q'x with floor <= Ax <= ceiling and low <= x <= high.

    The last columns lie in `cones`, which has no linear part. Its second-order cones are ‖w‖ <= t.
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

    @property
    def engine(self) -> str:
        return "SCIP" if self.cones.size or self.P.nnz else "HiGHS"

    def search(self, gap: float, seconds: float) -> tuple[Array | None, float]:
        """The engine's best point, and its bound."""
        if self.engine == "SCIP" and not has_scip():
            raise NoReformulation("SCIP could search this problem exactly: install PySCIPOpt, the `search` extra.")
        return (_scip if self.engine == "SCIP" else _highs)(self, gap, max(seconds, 1e-2))


def _highs(data: EngineData, gap: float, seconds: float) -> tuple[Array | None, float]:
    engine, A, n = highspy.Highs(), data.A, len(data.q)
    options = {"output_flag": False, "mip_rel_gap": gap, "mip_abs_gap": 0.0, "time_limit": seconds}
    for name, value in {**options, "mip_feasibility_tolerance": HIGHS_TOLERANCE}.items():
        engine.setOptionValue(name, value)
    every = np.arange(n, dtype=np.int32)
    engine.addVars(n, data.low, data.high)
    engine.changeColsCost(n, every, data.q)
    engine.changeColsIntegrality(n, every, data.integer.astype(np.uint8))
    pointers, columns = A.indptr[:-1].astype(np.int32), A.indices.astype(np.int32)
    engine.addRows(A.shape[0], data.floor, data.ceiling, A.nnz, pointers, columns, A.data)
    _run_until_interrupted(engine)
    status, info, known = engine.getModelStatus(), engine.getInfo(), highspy.HighsModelStatus
    x = np.array(engine.getSolution().col_value) if info.primal_solution_status == 2 else None
    if status == known.kInfeasible:
        return None, np.inf
    value = info.mip_dual_bound if data.integer.any() else info.objective_function_value
    return x, value if status == known.kOptimal or (status == known.kTimeLimit and data.integer.any()) else -np.inf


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


@contextmanager
def _without_error_printing(extension: str) -> Iterator[None]:
    """`hideOutput` does not reach the printer of SCIP's errors, which the whole process shares. They are raised too."""
    library = ctypes.PyDLL(extension)
    if not hasattr(library, "SCIPmessageSetErrorPrinting"):  # on Windows, an extension hides the libraries it links
        yield
        return
    with _SCIP_PRINTER:
        library.SCIPmessageSetErrorPrinting(None, None)
        try:
            yield
        finally:
            library.SCIPmessageSetErrorPrintingDefault()


def _scip(data: EngineData, gap: float, seconds: float) -> tuple[Array | None, float]:
    import pyscipopt as scip

    engine, cones, A, P = scip.Model(), data.cones, data.A, sp.coo_array(data.P)
    engine.hideOutput()
    engine.setParams({"limits/gap": gap, "limits/time": min(seconds, 1e9), **SCIP_SETTINGS})
    x = [
        engine.addVar(vtype="I" if is_whole else "C", lb=low, ub=high)
        for is_whole, low, high in zip(data.integer, data.low.clip(-1e20), data.high.clip(None, 1e20))
    ]
    for row in np.flatnonzero(np.isfinite(data.floor) | np.isfinite(data.ceiling)):
        span = slice(A.indptr[row], A.indptr[row + 1])
        total = scip.quicksum(a * x[j] for a, j in zip(A.data[span], A.indices[span]))
        engine.addCons(scip.ExprCons(total, max(data.floor[row], -1e20), min(data.ceiling[row], 1e20)))

    slacks = x[len(x) - cones.size :]
    for head, length in zip(cones.heads, cones.soc):
        engine.addCons(scip.quicksum(w**2 for w in slacks[head + 1 : head + length]) <= slacks[head] ** 2)
    for a, b, c in ([slacks[row] for row in rows] for rows in cones.triples("exp").T):
        if (fixed := b.getLbOriginal()) == b.getUbOriginal() > 0:
            engine.addCons(fixed * scip.exp(a / fixed) <= c)
        else:
            # A logarithm would keep b and c from zero, which the cone allows. Adding a member relaxes the cone.
            b, c = b + SCIP_TOLERANCE / 10, c + SCIP_TOLERANCE / 10
            engine.addCons(a <= b * scip.log(c) - b * scip.log(b))
    for (first, second, third), alpha in zip(cones.triples("power").T, cones.power):
        engine.addCons(abs(slacks[third]) <= slacks[first] ** alpha * slacks[second] ** (1 - alpha))
    curved = engine.addVar(lb=0)
    engine.addCons(scip.quicksum(a / 2 * x[i] * x[j] for a, i, j in zip(P.data, P.row, P.col)) <= curved)
    engine.setObjective(scip.quicksum(a * variable for a, variable in zip(data.q, x) if a) + curved)
    try:
        with _without_error_printing(scip.scip.__file__):
            engine.optimize()
    except Exception as error:  # PySCIPOpt raises nothing more specific
        raise NoReformulation(f"SCIP failed: {error}") from error
    status = engine.getStatus()
    if status == "userinterrupt":
        raise KeyboardInterrupt
    point = np.array([engine.getBestSol()[variable] for variable in x]) if engine.getNSols() else None
    if status == "infeasible":
        return None, np.inf
    is_bounded = status in ("optimal", "gaplimit", "timelimit") and engine.getDualbound() > SCIP_NO_BOUND
    return point, engine.getDualbound() if is_bounded else -np.inf
