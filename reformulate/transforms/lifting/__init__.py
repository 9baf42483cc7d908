"""Problems that are convex in X = F Fᴴ, where the factor F holds the variables.

`lift` recognises them. `squaring` brings the quadratics out, `branches` reads an objective that is convex only level by
level, and `forms` names the quadratics. `layout` arranges F by its `symmetry`, which `frames` and `determinants` may
uncover, with `equalities` and `tightening` for the linear constraints. X is a `gram` matrix on `chordal` cliques, or
for a filter only its `spectrum`. The `program` has the `relaxation` solved (`solving`, `polishing`), `recovery` finds F
again, and `proof` pays for multiplying out. Magnitudes and angles go through `polar` first.
"""
