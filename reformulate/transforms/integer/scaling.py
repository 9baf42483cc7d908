"""Brings a mixed-integer program within the numbers that the engines handle, by relaxing whatever stays outside.

HiGHS documents limits and costs above 1e6 as excessive, and both engines take anything below 1e-9 for zero. Their
tolerances on rows and on integers reach 1e-7, and a number near those is treated as zero in one place but not another.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, largest, rescaled
from ...certificates.cones import Cones
from ...certificates.conic import Conic
from ...certificates.rounding import is_rounding, rounding
from .engines import EngineData

LARGEST = 2.0**20  # of any limit or cost
SMALLEST = 2.0**-21  # of a coefficient or a limit, where the largest coefficient of its row is about 1
SMALLEST_COST = 2.0**-20
ZERO = 1e-9  # the engines' own
NARROWEST = 4 * ZERO
# Past this many units, a range is so wide that a slope below an engine's tolerance can add up to something.
WIDE = 1e3
MOST_WIDE_ENTRIES = 4_000_000
COST = 1e3  # what the incumbent's cost is scaled to, since the tolerances are absolute


@dataclass(frozen=True, eq=False)
class ScaledProgram:
    """A relaxation in an engine's terms, where a point is in units of `columns` and a value in units of `cost`.

    `left_out` is the least that the costs too small for the engine add up to.
    """

    data: EngineData
    columns: Array
    cost: float
    left_out: float

    @classmethod
    @np.errstate(invalid="ignore")
    def of(cls, conic: Conic, integer: Array, low: Array, high: Array, gives: Array, size: float) -> "ScaledProgram":
        """Each row may be missed by its entry of `gives`. The cost is expected to have about this size."""
        columns = _column_units(conic, integer, high - low)
        integer = integer & (columns <= LARGEST)
        columns = np.where(integer, 1, columns)
        low = low / columns
        high = high / columns

        cost = cost_unit(np.abs(conic.q) * columns + conic.P.diagonal() * columns**2, size)
        q = conic.q * columns / cost
        is_small = np.abs(q) < SMALLEST_COST
        left_out = _least(sp.csr_array((q * is_small)[None]), low, high).item()
        P, tiny = _split(rescaled(conic.P, columns / cost, columns), ZERO)
        tiny = sp.triu(tiny, 1, format="coo")  # a square that is left out is never negative
        reach = np.maximum(-low, high)
        left_out -= np.abs(tiny.data) @ (reach[tiny.row] * reach[tiny.col])

        A, b, gives = _standardised(conic, columns, gives)
        gives = gives + give_for_faint_limits(A, b, gives, integer)
        floor = b - gives
        floor[conic.cones.rows["nonneg"]] = -np.inf
        curved = replace(conic.cones, zero=0, nonneg=0)
        without_cones = EngineData(P, q * ~is_small, A, floor, b + gives, low, high, integer, Cones())
        data = _with_slacks(without_cones, curved, is_exact=gives == 0)
        return cls(_within_range(data), columns, cost, float(left_out * cost))

    @property
    def size(self) -> float:
        return COST * self.cost

    def least(self, value: float) -> float:
        """The engine's value as a bound. It prunes to a tolerance, and places a point only to within ZERO."""
        tolerance = SMALLEST_COST + ZERO * largest(self.data.q[~self.data.integer])
        return (value - tolerance) * self.cost + self.left_out


def _column_units(conic: Conic, integer: Array, widths: Array) -> Array:
    """Natural units, raised where an integer moves a row much further: a big-M must show as the small data it hides."""
    units = np.minimum(conic.units.columns, widths)
    is_whole = integer & (widths <= LARGEST)
    entries = abs(conic.A).tocoo()
    whole_steps = _peaks(entries.row, entries.data * is_whole[entries.col], len(conic.b))
    other_moves = _peaks(entries.row, entries.data * np.where(is_whole, 0, units)[entries.col], len(conic.b))
    excess = whole_steps / np.where(other_moves > 0, other_moves, np.inf)
    factors = np.maximum(_peaks(entries.col, excess[entries.row], len(units)), 1)
    return power_of_two(np.minimum(units * np.where(is_whole, 1, factors), widths))


def cost_unit(effects: Array, size: float) -> float:
    """It brings the expected size to COST, unless that leaves every coefficient below 1 or one above LARGEST."""
    if not effects.any():
        return 1.0
    size = size if size < np.inf else float(np.median(effects[effects > 0]))
    unit = min(size / COST, effects.max())
    unit = max(unit, 2 * effects.max() / LARGEST)
    return float(power_of_two(np.array(unit)))


def _standardised(conic: Conic, columns: Array, gives: Array) -> tuple[Sparse, Array, Array]:
    """A, b and the gives, for columns in these units, rows of about unit size and cones in their standard form."""
    cones = conic.cones
    linear = cones.zero + cones.nonneg
    A = rescaled(conic.A, 1.0, columns)
    sizes = np.maximum(_row_peaks(A), 1e-3 * np.abs(conic.b))
    sizes = np.where(sizes > 0, sizes, 1)
    row_units = np.append(power_of_two(sizes[:linear]), cones.balanced(sizes)[linear:])
    to_standard = cones.standardiser(row_units)
    return sp.csr_array(to_standard @ A), to_standard @ conic.b, abs(to_standard) @ gives


