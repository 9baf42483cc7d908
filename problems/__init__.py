"""The catalogue: seeded, scalable statements, each with an answer found without the library."""

from . import changes, convex, cuts, equalities, geometric, projections, quadratics, ratios, signals, spellings  # noqa: F401
from .family import Family

CATALOGUE = Family.__subclasses__()
