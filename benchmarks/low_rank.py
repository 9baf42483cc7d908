"""The nearest matrix of limited rank, against the singular value decomposition."""

import numpy as np
import scipy.linalg as sla

from problems.spectra import LowRank

from .race import Race, certified, race


@race
def low_rank(rng: np.random.Generator) -> Race:
    data = LowRank(rng, (2000, 1000), 10)

    def by_svd() -> float:
        return float(np.sum(sla.svd(data.Y, full_matrices=False)[1][10:] ** 2))

    return Race("rank 10 of 2,000 × 1,000", "`scipy.linalg.svd`", 2, certified(data.typed_with_rank), by_svd)
