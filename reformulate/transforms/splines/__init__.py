"""Problems over functions, whose solutions are splines.

A spline is described by its states: its value and derivatives at each input, carried on by Taylor's formula.

spline.py             The transform.
stages.py             The conic program for a given set of knots.
program.py            Solves those, adding a knot wherever one would pay.
smoothing_program.py  Least squares against roughness, with a price or a limit, by banded solves.
by_states.py          The problem as CVXPY trees.
packing.py            From states to the pieces that a `Function` holds.
proof.py              Bounds that hold over all functions, whatever their knots.
"""
