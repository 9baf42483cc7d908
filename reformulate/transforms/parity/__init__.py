"""Risk parity: the one long-only portfolio whose risk contributions are in given proportions.

risk_parity  Recognises equalities, or penalties, that balance the contributions.
covariance   Recovers the covariance and the proportions from those, in whatever spelling.
program      Finds the portfolio by Newton's method on a convex function.
proof        The witness: the residual of the contributions, which leaves no room for another portfolio.
"""
