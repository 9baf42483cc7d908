"""Nodes by their hashes."""

from itertools import repeat

import numpy as np

from ..arrays import MANY, Array


class Interned:
    """A dictionary for batches of a few hashes, and sorted arrays for long ones, on which it is slow."""

    def __init__(self) -> None:
        self._recent: dict[int, int] = {}
        self._sorted: list[tuple[Array, Array]] = []  # hashes and their nodes; each under half as long as the last

    def find(self, hashes: Array) -> Array:
        """The node with each hash, or -1."""
        if len(hashes) <= MANY:
            ids = np.fromiter(map(self._recent.get, hashes.tolist(), repeat(-1)), int, len(hashes))
        else:
            self._file_recent()
            ids = np.full(len(hashes), -1)
        if not self._sorted:
            return ids
        order = np.argsort(hashes)  # so that each search runs through memory once
        wanted = hashes[order]
        for known, nodes in self._sorted:
            places = np.searchsorted(known[:-1], wanted)
            is_found = known[places] == wanted
            ids[order[is_found]] = nodes[places[is_found]]
        return ids

    def record(self, hashes: Array, ids: Array) -> None:
        """For distinct hashes that are new."""
        if len(hashes) <= MANY:
            self._recent.update(zip(hashes.tolist(), ids.tolist()))
        else:
            self._file(hashes, ids)

    def _file_recent(self) -> None:
        if self._recent:
            self._file(np.fromiter(self._recent, np.uint64), np.fromiter(self._recent.values(), int))
            self._recent.clear()

    def _file(self, hashes: Array, ids: Array) -> None:
        order = np.argsort(hashes)
        hashes = hashes[order]
        ids = ids[order]
        while self._sorted and len(self._sorted[-1][0]) <= 2 * len(hashes):
            known, nodes = self._sorted.pop()
            hashes = np.append(known, hashes)
            order = np.argsort(hashes, kind="stable")  # which merges two sorted runs in one pass
            hashes = hashes[order]
            ids = np.append(nodes, ids)[order]
        self._sorted.append((hashes, ids))
