"""From a solution X to a factor F with F Fᴴ as near to it as the forms can tell."""

from collections.abc import Callable

import numpy as np
import scipy.linalg as sla

from ...arrays import Array, largest
from ...clock import check_clock
from ...writing.derived import standalone
from .symmetry import Factor

MOST_REDUCED = 24  # columns
# A direction that moves the forms by this share of what others do leaves them alone.
UNNOTICED = 1e-5
MOST_TURNS = 30


@standalone
def joined_factor(X: Array, cliques: Array) -> Array:
    # Each clique's own factor is turned until it agrees with the rows that earlier cliques have settled.
    V = np.zeros((len(X), int(cliques.sum(axis=1).max())), X.dtype)
    is_known = np.zeros(len(X), bool)
    unit = np.sqrt(np.abs(np.diag(X)) + 1e-4 * np.median(np.abs(np.diag(X))) + 1e-300)
    width = 1
    for rows in map(np.flatnonzero, cliques):
        values, vectors = np.linalg.eigh(X[np.ix_(rows, rows)] / np.outer(unit[rows], unit[rows]))
        own = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-6 * values[-1]][:, ::-1]
        width = max(width, own.shape[1])
        own = np.pad(own, ((0, 0), (0, width - own.shape[1])))
        shared = is_known[rows]
        left, _, right = np.linalg.svd(own[shared].conj().T @ V[rows[shared], :width])
        V[rows[~shared], :width] = own[~shared] @ left @ right
        is_known[rows] = True
    return unit[:, None] * V


@standalone
def leading_columns(V: Array, height: int, columns: int) -> Array:
    # The best factor of this width. Any rows past its height stand for an identity matrix, and are turned to that.
    V = np.pad(V, ((0, 0), (0, int(columns))))
    F = V @ np.linalg.eigh(V.conj().T @ V)[1][:, ::-1][:, : int(columns)]
    if len(F) > height:
        left, _, right = np.linalg.svd(F[int(height) :])
        F = F @ (left @ right).conj().T
    return F[: int(height)]


def of_lower_rank(V: Array, wanted: int, effects: Callable[[Array, Array], Array]) -> Array:
    """A factor with fewer columns, and the same values of some linear functions of V Vᴴ (Pataki, 1998).

    `effects(A, B)` gives those functions of A Bᴴ. V (I - t D) Vᴴ keeps them for some D, and
    loses a rank at the t where it is about to become indefinite.
    """
    while wanted < V.shape[1] <= MOST_REDUCED:
        check_clock()
        basis = _hermitian_basis(V.shape[1], np.iscomplexobj(V))
        moves = np.column_stack([effects(V @ each, V) for each in basis])
        _, sizes, directions = np.linalg.svd(moves, full_matrices=len(moves) < len(basis))
        if len(sizes) == len(basis) and sizes[-1] > UNNOTICED * sizes[0]:
            break
        rates, axes = np.linalg.eigh(np.tensordot(directions[-1], basis, 1))
        *staying, vanishing = np.argsort(np.abs(rates))
        V = V @ axes[:, staying] * np.sqrt(1 - rates[staying] / rates[vanishing])
    return V


def _hermitian_basis(order: int, is_complex: bool) -> Array:
    units = np.eye(order**2).reshape(order, order, order, order)
    upper = units[np.triu_indices(order)]
    symmetric = upper + upper.swapaxes(1, 2)
    return np.concatenate([symmetric, 1j * _skew_basis(order)]) if is_complex else symmetric


def _skew_basis(order: int) -> Array:
    upper = np.eye(order**2).reshape(order, order, order, order)[np.triu_indices(order, 1)]
    return upper - upper.swapaxes(1, 2)


def turned_to_meet(F: Array, factor: Factor, rows: Array, equal: Array) -> Array:
    """F times the orthogonal or unitary matrix that comes nearest to rows @ x <= 0, or == 0 where `equal`."""
    order = factor.columns
    generators = 1j * _hermitian_basis(order, True) if factor.is_complex else _skew_basis(order)
    rows = rows / (np.abs(rows) @ np.abs(factor.point(np.abs(F) * (1 + 1j))) + np.finfo(float).tiny)[:, None]

    def misses(F: Array) -> Array:
        values = rows @ factor.point(F)
        return np.where(equal, values, np.maximum(values, 0))

    def settled(F: Array) -> Array:
        for _ in range(MOST_TURNS if len(generators) else 0):
            miss = misses(F)
            if largest(miss) < 1e-15:
                break
            slopes = np.column_stack([rows @ factor.point(F @ each) for each in generators])
            step = np.linalg.lstsq(slopes * (equal | (miss > 0))[:, None], -miss)[0]
            F = F @ sla.expm(np.tensordot(step / max(1, 2 * largest(step)), generators, 1))
        return F

    flips = [np.ones(order), -np.ones(order), *(1 - 2 * np.eye(order))[: order if order > 1 else 0]]
    return min((settled(F * signs) for signs in flips), key=lambda F: largest(misses(F)))


@standalone
def spectral_factor(autocorrelation: Array) -> Array:
    # Newton's method, from a start with no zeros, finds the filter of minimum phase (Wilson, 1969).
    n = len(autocorrelation)
    lags = np.arange(n)
    dips = np.fft.rfft(autocorrelation * np.where(lags, 2, 1), 64 * n).real.min()
    target = autocorrelation + (lags == 0) * max(-dips, 0)
    h = best = np.sqrt(abs(target[0]) + 1e-300) * (lags == 0)
    least = np.inf
    for _ in range(60):
        padded = np.append(h, np.zeros(n))
        slopes = padded[lags + lags[:, None]] + padded[lags - lags[:, None]]
        miss = slopes @ h / 2 - target
        if np.abs(miss).max() < least:
            best, least = h, np.abs(miss).max()
        if least <= 1e-15 * target[0] or not np.linalg.slogdet(slopes).sign:
            break
        h = h - np.linalg.solve(slopes, miss)
    return best
