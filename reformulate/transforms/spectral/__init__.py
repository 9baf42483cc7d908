"""Projections, orthonormal columns and low rank, which eigenvalues settle.

fantope.py             A cost that is linear on projections. `projections.py` reads the constraints,
                       and `fits.py` a least-squares objective.
orthonormal.py         Orthonormal columns. `traces.py` reads the objective.
projection_program.py  Both of those end in this eigendecomposition.
low_rank.py            The nearest matrix of low rank. It reads with `limited_rank.py`, `spans.py` and `distances.py`.
low_rank_program.py    Its singular value decomposition.
sparse_pca.py          A quadratic over sparse unit vectors, which `sparse_pca_program.py` bounds.
hulls.py               The convex hulls of all four, as the user reads them.
graded.py              Factorisations that keep small values beside large ones.
polishing.py           Points that are exact entry by entry.
proof.py               The witnesses of all of them.
"""
