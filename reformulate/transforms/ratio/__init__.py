"""Ratios, and other quasiconvex objectives.

One ratio becomes one conic program. Any other quasiconvex objective takes a conic program for each level tried.

charnes_cooper          Recognises one ratio over a convex set.
charnes_cooper_program  Solves its homogenisation, and looks into an optimum at infinity.
bisection               Recognises an objective whose sublevel sets are convex.
sublevels               Writes those sets as constraints.
pencil                  Recognises a number that multiplies matrices, by way of `pencils`.
pencil_levels           Writes the sublevel sets of that.
bisection_program       Searches over the levels.
worst_ratio             Compiles the largest of several ratios once, for all levels.
dinkelbach              Chooses the levels for that.
simplex                 Solves each level's linear program from the last one's basis.
homogenising, levels    Write those programs as CVXPY trees.
proof                   The witnesses: a ray to the horizon, and a level that no point reaches.
"""
