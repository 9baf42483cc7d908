"""Problems that are convex in X = F Fᴴ, where the factor F holds the variables.

`lift` recognises them. `squaring` brings the quadratics out, `forms` names them, `symmetry` lays the variables out as
F, and `tightening` deals with the linear constraints. X is a `gram` matrix on `chordal` cliques, or for a filter only
its `spectrum`. The `program` solves the `relaxation`, `recovery` finds F again, and `proof` pays for multiplying out.
"""
