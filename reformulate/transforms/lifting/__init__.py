"""Problems that are convex in X = F Fᴴ, where the factor F holds the variables.

`lift` recognises them. `squaring` brings the quadratics out, and `forms` names them. `layout` arranges F by its
`symmetry`, with `equalities`, `frames` and `tightening` for the constraints. X is a `gram` matrix on `chordal` cliques,
or for a filter only its `spectrum`. The `program` has the `relaxation` solved (`solving`, `polishing`), `recovery`
finds F again, and `proof` pays for multiplying out.
"""
