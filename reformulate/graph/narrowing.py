"""Ranges as narrow as interval arithmetic can make them, for a search that has time to spend on that."""

import numpy as np

from ..arrays import Array
from ..clock import check_clock
from .folding import Layer
from .intervals import most_of_multiple
from .model import Model
from .nodes import Kind, Terms
from .ranges import Ranges, least_of_others, totals_of_others

MOST_ROUNDS = 30
PAYS = 0.9  # another round follows if some range has shrunk below this share of its width
# Each limit that is passed down gives way by this share of its terms. Otherwise rounding could add up over the rounds.
GIVE = 1e-12


class NarrowRanges(Ranges):
    """It also passes limits down through exponentials, logarithms and products, and goes on while that pays."""

    @np.errstate(all="ignore")
    def _propagate(self) -> None:
        terms, layers, watched = self._to_propagate()
        self._pass_up(layers)
        for _ in range(MOST_ROUNDS):
            check_clock()
            before = self._limits[:, watched]
            self._limit_terms(terms, np.zeros(terms.size))
            self._pass_down(layers)
            self._pass_up(layers)
            after = self._limits[:, watched]
            if np.any(after.sum(axis=0) < 0):  # there is no point, which the facts themselves still show
                self._limits[:, watched] = before
                return
            has_new_end = np.any(np.isinf(before) != np.isinf(after))
            if not has_new_end and not np.any(after.sum(axis=0) < PAYS * before.sum(axis=0)):
                return

    def _give(self, terms: Terms, least: Array, most: Array) -> Array:
        sizes = np.where(np.isfinite(least), np.abs(least), 0)
        return GIVE * (totals_of_others(terms, sizes) + terms.spread(np.abs(most)))

    def _pass_down(self, layers: list[Layer]) -> None:
        for layer in reversed(layers):
            super()._pass_down([layer])
            low, high = self._known(layer.ids)
            if layer.kind == Kind.EXP:
                self._confine(layer.children.node, np.log(np.maximum(low, 0)) - GIVE, np.log(high) + GIVE)
            elif layer.kind == Kind.LOG:
                self._confine(layer.children.node, np.exp(low), np.exp(high))
            elif layer.kind == Kind.PRODUCT:
                self._limit_sizes(layer.children, low, high)

    def _limit_sizes(self, powers: Terms, low: Array, high: Array) -> None:
        """The logarithm of a product's size is a sum, in which each term is limited by the others."""
        p = powers.weight
        base_low, base_high = self._known(powers.node)
        logs = _logarithms_of_size(base_low, base_high)
        least, most = (powers.spread(end) for end in _logarithms_of_size(low, high))
        above = most - least_of_others(powers, -most_of_multiple(-p, *logs))
        below = least + least_of_others(powers, -most_of_multiple(p, *logs))
        largest = np.exp(np.where(p > 0, above, below) / p)
        smallest = np.exp(np.where(p > 0, below, above) / p)
        self._confine(powers.node, -largest, largest)
        self._confine(
            powers.node, np.where(base_low >= 0, smallest, -np.inf), np.where(base_high <= 0, -smallest, np.inf)
        )

    def _confine(self, ids: Array, low: Array, high: Array) -> None:
        """NaN is no limit."""
        self._tighten(ids, -1, -low + GIVE * np.abs(low))
        self._tighten(ids, 1, high + GIVE * np.abs(high))


def _logarithms_of_size(low: Array, high: Array) -> tuple[Array, Array]:
    return np.log(np.maximum(0, np.maximum(low, -high))), np.log(np.maximum(-low, high))


def narrow_ranges(model: Model, ceiling: float) -> NarrowRanges:
    """Over the feasible points that cost at most the ceiling."""
    limited = model.adding(model.objective - ceiling) if ceiling < np.inf else model
    return NarrowRanges(limited.facts, model.domains)
