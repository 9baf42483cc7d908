"""From an engine's point to the model's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ...arrays import Array
from ...certificates.duals import Farkas
from ...programs.conic import findings
from ...programs.contract import Context, Finding
from .incumbent import Incumbent
from .mixed_conic import MixedConic


@dataclass(frozen=True, eq=False)
class Outcome:
    """A program, and the engine's point `x` in it, if any.

    origin        What the program's first columns, which are the model's variables, count from.
    is_all_whole  Whether those are all integers.
    wide, narrow  How far each row is to be tightened to keep clear of a jump: for an engine, and for a convex solve.
    """

    program: MixedConic
    origin: Array
    is_all_whole: bool
    wide: Array
    narrow: Array
    x: Array | None = None

    def refutations(self, context: Context) -> Iterator[Farkas]:
        """Proofs that even the continuous relaxation has no point."""
        for found in islice(findings(self.program.conic, context), 1):
            if isinstance(found.proof, Farkas):
                yield found.proof

    def points(self, context: Context) -> Iterator[Array]:
        return (found.point for found in self.findings(context) if found.point is not None)

    def findings(self, context: Context) -> Iterator[Finding]:
        """The engine's point, and then one near it in case the engine had only a relaxation."""
        if self.x is None:
            return
        x = self._rounded(self.x)
        yield Finding(self._back(x), is_rough=True)
        yield from map(Finding, self._sharpened(x, context))
        if len(self.program.conic.cones.psd):  # what follows takes an engine
            return
        yield from map(Finding, self._clear_of_jumps(x, context))
        has_big_ms = not len(self.program.exclusive)
        near = self.program.search_near(x, context) if has_big_ms and context.remaining > 0 else None
        if near is not None:
            yield from map(Finding, self._sharpened(self._rounded(near), context))

    def _sharpened(self, x: Array, context: Context) -> Iterator[Array]:
        """An engine's point is good to its own tolerance, so the continuous part is solved again, even if late.

        Should that fail, the point itself follows, to be repaired.
        """
        if not self.is_all_whole:
            yield from map(self._back, self.program.polished(x, _with_overtime(context)))
        yield self._back(x)

    def _clear_of_jumps(self, x: Array, context: Context) -> Iterator[Array]:
        """The engine's point may lie on the wrong side of a jump. Its integers may even need it to."""
        yield from self._nudged(x, context)
        if self.wide.any() and context.remaining > 0:
            y, _ = self.program.tightened_by(self.wide).search(context, Incumbent())
            if y is not None:
                yield self._back(y)
                yield from self._nudged(self._rounded(y), context)

    def _nudged(self, x: Array, context: Context) -> Iterator[Array]:
        if self.narrow.any():
            yield from map(self._back, self.program.tightened_by(self.narrow).polished(x, _with_overtime(context)))

    def _back(self, x: Array) -> Array:
        return self.origin + self._rounded(x)[: len(self.origin)]

    def _rounded(self, x: Array) -> Array:
        return np.where(self.program.integer, np.round(x), x)


def _with_overtime(context: Context) -> Context:
    return replace(context, deadline=context.deadline + 1)
