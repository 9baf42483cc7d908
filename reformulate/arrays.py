"""Array types and the few array idioms that every floor uses."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import scipy.sparse as sp

from .errors import TooLarge

Array: TypeAlias = npt.NDArray[Any]
Sparse: TypeAlias = sp.csr_array
Run: TypeAlias = range | Array  # integers, which need no array where they are consecutive

EPS = float(np.finfo(float).eps)
TINY = float(np.finfo(float).tiny)
CHUNK = 2**15  # so many entries, and the temporaries made from them, stay in the processor's cache
MANY = 1000  # entries, past which it pays to look for a pattern
MOST_ENTRIES = 200_000_000  # of any one array that is built


def require_room(entries: float, limit: int = MOST_ENTRIES) -> None:
    """Refuse before allocating: an operating system that overcommits would kill the process instead."""
    if entries > limit:
        raise TooLarge(f"The problem is too large: it needs an array of {entries:,.0f} entries, past {limit:,}.")


def dense(value: Any) -> Array:
    if not sp.issparse(value):
        return np.asarray(value)
    require_room(np.prod(value.shape, dtype=float))
    return value.toarray()


def sparse(value: Any) -> Sparse:
    """`sp.csr_array`, without its detour through coordinates for a dense matrix."""
    if type(value) is not np.ndarray:
        return sp.csr_array(value)
    kept = value != 0
    columns = np.broadcast_to(np.arange(value.shape[1]), value.shape)[kept]
    return sp.csr_array((value[kept], columns, np.append(0, kept.sum(axis=1).cumsum())), value.shape)


def entry_rows(matrix: Sparse) -> Array:
    """The row of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def rescaled(matrix: Sparse, rows: Array | float, columns: Array) -> Sparse:
    """`diag(rows) @ matrix @ diag(columns)`, in one pass."""
    factors = np.broadcast_to(rows, matrix.shape[0]).repeat(np.diff(matrix.indptr)) * columns[matrix.indices]
    return sp.csr_array((matrix.data * factors, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def largest(value: Any) -> float:
    """The largest magnitude in an array, or 0 if it is empty."""
    return float(np.abs(value.data if sp.issparse(value) else value).max(initial=0.0))


def chunks(size: int) -> list[slice]:
    """Slices that cover so many entries. There is always at least one."""
    return [slice(start, start + CHUNK) for start in range(0, size or 1, CHUNK)]


def by_chunks(function: Callable[..., Array], *arrays: Array) -> Array:
    """A function that treats each place on the last axis by itself, applied to a chunk of places at a time."""
    size = arrays[0].shape[-1]
    first = function(*(array[..., :CHUNK] for array in arrays))
    if size <= CHUNK:
        return first
    result = np.empty((*first.shape[:-1], size), first.dtype)
    result[..., :CHUNK] = first
    for chunk in chunks(size)[1:]:
        result[..., chunk] = function(*(array[..., chunk] for array in arrays))
    return result


def repeated(value: float, size: int) -> Array:
    """`np.full`, for reading only: a long one takes no memory."""
    one = np.array((value,))
    if size <= MANY:
        return one.repeat(size)
    one.setflags(write=False)
    return np.ndarray(size, one.dtype, one, strides=(0,))


def where(mask: Array) -> Array | slice:
    """The mask; or a slice, which copies nothing, if a long one is set on a single stretch."""
    if len(mask) < MANY:
        return mask
    first = int(mask.argmax())
    stretch = slice(first, first + np.count_nonzero(mask))
    return stretch if mask[stretch].all() else mask


def as_run(ids: Run) -> Run:
    """A range, if the integers are consecutive."""
    if isinstance(ids, range) or not len(ids):
        return ids
    run = range(ids[0], ids[-1] + 1)
    is_consecutive = len(run) == len(ids) and (len(ids) < 3 or (ids[1:] > ids[:-1]).all())
    return run if is_consecutive else ids


def as_index(run: Run) -> slice | Array:
    return slice(run.start, run.stop) if isinstance(run, range) else run


def spelled_out(run: Run) -> Array:
    return np.arange(run.start, run.stop) if isinstance(run, range) else run


def enlarged(array: Array, size: int) -> Array:
    """A copy with room for twice so many entries."""
    larger = np.zeros(2 * size, array.dtype)
    larger[: len(array)] = array
    return larger


def starts(counts: Array) -> Array:
    """Where each run begins when runs of these lengths lie end to end."""
    return counts.cumsum() - counts


def spans(first: Array, counts: Array) -> Array:
    """The ranges `first[i] : first[i] + counts[i]`, end to end."""
    require_room(total := counts.sum())
    return (first - starts(counts)).repeat(counts) + np.arange(total)


def distinct(values: Array) -> Array:
    """`np.unique` by sorting, which is faster than its hashing."""
    values = np.sort(values, axis=None)
    is_new = values[1:] != values[:-1]
    return values if is_new.all() else np.concatenate([values[:1], values[1:][is_new]])


def positions(ordered: Array, values: Array) -> Array:
    """Where each value stands in a sorted array of distinct integers that holds it."""
    if len(ordered) and ordered[-1] - ordered[0] == len(ordered) - 1:
        return values - ordered[0]
    if not len(ordered) or ordered[-1] - ordered[0] >= 8 * len(values):
        return np.searchsorted(ordered, values)
    table = np.empty(ordered[-1] - ordered[0] + 1, int)
    table[ordered - ordered[0]] = np.arange(len(ordered))
    return table[values - ordered[0]]


def product(left: Sparse, right: Sparse) -> Sparse:
    """`left @ right`, through BLAS where the rows and columns that take part are nearly full."""
    work = np.diff(right.indptr)[left.indices].sum()
    require_room(min(work, left.shape[0] * right.shape[1]))
    if work < max(1e6, 10 * (left.nnz + left.shape[1])) or left.dtype == bool:
        return left @ right
    inner = _columns_in_use(left)
    reached = right[inner]
    columns = _columns_in_use(reached)
    if 30 * work < left.shape[0] * len(inner) * len(columns):
        return left @ right
    block = sparse(dense(left[:, inner]) @ dense(reached[:, columns]))
    return sp.csr_array((block.data, columns[block.indices], block.indptr), (left.shape[0], right.shape[1]))


def _columns_in_use(matrix: Sparse) -> Array:
    return np.flatnonzero(np.bincount(matrix.indices))


def column_products(matrix: Sparse) -> Array:
    """`matrix.T @ matrix` as a full array, through BLAS where that is less work."""
    work = np.sum(np.diff(matrix.indptr).astype(float) ** 2)
    is_full = 30 * work > matrix.shape[0] * matrix.shape[1] ** 2
    factor = dense(matrix) if is_full else matrix
    return dense(factor.T @ factor)


def narrowed(mask: Array, holds: Array) -> Array:
    """The mask, cleared where a further test fails. `holds` has one entry for each that is set."""
    result = mask.copy()
    result[mask] = holds
    return result
