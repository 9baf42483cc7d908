"""The catalogue: seeded, scalable statements, each with an answer found without the library."""

from . import convex, cuts, equalities, geometric, projections, quadratics, ratios
from .family import Family

CATALOGUE = Family.__subclasses__()

__all__ = ["CATALOGUE", "convex", "cuts", "equalities", "geometric", "projections", "quadratics", "ratios"]
