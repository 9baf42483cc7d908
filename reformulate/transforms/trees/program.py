"""Projection onto a tree's leaves."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...programs.contract import Context, Finding, Program
from .proof import NoNearerLeaf, TreeSearch


@dataclass(eq=False)
class NearestLeaf(Program):
    search: TreeSearch

    def direct(self, context: Context) -> Iterator[Finding]:
        search = self.search
        (accepted, loss), (free, least) = search.nearest(), search.losses.minimum()
        pays = search.cost(float(least.sum())) + search.price < search.cost(loss)
        yield Finding(free if pays else accepted, NoNearerLeaf(search, loss))
