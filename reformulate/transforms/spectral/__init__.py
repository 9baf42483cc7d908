"""Projections, orthonormal columns and low rank, which eigenvalues settle."""
