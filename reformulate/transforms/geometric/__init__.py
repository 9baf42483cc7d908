"""Geometric programs, which are convex in the logarithms of their variables.

The result is an ordinary conic program, so the family has no program or proof of its own.

log_change        Recognises a geometric program.
relax_posynomial  Loosens posynomial equalities first.
log_finite_sets   Takes logarithms where some variables are integers, or come from finite sets.
positivity        Infers which variables are strictly positive.
posynomial        Splits expressions into signed terms, and constraints into their two sides.
logarithms        Writes the conic program, by one rule for each kind of term.
in_logarithms     Writes the same as CVXPY trees.
"""
