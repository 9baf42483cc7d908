"""What a transform is handed, for tests that call one directly."""

import numpy as np

from problems import CATALOGUE
from reformulate.certificates.statement import Statement
from reformulate.reading.source import Source


def model_of(problem):
    return Source(Statement.of(problem, [])).model


def instance_for(name):
    family = next(family for family in CATALOGUE if family.transform == name)
    return family(np.random.default_rng(0))
