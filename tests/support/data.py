"""Awkward numbers that the tests of several families use."""

import numpy as np

NOW = 1.7e9  # Unix time, in seconds


def readings():
    """Columns in very different units, and the three least eigenvalues of X'X, which are the inverse's largest."""
    plain = np.random.default_rng(3).normal(size=(30, 4))
    units = np.array([0.01, 1e9, 1, 0.1])
    inverse = np.linalg.inv(plain.T @ plain) / np.outer(units, units)
    return plain * units, 1 / np.linalg.eigvalsh(inverse)[:0:-1]
