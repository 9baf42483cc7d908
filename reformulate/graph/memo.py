"""A table from nodes to nodes, which grows with the graph."""

from typing import Any

import numpy as np

from ..arrays import Array, enlarged


class Memo:
    """A node for each node, or -1 where none is recorded."""

    def __init__(self) -> None:
        self._known = np.zeros(64, np.int32)  # one more than the node; the last is always 0

    def __getitem__(self, ids: Array) -> Array:
        return np.subtract(self._known.take(ids, mode="clip"), 1, dtype=int)

    def keeps(self, ids: Array) -> bool:
        """Whether each of these nodes is recorded as itself."""
        if len(ids) and ids[-1] >= len(self._known):
            return False
        return bool((self[ids] == ids).all())

    def __setitem__(self, ids: Array, nodes: Any) -> None:
        size = int(ids.max(initial=0)) + 2
        if size > len(self._known):
            self._known = enlarged(self._known, size)
        self._known[ids] = nodes + 1
