"""Chooses a local method by the problem's form, and runs it from given or seeded starts."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from ..arrays import Array
from ..atoms.base import NonconvexAtom
from ..forms.counts import Counts
from ..graph.model import Model
from ..graph.nodes import Kind
from ..programs.contract import Context
from .convex_steps import ConvexSteps
from .descent import Descent
from .repair import tidy
from .reweighting import Reweighting
from .supports import SupportSearch

MOST_NODES = 4_000_000
COSTLY_STARTS = 4  # for a method that solves many problems from each
MANY_VARIABLES = 500
SPREADS = (1, 10, 0.3, 100)  # of random starts, in turn


def obstacle(model: Model) -> str | None:
    """Why local methods cannot work on this model, if they cannot."""
    if not 0 < len(model.variables) <= MOST_NODES or model.size > MOST_NODES:
        return f"local methods take from one variable up to {MOST_NODES:,} operations"
    atoms = [model.graph.calls[node].template for node in model.parts(Kind.CALL).ids]
    if names := [type(atom).__name__ for atom in atoms if isinstance(atom, NonconvexAtom)]:
        return f"{names[0]} has no slope to follow"
    names = [cone.name for cone in model.memberships if not cone.is_checked_cone]
    return f"local methods cannot keep a {names[0]} constraint" if names else None


def random_starts(model: Model, batch: int) -> Iterator[Array]:
    """Points in the variables' ranges, at several scales where those are open. A larger problem gets fewer."""
    rng = np.random.default_rng(batch)
    low, high = model.ranges.of(model.variables)
    is_boxed = np.isfinite(high - low)
    n = len(low)
    effort = 600 if batch == 0 else 2000
    count = int(np.clip(effort / (n + 30), 2, 40))
    for k in range(count):
        spread = SPREADS[k % len(SPREADS)]
        draws = rng.normal(size=n) * spread
        shares = rng.random(n)
        if k == 0 and batch == 0:  # the very first start is near the middle
            shares = 0.5 + 0.01 * shares
        in_box = low + (high - low) * shares
        if spread == min(SPREADS):  # boxed variables are tried near zero too, however wide their boxes
            in_box = np.clip(3 * draws, low, high)
        from_ends = [low + np.abs(draws), high - np.abs(draws)]
        open_ended = np.select([np.isfinite(low), np.isfinite(high)], from_ends, draws)
        yield np.where(is_boxed, in_box, np.clip(open_ended, low, high))


class Improver:
    """The local method that suits a model."""

    def __init__(self, model: Model, context: Context) -> None:
        self.model = model.normal
        self.context = context.without_solver()  # a copy, whose deadline each round sets
        counts = Counts.of(self.model)
        self.descent = Descent(self.model, self.context, None if counts is None else counts.rows)
        self.method = self._best_method(counts)

    def _best_method(self, counts: Counts | None) -> Descent | SupportSearch | Reweighting | ConvexSteps:
        model = self.model
        if counts is not None and len(counts.limits):
            supports = SupportSearch(model, counts, self.descent, self.context)
            if supports.is_usable:
                return supports
        kinds = model.graph.kind[model.graph.below(model.objective.ids)]
        is_kinked = np.isin(kinds, (Kind.ABS, Kind.MAX, Kind.NONZERO)).any() or model.memberships
        if model.integer.any():
            return self.descent
        reweighting = Reweighting.of(model, self.context) if is_kinked else None
        return reweighting or ConvexSteps.of(model, self.context) or self.descent

    @property
    def starts_to_agree(self) -> float:
        """How many must lead to one point for it to count as settled. Those of plain descent are cheap, so all run."""
        if self.method is self.descent:
            return np.inf
        if len(self.model.variables) >= MANY_VARIABLES:
            return 2
        return 5 if isinstance(self.method, SupportSearch) else 3  # its dense guesses tend to agree, right or wrong

    def solutions(self, starts: Iterable[Array], deadline: float, is_fresh: bool = False) -> Iterator[Array]:
        """Local solutions. Fresh starts are seeded ones, of which some methods have better."""
        self.context.deadline = deadline
        is_free = ~self.model.integer
        starts = list(starts if self.method is self.descent else islice(starts, COSTLY_STARTS))
        if is_fresh and isinstance(self.method, Reweighting):  # from zero, the first round is the lasso
            starts[0] = np.clip(0, self.descent.low, self.descent.high)
        for k, start in enumerate(starts):
            if self.context.remaining <= 0 or not np.isfinite(start).all():
                continue
            if is_fresh and k < 2 and isinstance(self.method, SupportSearch):
                start = self.method.dense_guess(start, is_free)
            if self.model.integer.any():
                start = tidy(self.model, start)
            x = self.method(start, is_free)
            if np.isfinite(x).all():
                yield x
