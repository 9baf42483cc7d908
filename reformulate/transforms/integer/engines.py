"""Branch and bound, by HiGHS for linear programs and by SCIP for the rest."""

import ctypes
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from threading import Lock
from typing import Any

import highspy
import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse
from ...certificates.cones import Cones
from ...errors import NoReformulation, UnfitSolver
from ...programs.highs import loaded_highs, run_until_interrupted

ENGINES = ("HIGHS", "SCIP")
HIGHS_TOLERANCE = 1e-9
# In trouble SCIP asks SoPlex for a thousandth of its tolerance. Below 1e-10 that prints a refusal on the terminal.
SCIP_TOLERANCE = 2.0**-23
SCIP_INFINITY = 1e20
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
    named: str | None = None  # the engine that the user chose
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def engine(self) -> str:
        return "SCIP" if self.cones.size or self.P.nnz or self.named == "SCIP" else "HiGHS"

    def search(self, gap: float, seconds: float) -> tuple[Array | None, float]:
        """The engine's best point, and its bound."""
        seconds = max(seconds, 1e-2)
        if self.engine == "HiGHS":
            return _highs(self, gap, seconds)
        if self.named == "HIGHS":
            raise UnfitSolver("HIGHS searches only linear problems, and this one is not. Name SCIP, or no solver.")
        if not has_scip():
            raise NoReformulation("SCIP could search this problem exactly: install PySCIPOpt, the `search` extra.")
        return _scip(self, gap, seconds)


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

    engine = scip.Model()
    engine.hideOutput()
    engine.setParams({"limits/gap": gap, "limits/time": min(seconds, 1e9), **SCIP_SETTINGS})
    options = {**data.options, **data.options.get("scip_params", {})}  # CVXPY takes them either way
    for name in options.keys() - {"scip_params"}:
        if name not in engine.getParams():
            raise TypeError(f"SCIP has no option {name!r}.")
        engine.setParam(name, options[name])
    x = _add_variables(engine, data)
    _add_rows(engine, data, x)
    _add_cones(engine, data.cones, x[len(x) - data.cones.size :])
    _set_objective(engine, data, x)
    try:
        with _without_error_printing(scip.scip.__file__):
            engine.optimize()
    except Exception as error:  # PySCIPOpt raises nothing more specific
        raise NoReformulation(f"SCIP failed: {error}") from error
    status = engine.getStatus()
    if status == "userinterrupt":
        raise KeyboardInterrupt
    if status == "infeasible":
        return None, np.inf
    point = np.array([engine.getBestSol()[variable] for variable in x]) if engine.getNSols() else None
    is_bounded = status in ("optimal", "gaplimit", "timelimit") and engine.getDualbound() > SCIP_NO_BOUND
    return point, engine.getDualbound() if is_bounded else -np.inf


def _add_variables(engine: Any, data: EngineData) -> list[Any]:
    types = ["I" if is_whole else "C" for is_whole in data.integer]
    lows = np.maximum(data.low, -SCIP_INFINITY)
    highs = np.minimum(data.high, SCIP_INFINITY)
    return [engine.addVar(vtype=vtype, lb=low, ub=high) for vtype, low, high in zip(types, lows, highs)]


def _add_rows(engine: Any, data: EngineData, x: list[Any]) -> None:
    from pyscipopt import ExprCons, quicksum

    A = data.A
    for row in np.flatnonzero(np.isfinite(data.floor) | np.isfinite(data.ceiling)):
        span = slice(A.indptr[row], A.indptr[row + 1])
        total = quicksum(a * x[j] for a, j in zip(A.data[span], A.indices[span]))
        floor = max(data.floor[row], -SCIP_INFINITY)
        ceiling = min(data.ceiling[row], SCIP_INFINITY)
        engine.addCons(ExprCons(total, floor, ceiling))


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
