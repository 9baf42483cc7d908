"""CVXPY expressions for what CVXPY cannot say."""

from .counting import card, nonzero, rank
from .spectral import slem

__all__ = ["card", "nonzero", "rank", "slem"]
