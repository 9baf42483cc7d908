"""Ratios, and other quasiconvex objectives."""
