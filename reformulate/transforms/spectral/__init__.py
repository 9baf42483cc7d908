"""Projections, orthonormal columns and low rank, which eigenvalues settle.

fantope.py             A cost that is linear on projections. `projections.py` reads the constraints,
                       and `fits.py` a least-squares objective.
orthonormal.py         Orthonormal columns. `traces.py` reads the objective.
projection_program.py  Both of those end in this eigendecomposition.
low_rank.py            The nearest matrix of low rank. It reads with `limited_rank.py`, `spans.py` and `distances.py`.
low_rank_program.py    Its singular value decomposition.
whiten.py              The same with regressors, weights or an intercept, read by `unknowns.py` and `kronecker.py`.
best_shift.py          Removes unconstrained variables within squares, which `squares.py` reads.
best_scale.py          Removes a scale on an orthonormal matrix.
several_traces.py      A ratio, the worst or a weighted sum of traces. `subspaces.py` reads the constraints,
                       and `several_traces_program.py` solves.
factored_ridge.py      A ridge on the factors that `products.py` finds, as a nuclear norm.
shrinking_program.py   Least squares with that norm.
least_rank.py          A rank as the objective, for which `least_rank_program.py` finds points
                       and `rank_floors.py` bounds.
sparse_pca.py          A quadratic over sparse unit vectors, which `sparse_pca_program.py` bounds.
hulls.py               The convex hulls, as the user reads them.
graded.py              Factorisations that keep small values beside large ones.
polishing.py           Points that are exact entry by entry.
proof.py               The witnesses of all of them.
"""
