"""HiGHS, without CVXPY in between."""

from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np

from ..arrays import Array, Sparse


def loaded_highs(q: Array, A: Sparse, floor: Array, ceiling: Array, low: Array, high: Array) -> highspy.Highs:
    """A silent engine that is to minimise q'x with floor <= Ax <= ceiling and low <= x <= high."""
    engine = highspy.Highs()
    engine.setOptionValue("output_flag", False)
    height, width = A.shape
    engine.addVars(width, low, high)
    engine.changeColsCost(width, np.arange(width, dtype=np.int32), q)
    row_starts = A.indptr[:-1].astype(np.int32)
    engine.addRows(height, floor, ceiling, A.nnz, row_starts, A.indices.astype(np.int32), A.data)
    return engine


def run_until_interrupted(engine: highspy.Highs) -> None:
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
