"""Relaxations of one model to another, and the last resort of a local search.

relax_equality  Loosens an equality between a convex and a concave side.
relax_norm      Gives a slack variable to a convex term that is bounded from below.
secants         Makes slightly indefinite forms convex, and pays for that over the ranges.
local_search    The last resorts. Its `program` improves points, by `curve_fit` where the cost is a sum of squares.
"""
