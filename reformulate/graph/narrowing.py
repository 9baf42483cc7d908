"""Ranges as narrow as interval arithmetic can make them, for a search that has time to spend on that."""

import numpy as np

from ..arrays import Array
from ..clock import check_clock
from .folding import Layer, layers_of
from .intervals import most_of_multiple
from .model import Model
from .nodes import ONE, Kind, Terms
from .ranges import Ranges, totals_of_others

MOST_ROUNDS = 30
PAYS = 0.9  # another round follows if some range has shrunk below this share of its width
# Each limit that is passed down gives way by this share of its terms. Otherwise rounding could add up over the rounds.
GIVE = 1e-12


class NarrowRanges(Ranges):
    """It also passes limits down through exponentials, logarithms and products, and goes on while that pays."""

    @np.errstate(all="ignore")
    def _propagate(self) -> None:
        terms = self.facts.terms()
        terms = terms[terms.any(terms.node != ONE)[terms.row]]
        atoms = self.graph.distinct(terms.node)
        layers = list(layers_of(self.facts.at(atoms)))
        watched = self.graph.below(atoms)
        self._make_room()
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

    def _limit_terms(self, terms: Terms, most: Array) -> None:
        least = -most_of_multiple(-terms.weight, *self._known(terms.node))
        is_open = ~np.isfinite(least)
        sizes = totals_of_others(terms, np.where(is_open, 0, np.abs(least))) + terms.spread(np.abs(most))
        limits = terms.spread(most) - _least_of_others(terms, least) + GIVE * sizes
        varies = terms.node != ONE
        self._tighten(terms.node[varies], terms.weight[varies], limits[varies])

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
        above = most - _least_of_others(powers, -most_of_multiple(-p, *logs))
        below = least + _least_of_others(powers, -most_of_multiple(p, *logs))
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


def _least_of_others(terms: Terms, least: Array) -> Array:
    """For each term, the least that the others in its list add up to."""
    is_open = ~np.isfinite(least)
    are_others_finite = terms.spread(terms.total(is_open)) == is_open
    return np.where(are_others_finite, totals_of_others(terms, np.where(is_open, 0, least)), -np.inf)


def narrow_ranges(model: Model, ceiling: float) -> NarrowRanges:
    """Over the feasible points that cost at most the ceiling."""
    limited = model.adding(model.objective - ceiling) if ceiling < np.inf else model
    return NarrowRanges(limited.facts, model.domains)
