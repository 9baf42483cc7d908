"""Piecewise-linear functions of one affine expression, gathered from a sum's maxima and absolute values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...certificates.rounding import cancelled
from ...graph.nodes import ONE, Kind, Nodes, Terms
from ...graph.normal import proportional

MOST_LINES = 200  # in one maximum


@dataclass(frozen=True, eq=False)
class Polylines:
    """Functions that are not convex, each of its entry of `cores` over that one's whole range.

    is_taken  Which of the terms they stand for.
    row       The sum that each belongs to.
    starts    Where each begins, with the value in `levels`.
    owner     For each piece, its function. The pieces have `widths` and `slopes`, and run from left to right.
    """

    is_taken: Array
    row: Array
    cores: Nodes
    starts: Array
    levels: Array
    owner: Array
    widths: Array
    slopes: Array

    @classmethod
    def among(cls, terms: Terms, atoms: Nodes, ends: Callable[[Nodes], tuple[Array, Array]]) -> "Polylines | None":
        """`atoms` are the terms' own nodes."""
        is_kinked = np.isin(atoms.kind, (Kind.MAX, Kind.ABS))
        if not np.any(is_kinked & (terms.weight < 0)):
            return None
        maxima = _Maxima(atoms[is_kinked])
        kinked = terms[is_kinked]
        keys = kinked.row * atoms.graph.size + maxima.core
        wanted = np.unique(keys[(maxima.core > 0) & (kinked.weight < 0)])
        row, core = np.divmod(wanted, atoms.graph.size)
        low, high = ends(atoms.at(core))
        is_finite = np.isfinite(high - low) & (low < high)
        if not is_finite.any():
            return None

        groups = [np.flatnonzero(keys == key) for key in wanted[is_finite]]
        spans = zip(groups, low[is_finite], high[is_finite])
        levels, widths, slopes = zip(*(maxima.total(own, kinked.weight[own], *span) for own, *span in spans))
        is_taken = np.zeros(len(atoms), bool)
        is_taken[is_kinked] = np.isin(keys, wanted[is_finite])
        owner = np.arange(len(groups)).repeat(list(map(len, widths)))
        cores = atoms.at(core[is_finite])
        pieces = np.concatenate(widths), np.concatenate(slopes)
        return cls(is_taken, row[is_finite], cores, low[is_finite], np.array(levels), owner, *pieces)

    @property
    def bends_down(self) -> Array:
        """Which pieces start at a concave kink."""
        return np.append(False, (np.diff(self.owner) == 0) & (np.diff(self.slopes) < 0))


class _Maxima:
    """Maxima and absolute values as lists of lines. `core` is what each is a function of, or 0 if there are several."""

    def __init__(self, atoms: Nodes) -> None:
        children = atoms.children()
        mirrored = children[children.spread(atoms.kind == Kind.ABS)].negated()
        options = Terms.join([children, mirrored])
        lines = atoms.at(options.node) * options.weight
        self._slopes, cores, self._intercepts = proportional(lines)
        self._ends = np.append(0, np.cumsum(options.counts))
        core = options.most(cores.ids)
        is_of_core = lines.is_affine() & ((cores.ids == options.spread(core)) | (self._slopes == 0))
        self.core = np.where(options.all(is_of_core) & (options.counts <= MOST_LINES) & (core > ONE), core, 0)

    def total(self, chosen: Array, weights: Array, low: float, high: float) -> tuple[float, Array, Array]:
        """A weighted sum of some, from low to high: its first value, and the widths and slopes of its pieces."""
        owns = [slice(self._ends[place], self._ends[place + 1]) for place in chosen]
        crossings = np.concatenate([self._crossings(own) for own in owns])
        knots = np.unique(np.r_[low, crossings[(low < crossings) & (crossings < high)], high])
        middles = knots[:-1] / 2 + knots[1:] / 2
        shares = weights[:, None] * [self._slopes[own][self._heights(own, middles).argmax(axis=0)] for own in owns]
        slopes = cancelled(shares.sum(axis=0), np.abs(shares).sum(axis=0))
        is_new = np.append(True, slopes[1:] != slopes[:-1])
        first = weights * [self._heights(own, knots[:1]).max() for own in owns]
        return float(first.sum()), np.diff(knots[np.append(is_new, True)]), slopes[is_new]

    def _heights(self, own: slice, places: Array) -> Array:
        return np.outer(self._slopes[own], places) + self._intercepts[own, None]

    @np.errstate(all="ignore")
    def _crossings(self, own: slice) -> Array:
        slopes = self._slopes[own]
        intercepts = self._intercepts[own]
        return (-np.subtract.outer(intercepts, intercepts) / np.subtract.outer(slopes, slopes)).ravel()
