"""Linear equalities on the lifted variables are solved first. Lifted, they would leave X no interior."""

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, Sparse, largest
from ...certificates.rounding import cancelled
from ...clock import check_clock
from ...graph.model import Model
from ...graph.nodes import Nodes
from .symmetry import Factor

# An equality that elimination leaves with less than this share of its terms is left out, which only relaxes.
FAINT = 1e-6
# A pivot is at least this share of the largest in its row, unless no other row has its variable.
STABLE = 0.1


def solved_equalities(model: Model, chosen: Array, lifted: Nodes, factor: Factor) -> tuple[Array, Array, Sparse]:
    """Which chosen rows make up E F + B == 0; the rows of F that they define; and the map from the others to all.

    That map takes, and gives, the variables followed by a 1.
    """
    is_used, system = _whole_equations(model.rows[chosen], lifted, factor)
    pivots, system = _reduced(system, factor.height)
    is_defined = np.isin(np.arange(factor.height), pivots)
    parts = factor.place.shape[2]
    slopes = -system[:, : factor.height][:, ~is_defined]
    constants = -system[:, factor.height :]
    free = np.append(np.sort(factor.place[~is_defined], axis=None), len(lifted))
    basis = sp.eye_array(len(lifted) + 1, format="lil")
    for column in range(factor.columns):
        others = np.append(factor.place[~is_defined, column].T, len(lifted))
        # The real and the imaginary part of slopes @ (a + ib) + constants.
        image = np.hstack([*[slopes, 1j * slopes][:parts], constants[:, [column]]])
        for part, values in enumerate([image.real, image.imag][:parts]):
            basis[np.ix_(factor.place[pivots, column, part], others)] = values
    return np.isin(np.arange(len(chosen)), np.flatnonzero(chosen)[is_used]), is_defined, basis.tocsr()[:, free]


def _whole_equations(equalities: Nodes, lifted: Nodes, factor: Factor) -> tuple[Array, Array]:
    """Which equalities have their like in every column and part of F, and the rows of [E, B] that they make."""
    A, b = equalities.affine(lifted)
    coefficients = A.toarray()[:, factor.place]
    unit = np.abs(coefficients).max(axis=(1, 2, 3), initial=0)
    signed = np.concatenate([coefficients, -coefficients]) / np.tile(unit, 2)[:, None, None, None]
    offsets = np.append(b, -b) / np.tile(unit, 2)
    known = {(each + 0.0).tobytes(): place for place, each in enumerate(signed)}
    is_used = np.zeros(len(b), bool)
    equations = []
    for row, own in enumerate(signed[: len(b)]):
        if is_used[row] or own[:, 1:].any():
            continue
        a = own[:, 0]  # the coefficients of a real part; those of the imaginary part follow from them
        parts = [a, a[:, ::-1] * [-1, 1]] if factor.is_complex else [a]
        wanted = [part[:, None] * column[:, None] + 0.0 for column in np.eye(factor.columns) for part in parts]
        places = np.array([known.get(each.tobytes(), -1) for each in wanted])
        if places.min() >= 0:
            is_used[places % len(b)] = True
            constants = offsets[places].reshape(factor.columns, -1)
            equations.append(np.append(a @ [1, -1j][: len(parts)], constants @ [1, 1j][: len(parts)]))
    return is_used, np.reshape(equations, (-1, factor.order))


def _reduced(system: Array, height: int) -> tuple[Array, Array]:
    """Gauss-Jordan elimination among the first columns: the pivots, and their rows."""
    sizes = np.abs(system)
    pivots = np.full(len(system), -1)
    for row in range(len(system)):
        check_clock()
        own = np.abs(system[row, :height])
        clear = np.flatnonzero(own > FAINT * sizes[row, :height])
        if not len(clear):
            continue
        uses = np.count_nonzero(system[:, clear], axis=0)
        is_safe = (uses == 1) | (own[clear] >= STABLE * largest(own[clear]))
        lengths = np.where(is_safe, uses, len(system) + 1)
        pivot = pivots[row] = clear[np.lexsort((-own[clear], lengths))[0]]
        sizes[row] /= own[pivot]
        system[row] /= system[row, pivot]
        others = np.setdiff1d(np.flatnonzero(system[:, pivot]), row)
        sizes[others] += np.outer(np.abs(system[others, pivot]), sizes[row])
        system[others] = cancelled(system[others] - np.outer(system[others, pivot], system[row]), sizes[others])
    return pivots[pivots >= 0], system[pivots >= 0]
