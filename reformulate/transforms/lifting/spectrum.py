"""Forms that see only the sums along the diagonals of X, as a filter's squared gains do.

Those sums are an autocorrelation exactly when their spectrum is nowhere negative (Fejér and Riesz). So linear rows, at
the frequencies where it would dip, take the place of the semidefinite cone.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp

from ...arrays import Array, starts
from ...certificates.definite import accumulated
from ...certificates.rounding import rounding
from ...clock import check_clock
from ...convexity.cone_builder import Block, ConeBuilder
from ...graph.nodes import Nodes
from .forms import Forms
from .gram import Lifted
from .proof import FormErrors
from .recovery import spectral_factor
from .symmetry import Factor

FEWEST_TAPS = 3
MOST_TAPS = 512
# Matrices this near to Toeplitz propose it. Phases such as ω k have lost digits before they come here.
NEARLY_TOEPLITZ = 1e-11
FIRST_GRID = 4  # frequencies for each tap
FINE_GRID = 64
# A frequency is a multiple of this, so that its products with the lags are exact.
FREQUENCY_STEP = 2.0**-40
# Around each dip, new frequencies go at these multiples of the distance to where the spectrum is zero.
AROUND_A_DIP = np.array([-1, -1 / 3, -1 / 16, 0, 1 / 16, 1 / 3, 1])


@dataclass(frozen=True, eq=False)
class Spectrum(Lifted):
    """The entries are the autocorrelation, from lag 0 on."""

    frequencies: Array

    @classmethod
    def of(cls, forms: Forms) -> "Spectrum | None":
        n = len(forms.lifted)
        if forms.has_linear_terms or not FEWEST_TAPS <= n <= MOST_TAPS or (found := _by_lags(forms)) is None:
            return None
        coefficients, distances = found
        errors = FormErrors(sp.csr_array(distances[:, None]), np.zeros(1, int), np.zeros(1, int))
        entries = forms.values.graph.variables(n, "autocorrelation")
        return cls(Factor.plain(n), entries, sp.csr_array(coefficients), errors, np.linspace(0, np.pi, FIRST_GRID * n))

    @property
    def diagonal(self) -> Nodes:
        return self.entries[:1]

    @property
    def waves(self) -> Array:
        """This times an autocorrelation is nowhere negative."""
        waves = self._cosines(np.round(self.frequencies / FREQUENCY_STEP) * FREQUENCY_STEP)
        waves[:, 0] += rounding(float(len(self.entries)))  # for the cosines' own, as no lag exceeds the first
        return waves

    def constrain(self, builder: ConeBuilder) -> list[Block]:
        return [builder.add("nonneg", self.entries.combined(self.waves))]

    def factors(self, values: Array, is_priced: Array) -> list[Array]:
        _, depths, _ = self._dips(values)
        raised = values + (np.arange(len(values)) == 0) * depths.max(initial=0)
        return [spectral_factor(raised)[:, None]]

    def miss(self, values: Array) -> float:
        depth = float(self._dips(values)[1].max(initial=0))
        return depth if depth > _noise(values) else 0.0

    def refined(self, values: Array) -> "Spectrum":
        places, depths, bends = self._dips(values)
        is_deep = depths > _noise(values)
        reach = np.sqrt(2 * depths[is_deep] / bends[is_deep])
        added = places[is_deep, None] + reach[:, None] * AROUND_A_DIP
        return replace(self, frequencies=np.union1d(self.frequencies, np.clip(added, 0, np.pi)))

    def _cosines(self, frequencies: Array) -> Array:
        """The spectrum at these frequencies is this times the autocorrelation."""
        lags = np.arange(len(self.entries))
        return np.cos(np.outer(frequencies, lags)) * np.where(lags, 2, 1)

    def _dips(self, values: Array) -> tuple[Array, Array, Array]:
        """The spectrum's local minima: where they are, how far below zero, and its second derivative there."""
        lags = np.arange(len(values))
        grid = np.linspace(0, np.pi, FINE_GRID * len(values) + 1)
        heights = np.pad(np.fft.rfft(values * np.where(lags, 2, 1), 2 * len(grid) - 2).real, 1, "reflect")
        places = grid[(heights[1:-1] < heights[:-2]) & (heights[1:-1] <= heights[2:])]
        for _ in range(5):
            bends = np.maximum(-self._cosines(places) @ (lags**2 * values), np.finfo(float).tiny)
            slopes = -2 * np.sin(np.outer(places, lags)) @ (lags * values)
            places = places - np.clip(slopes / bends, -grid[1], grid[1])
        return places, -self._cosines(places) @ values, bends


def _noise(autocorrelation: Array) -> float:
    """How deep a dip rounding alone can make."""
    return float(2 * rounding(len(autocorrelation) * autocorrelation[0]))


def _by_lags(forms: Forms) -> tuple[Array, Array] | None:
    """Each form's coefficients in the autocorrelation, and how far its matrix is from theirs, in norm."""
    n = len(forms.lifted)
    counts = np.bincount(forms.owner)
    coefficients = np.zeros((len(counts), n))
    distances = np.zeros(len(counts))
    touched = np.bincount(forms.owner, np.diff(forms.left.indptr) + np.diff(forms.right.indptr))
    if touched.min() < n:  # which spares the dense arrays
        return None
    lefts, rights = (np.split(side[:, :n].toarray(), starts(counts)[1:]) for side in (forms.left, forms.right))
    for form, (weight, left, right) in enumerate(zip(np.split(forms.weight, starts(counts)[1:]), lefts, rights)):
        check_clock()
        half = left.T * weight @ right / 2
        matrix = half + half.T
        size = float(np.abs(weight) @ (np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)))
        distance = np.linalg.norm(matrix - sla.toeplitz(matrix[0]))
        if distance > NEARLY_TOEPLITZ * size:
            return None
        coefficients[form] = matrix[0] * np.where(np.arange(n), 2, 1)
        distances[form] = distance + accumulated(size, len(weight)) + rounding(size)
    return coefficients, distances