def give_for_faint_limits(A: Sparse, b: Array, gives: Array, integer: Array) -> Array:
    """In x <= 3 + M (1 - y), the limit is either M or next to nothing. An engine may take that for nothing at all."""
    visible = SMALLEST * _row_peaks(A)
    steps = _row_peaks(rescaled(A, 1.0, 1.0 * integer))
    remainders = np.abs(b - steps * np.round(b / np.where(steps > 0, steps, 1)))
    is_faint = (remainders > gives + rounding(np.abs(b))) & (remainders < visible)
    return visible * is_faint


def _with_slacks(data: EngineData, cones: Cones, is_exact: Array) -> EngineData:
    """The program with a new column for each of its last rows. Those columns lie in the cones.

    A row that `is_exact` has no give. If it has no terms either, its slack is fixed.
    """
    height, width = data.A.shape
    first = height - cones.size
    is_constant = ((np.diff(data.A.indptr) == 0) & is_exact)[first:]
    low = np.where(is_constant, data.ceiling[first:], -np.inf)
    high = np.where(is_constant, data.ceiling[first:], np.inf)
    nonnegative = np.concatenate([cones.heads, *cones.triples("exp")[1:], *cones.triples("power")[:2]])
    low[nonnegative] = np.maximum(low[nonnegative], 0)
    high[nonnegative] = np.maximum(high[nonnegative], 0)

    P = data.P.copy()
    P.resize(width + cones.size, width + cones.size)
    return replace(
        data,
        P=P,
        q=np.pad(data.q, (0, cones.size)),
        A=sp.hstack([data.A, sp.eye_array(height, cones.size, k=-first)], format="csr"),
        low=np.append(data.low, low),
        high=np.append(data.high, high),
        integer=np.pad(data.integer, (0, cones.size)),
        cones=cones,
    )


def _within_range(data: EngineData) -> EngineData:
    """Small coefficients widen their rows by all that they could add, and extreme limits move outwards."""
    ends = np.nan_to_num(np.abs([data.floor, data.ceiling]), posinf=0).max(axis=0, initial=0)
    units = power_of_two(np.maximum(_row_peaks(data.A), 2 * ends / LARGEST))
    A, small = _split(rescaled(data.A, 1 / units, np.ones(len(data.q))), SMALLEST)
    floor = data.floor / units + _least(-small, data.low, data.high)
    ceiling = data.ceiling / units - _least(small, data.low, data.high)
    # HiGHS's presolve goes wrong on a row that is narrower than its tolerance, yet no equality.
    give = np.where((floor < ceiling) & (ceiling - floor < NARROWEST), NARROWEST / 2, 0)
    floor = lowered(floor - give)
    ceiling = raised(ceiling + give)
    return replace(data, A=A, floor=floor, ceiling=ceiling, low=lowered(data.low), high=raised(data.high))


def raised(limits: Array) -> Array:
    """Upper limits that are not too large, and that do not shut out zero by too little for an engine to tell."""
    limits = np.where(limits > LARGEST, np.inf, np.maximum(limits, -LARGEST))
    return np.where((limits < 0) & (limits > -SMALLEST), 0, limits)


def lowered(limits: Array) -> Array:
    return -raised(-limits)


def _split(matrix: Sparse, smallest: float) -> tuple[Sparse, Sparse]:
    """The entries of at least this size, and the others."""
    kept = matrix.copy()
    kept.data[np.abs(kept.data) < smallest] = 0
    kept.eliminate_zeros()
    return kept, matrix - kept


def _least(rows: Sparse, low: Array, high: Array) -> Array:
    """The least value of each row over a box."""
    entries = rows.tocoo()
    ends = np.where(entries.data > 0, low[entries.col], high[entries.col])
    return np.bincount(entries.row, entries.data * ends, rows.shape[0])


def _row_peaks(matrix: Sparse) -> Array:
    return _peaks(matrix.tocoo().row, np.abs(matrix.data), matrix.shape[0])


def _peaks(groups: Array, sizes: Array, count: int) -> Array:
    """The largest size in each of so many groups."""
    peaks = np.zeros(count)
    np.maximum.at(peaks, groups, sizes)
    return peaks


def power_of_two(sizes: Array) -> Array:
    """The largest one within each size, so that scaling rounds nothing; 1 for a size of 0."""
    return np.where(sizes > 0, np.ldexp(0.5, np.frexp(sizes)[1]), 1.0)


def is_nearly_dependent(columns: Sparse) -> bool:
    """Whether some combination of the columns is too small for an engine to see, yet more than rounding."""
    columns = columns[np.diff(columns.indptr) > 0]
    if len(np.unique(np.abs(columns.data))) <= 1:  # as in a network, however large
        return False
    if np.prod(columns.shape) > MOST_WIDE_ENTRIES:
        return True
    values = np.linalg.svd(columns.toarray(), compute_uv=False)
    is_invisible = values < largest(values) / LARGEST
    is_zero = is_rounding(values, float(np.linalg.norm(values)))
    return bool(np.any(is_invisible & ~is_zero))


def far_origin(low: Array, high: Array, integer: Array, least_widths: float) -> Array:
    """Each range's end nearest to zero, where that is more than so many of its widths away; and otherwise zero."""
    nearest = np.clip(0, low, high)
    nearest = np.where(integer, np.round(nearest), nearest)
    is_far = np.abs(nearest) > least_widths * np.maximum(high - low, integer)
    return np.where(is_far, nearest, 0.0)
