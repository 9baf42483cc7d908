"""Chooses a local method by the problem's form, and runs it from given or seeded starts."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..arrays import Array
from ..atoms.base import NonconvexAtom
from ..certificates.statement import CHECKED_CONES
from ..forms.counts import Counts
from ..forms.whole import whole_range
from ..graph.model import Model
from ..graph.nodes import Kind
from ..programs.contract import Context
from .descent import Descent
from .repair import tidy
from .reweighting import Reweighting
from .supports import SupportSearch

MOST_NODES = 2_000_000


def obstacle(model: Model) -> str | None:
    """Why local methods cannot work on this model, if they cannot."""
    if model.graph.size > MOST_NODES or not len(model.variables):
        return f"local methods take from one variable up to {MOST_NODES:,} operations"
    atoms = [model.graph.calls[node].template for node in model.parts(Kind.CALL).ids]
    if names := [type(atom).__name__ for atom in atoms if isinstance(atom, NonconvexAtom)]:
        return f"{names[0]} has no slope to follow"
    names = [cone.name for cone in model.memberships if cone.name not in CHECKED_CONES]
    return f"local methods cannot keep a {names[0]} constraint" if names else None


def random_starts(model: Model, batch: int) -> Iterator[Array]:
    """Points in the variables' ranges, at several scales where those are open. A larger problem gets fewer."""
    rng, (low, high) = np.random.default_rng(batch), model.ranges.of(model.variables)
    is_boxed, n = np.isfinite(high - low), len(low)
    for k in range(int(np.clip((600 if batch == 0 else 2000) / (n + 30), 2, 40))):
        spread = rng.normal(size=n) * (1, 10, 0.3, 100)[k % 4]
        open_ended = np.where(
            np.isfinite(low), low + np.abs(spread), np.where(np.isfinite(high), high - np.abs(spread), spread)
        )
        inside = low + (high - low) * (rng.random(n) if k or batch else 0.5 + 0.01 * rng.random(n))
        yield np.where(is_boxed & (k % 4 != 2), inside, np.clip(np.where(is_boxed, spread * 3, open_ended), low, high))


class Improver:
    def __init__(self, model: Model, context: Context) -> None:
        self.model, self.context = (model := model.normal), context
        self.method: Callable[[Array, Array], Array]
        counts, kinds = Counts.of(model), model.graph.kind[model.graph.below(model.objective.ids)]
        self.descent = self.method = Descent(model, context, None if counts is None else counts.rows)
        is_kinked = np.isin(kinds, (Kind.ABS, Kind.MAX, Kind.NONZERO)).any() or model.memberships
        self.starts = None
        if counts is not None and len(counts.limits) and (supports := SupportSearch(model, counts, context)).is_usable:
            self.method, self.starts = supports, 4
        elif is_kinked and not model.integer.any() and (reweighting := Reweighting(model, context)).is_usable:
            self.method, self.starts = reweighting, 4

    def __call__(self, starts: Iterable[Array], is_fresh: bool = False) -> Iterator[Array]:
        """Local solutions. Fresh starts are a batch of seeded ones, which costlier methods cut short."""
        model, starts = self.model, list(starts)[: self.starts]
        if is_fresh and isinstance(self.method, SupportSearch):  # the dense solution's large entries are a good guess
            starts[:2] = (self.descent(start, ~model.integer) for start in starts[:2])
        elif is_fresh and isinstance(self.method, Reweighting):  # from zero, the first round is the lasso
            starts[0] = np.clip(0, self.descent.low, self.descent.high)
        for start in starts:
            if self.context.remaining > 0 and np.isfinite(start).all():
                x = self._neighbours(tidy(model, start)) if model.integer.any() else start
                yield self.method(x, ~model.integer)

    def _neighbours(self, x: Array) -> Array:
        """Move one integer at a time, while that lowers the violation, or else the cost."""
        descent, whole = self.descent, np.flatnonzero(self.model.integer)
        low, high = whole_range(descent.low, descent.high)
        x = np.where(self.model.integer, np.clip(x, low, high), x)
        merit = descent.measure(x)[::-1]
        for _ in range(max(1, min(20, 2000 // len(whole)))):
            before = merit
            for k, move in ((k, move) for k in whole[:2000] for move in (1, -1)):
                if low[k] <= x[k] + move <= high[k] and self.context.remaining > 0:
                    trial = x + move * (np.arange(len(x)) == k)
                    if (new := descent.measure(trial)[::-1]) < merit:
                        x, merit = trial, new
            if merit == before:
                break
        return x
