"""Local improvement as a program of its own."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...certificates.proof import WithinRange
from ...graph.model import Model
from ...heuristics.improve import Improver, random_starts
from ...programs.contract import Context, Finding, SelfSolving
from .curve_fit import levenberg_marquardt


@dataclass(eq=False)
class LocalSearch(SelfSolving):
    """Before any program for a hard problem, one batch of seeded starts has been tried. This is a larger one."""

    model: Model

    narrows_gap = True
    seeks_bound = False

    def direct(self, context: Context) -> Iterator[Finding]:
        least, _ = self.model.ranges.of(self.model.objective)
        yield Finding(proof=WithinRange(least.item()))
        yield from self._fitted(context)
        improver = Improver(self.model, context)
        for x in improver.solutions(random_starts(self.model, batch=1), context.deadline):
            yield Finding(x, is_local=True)
        yield from self._fitted(context)

    def _fitted(self, context: Context) -> Iterator[Finding]:
        start = context.incumbent()
        if start is not None and context.remaining > 0 and not self.model.integer.any():
            yield Finding(levenberg_marquardt(self.model, start))
