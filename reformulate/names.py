"""The public names, which the package hands out at its top level."""

from .atoms import (
    Function,
    card,
    det,
    either,
    holds,
    implies,
    interp,
    inv,
    mcp,
    mismatch,
    nearest_sq_dist,
    nonzero,
    rank,
    roughness,
    scad,
    slem,
    variation,
)
from .certificates.certificate import Certificate, Report
from .certificates.proof import Bound, Condition, Increasing, Proof
from .clock import check_clock
from .errors import GapWarning, NoReformulation, SolverFailure
from .graph.model import Model
from .graph.nodes import Kind, Nodes
from .graph.normal import Substitution, simplify
from .programs.contract import Context, Finding, Program
from .reformulation import Reformulation
from .result import Result
from .sweeps import sweep
from .transforms import needs
from .transforms.contract import Cost, Refusal, Step, transform
from .transforms.registry import registry

__all__ = [
    "Bound",
    "Certificate",
    "Condition",
    "Context",
    "Cost",
    "Finding",
    "Function",
    "GapWarning",
    "Increasing",
    "Kind",
    "Model",
    "NoReformulation",
    "Nodes",
    "Program",
    "Proof",
    "Reformulation",
    "Refusal",
    "Report",
    "Result",
    "SolverFailure",
    "Step",
    "Substitution",
    "card",
    "check_clock",
    "det",
    "either",
    "holds",
    "implies",
    "interp",
    "inv",
    "mcp",
    "mismatch",
    "nearest_sq_dist",
    "needs",
    "nonzero",
    "rank",
    "registry",
    "roughness",
    "scad",
    "simplify",
    "slem",
    "sweep",
    "transform",
    "variation",
]
