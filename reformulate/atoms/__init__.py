"""CVXPY expressions for what CVXPY cannot say."""

from .counting import card, nonzero, rank

__all__ = ["card", "nonzero", "rank"]
