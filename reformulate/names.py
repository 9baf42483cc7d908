"""The public names, which the package hands out at its top level."""

from .atoms import Function, card, mcp, mismatch, nearest_sq_dist, nonzero, rank, roughness, scad, slem, variation
from .certificates.certificate import Certificate, Report
from .certificates.proof import Condition, Increasing
from .errors import GapWarning, NoReformulation, SolverFailure
from .graph.model import Model
from .graph.nodes import Kind, Nodes
from .graph.normal import Substitution, simplify
from .reformulation import Reformulation
from .result import Result
from .sweeps import sweep
from .transforms import registry
from .transforms.contract import Refusal, Step

__all__ = [
    "Certificate",
    "Condition",
    "Function",
    "GapWarning",
    "Increasing",
    "Kind",
    "Model",
    "NoReformulation",
    "Nodes",
    "Reformulation",
    "Refusal",
    "Report",
    "Result",
    "SolverFailure",
    "Step",
    "Substitution",
    "card",
    "mcp",
    "mismatch",
    "nearest_sq_dist",
    "nonzero",
    "rank",
    "registry",
    "roughness",
    "scad",
    "simplify",
    "slem",
    "sweep",
    "variation",
]
