"""Exact rewrites of problems with integers, counts or finite sets, each of which hands its model to `search`.

boolean_ratios  Ratios of booleans, by a variable for the reciprocal of each denominator.
homogenise      One ratio, by Charnes and Cooper's change of variables. `perspectives` has its rule for each node.
scaled          The products of a scale and integers, which both of those need.
tabulate        Functions of one integer as tables, and long products of them by logarithms.
boolean_roots   Roots of sums of booleans as norms.
"""
