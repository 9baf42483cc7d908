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
        accepted, accepted_loss = search.nearest()
        free, free_losses = search.losses.minimum()
        pays_to_mismatch = search.cost(float(free_losses.sum())) + search.price < search.cost(accepted_loss)
        yield Finding(free if pays_to_mismatch else accepted, NoNearerLeaf(search, accepted_loss))
