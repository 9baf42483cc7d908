"""Finds the convex problem hidden in a nonconvex CVXPY model, solves it and certifies the answer."""

from .atoms import card, nonzero, rank, slem
from .certificates.certificate import Certificate, Report
from .certificates.proof import Condition, Increasing
from .errors import GapWarning, NoReformulation, SolverFailure
from .forms.model import Model
from .reformulation import Reformulation, reformulate
from .result import Result
from .transforms import registry
from .transforms.base import Refusal, Step

__all__ = [
    "Certificate",
    "Condition",
    "GapWarning",
    "Increasing",
    "Model",
    "NoReformulation",
    "Reformulation",
    "Refusal",
    "Report",
    "Result",
    "SolverFailure",
    "Step",
    "card",
    "nonzero",
    "rank",
    "reformulate",
    "registry",
    "slem",
]
