"""The catalogue: seeded, scalable statements, each with an answer found without the library."""

import importlib
import pkgutil

from .family import Family

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{module.name}", __name__)

CATALOGUE = Family.__subclasses__()
