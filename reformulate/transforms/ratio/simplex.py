"""A sequence of similar linear programs, each solved from the basis at which the last one ended."""

import highspy
import numpy as np

from ...certificates.conic import Conic
from ...certificates.units import Units
from ...programs.contract import Context
from ...programs.solution import Iterate
from ...programs.solvers import Standardised


class WarmSimplex:
    """The programs must have one shape, and share the given units."""

    def __init__(self, units: Units, context: Context) -> None:
        self._units = units
        self._context = context
        self._basis: highspy.HighsBasis | None = None

    def solve(self, conic: Conic) -> Iterate | None:
        """An optimal vertex, if HiGHS finds one."""
        data = Standardised(conic, self._units)
        engine = highspy.Highs()
        for name, value in {"output_flag": False, "presolve": "off", **self._context.settings("HIGHS")}.items():
            engine.setOptionValue(name, value)
        _load(engine, data, conic.cones.zero)
        if self._basis is not None:
            engine.setBasis(self._basis)
        engine.run()
        if engine.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        self._basis = engine.getBasis()
        found = engine.getSolution()
        return data.iterate(np.array(found.col_value), -np.array(found.row_dual))


def _load(engine: highspy.Highs, data: Standardised, equalities: int) -> None:
    A = data.A
    height, width = A.shape
    unlimited = np.full(width, np.inf)
    engine.addVars(width, -unlimited, unlimited)
    engine.changeColsCost(width, np.arange(width, dtype=np.int32), data.q)
    floor = np.where(np.arange(height) < equalities, data.b, -np.inf)
    engine.addRows(height, floor, data.b, A.nnz, A.indptr[:-1].astype(np.int32), A.indices.astype(np.int32), A.data)
