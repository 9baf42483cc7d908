"""Makes zeros and repeated values exact."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ..arrays import Array, largest
from ..forms.counts import zero_sets
from ..graph.model import Model
from ..graph.nodes import Kind, Nodes

NOISES = (1e-9, 1e-6)  # two ideas of what is small, as shares of the largest entry


def snapped(model: Model, x: Array) -> Iterator[Array]:
    """The point with the small entries and differences under a count or a kink set to zero."""
    entries = _under_counts_and_kinks(model)
    if not len(entries):
        return
    A, b = entries.affine(model.variables)
    # The first two terms of each entry. The padding lets them be read from an entry that has fewer.
    first = A.indptr[:-1]
    weights = np.append(A.data, [1, 1])
    columns = np.append(A.indices, [0, 0])
    weight = weights[first]
    variable = columns[first]
    partner = columns[first + 1]

    is_single = np.diff(A.indptr) == 1
    is_difference = (np.diff(A.indptr) == 2) & (b == 0) & (weight == -weights[first + 1])
    for noise in NOISES:
        is_small = np.abs(A @ x + b) <= noise * (largest(x) or 1) * np.abs(weight)
        is_tied = is_small & is_difference
        is_pinned = is_small & is_single
        cluster = _clusters(variable[is_tied], partner[is_tied], len(x))
        levels = np.bincount(cluster, x) / np.bincount(cluster)
        levels[cluster[variable[is_pinned]]] = -b[is_pinned] / weight[is_pinned] + 0.0  # which turns -0 into 0
        if not np.array_equal(levels[cluster], x):
            yield levels[cluster]


def _under_counts_and_kinks(model: Model) -> Nodes:
    """Affine expressions at whose zeros a count or an absolute value vanishes."""
    parts = model.parts()
    is_count_or_kink = (parts.kind == Kind.NONZERO) | (parts.kind == Kind.ABS)
    inner = parts.at(parts[is_count_or_kink].children().node)
    zeros = zero_sets(inner) if len(inner) else None
    return inner[inner.is_affine()] if zeros is None else parts.at(zeros.node)


def _clusters(first: Array, second: Array, count: int) -> Array:
    """A label for each variable, shared by those that these pairs link."""
    links = sp.csr_array((np.ones(len(first)), (first, second)), (count, count))
    return connected_components(links)[1]
