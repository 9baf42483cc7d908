"""The k-th largest entry, typed as the difference of two sums of the largest."""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ...graph.nodes import Kind, Nodes, Terms
from ...graph.normal import simplify


@dataclass(frozen=True, eq=False)
class Largest:
    """The sum of the `count` largest of some entries."""

    entries: Nodes
    count: int

    @classmethod
    def of(cls, atom: Nodes) -> "Largest | None":
        if atom.kind[0] == Kind.MAX:
            return cls(atom.inner(), 1)
        if atom.kind[0] != Kind.OUTPUT:
            return None
        call = atom.inner()
        template = atom.graph.calls[int(call.ids[0])].template
        is_plain = isinstance(template, cp.sum_largest) and template.size == 1 and template.k % 1 == 0
        return cls(call.inner(), min(int(template.k), template.args[0].size)) if is_plain else None

    def has_entries_of(self, other: "Largest") -> bool:
        """A maximum lists each entry once."""
        order = np.unique if 1 in (self.count, other.count) else np.sort
        return np.array_equal(order(self.entries.ids), order(other.entries.ids))


@dataclass(frozen=True, eq=False)
class OrderStatistic:
    """The term at `added` less that at `subtracted`: the largest of the entries once so many are `dropped`."""

    added: int
    subtracted: int
    entries: Nodes
    dropped: int


def order_statistics(terms: Terms, atoms: Nodes) -> Iterator[OrderStatistic]:
    """Pairs of terms in one sum, each term in one pair at most. `atoms` are the terms' own nodes."""
    has_call = terms.spread(terms.any(atoms.kind == Kind.OUTPUT))
    candidates = np.flatnonzero(has_call & np.isin(atoms.kind, (Kind.MAX, Kind.OUTPUT))).tolist()
    sums = {place: found for place in candidates if (found := Largest.of(atoms[[place]]))}
    added = {place: own for place, own in sums.items() if terms.weight[place] > 0}
    for subtracted in (place for place in sums if terms.weight[place] < 0):
        minus = sums[subtracted]
        for place, plus in added.items():
            is_neighbour = terms.row[place] == terms.row[subtracted] and abs(plus.count - minus.count) == 1
            if is_neighbour and plus.has_entries_of(minus):
                yield _difference(place, plus, subtracted, minus)
                del added[place]
                break


def _difference(added: int, plus: Largest, subtracted: int, minus: Largest) -> OrderStatistic:
    if plus.count > minus.count:
        return OrderStatistic(added, subtracted, plus.entries, minus.count)
    return OrderStatistic(added, subtracted, simplify(-minus.entries), len(minus.entries) - minus.count)
