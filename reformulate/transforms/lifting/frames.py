"""A square matrix has orthonormal rows exactly when it has orthonormal columns. Only one may keep a symmetry."""

from collections.abc import Iterator

import numpy as np

from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import simplify, unit_multiples


def with_frames_turned(model: Model) -> Iterator[Model]:
    """The model with G Gᵀ == I for each of its square orthogonal matrices G, and then with Gᵀ G == I."""
    squares = [left for left, right, _ in model.graph.matrix_products if np.array_equal(left.ids, right.ids.T)]
    squares = [each for each in squares if 1 < len(each) == each.ids.shape[1] and np.all(each.kind == Kind.VARIABLE)]
    if not squares:
        return
    order = len(squares[0])
    by_rows = [each.ids if each.ids[0, 1] < each.ids[1, 0] else each.ids.T for each in squares if len(each) == order]
    frames = model.rows.at(np.unique(by_rows, axis=0))
    statements = [_orthonormal_rows(frames), _orthonormal_rows(frames.at(frames.ids.swapaxes(1, 2)))]
    stated = np.where(model.equal, _keys(model.rows), -1)
    keys = np.array([_keys(each) for each in statements])
    is_orthogonal = np.isin(keys, stated).all(axis=2).any(axis=0)
    others = model.keeping(~np.isin(stated, keys[:, is_orthogonal]))
    for rows in statements if is_orthogonal.any() else ():
        yield others.adding(rows[is_orthogonal].reshape(-1), equal=True)


def _orthonormal_rows(frames: Nodes) -> Nodes:
    """For each matrix, the upper triangle of G Gᵀ - I."""
    i, j = np.triu_indices(frames.ids.shape[1])
    return simplify((frames[:, i] * frames[:, j]).reduce() - 1.0 * (i == j))


def _keys(rows: Nodes) -> np.ndarray:
    """The same for rows that are multiples of each other."""
    flat = rows.reshape(-1)
    return np.minimum(unit_multiples(flat).ids, unit_multiples(-flat).ids).reshape(rows.ids.shape)
