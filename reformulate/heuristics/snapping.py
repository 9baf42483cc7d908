"""Makes zeros and repeated values exact."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ..arrays import Array, largest
from ..forms.counts import zero_sets
from ..graph.model import Model
from ..graph.nodes import Kind


def snapped(model: Model, x: Array) -> Iterator[Array]:
    """The point with the entries and differences under a count or a kink set to zero, at two ideas of what is small."""
    parts = model.parts()
    inner = parts[(parts.kind == Kind.NONZERO) | (parts.kind == Kind.ABS)].children().node
    zeros = zero_sets(parts.at(inner)) if len(inner) else None
    entries = parts.at(inner[parts.at(inner).is_affine()] if zeros is None else zeros.node)
    if not len(entries):
        return
    A, b = entries.affine(model.variables)
    first, counts, n = A.indptr[:-1], np.diff(A.indptr), len(x)
    data, column = np.append(A.data, [1, 1]), np.append(A.indices, [0, 0])
    is_pair = (counts == 2) & (b == 0) & (data[first] == -data[first + 1])
    for noise in (1e-9, 1e-6):
        is_small = np.abs(A @ x + b) <= noise * (largest(x) or 1) * np.abs(data[first])
        tied, pinned = first[is_small & is_pair], is_small & (counts == 1)
        part = connected_components(sp.csr_array((np.ones(len(tied)), (column[tied], column[tied + 1])), (n, n)))[1]
        level = np.bincount(part, x) / np.bincount(part)
        level[part[column[first[pinned]]]] = -b[pinned] / data[first[pinned]] + 0.0
        if not np.array_equal(level[part], x):
            yield level[part]
