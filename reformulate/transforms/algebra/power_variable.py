"""A variable that matrix inequalities hold only as one power."""

import cvxpy as cp
import numpy as np

from ...certificates.proof import Condition
from ...graph.dependence import involves
from ...graph.model import Model
from ...graph.nodes import Kind
from ...graph.normal import Substitution, factors
from ...graph.ranges import Ranges
from ...graph.text import show
from ..contract import Cost, Refusal, Step, transform
from ..needs import atom, continuous, term

_NONE = Refusal("the cones are not affine in one power of each variable")


@transform(Cost.TRIALS, needs=[continuous, atom(cp.PSD), term(Kind.PRODUCT)])
def power_variable(model: Model) -> Step | Refusal:
    """Where the cones are affine in xᵖ, as in the square of an H-infinity gain, that takes the place of x.

    Always exact. Either x >= 0, or the power is even and x occurs in no other way.
    """
    model = model.normal
    join = model.graph.concatenate
    atoms = model.rows.at(np.unique(join([cone.arguments for cone in model.memberships]).terms().node))
    powers = atoms[~atoms.is_affine()]
    parts = factors(powers)
    x = powers.at(parts.node)
    is_one_each = len(powers) == len(x) == len(x.distinct()) > 0
    if not is_one_each or np.any(x.kind != Kind.VARIABLE) or np.isin(x.ids, atoms.ids).any():
        return _NONE

    u = model.graph.variables_like(x, "power_of_{}")
    is_signed = model.ranges.sign(x) > 0
    elsewhere = Substitution(powers, u)(join([model.expressions, model.limits, model.domains, model.partial_atoms]))
    if np.any(parts.weight[~is_signed] % 2) or involves(elsewhere, x[~is_signed]).any():
        return Refusal(f"{show(x[~is_signed][0])} may be negative", near=True)
    new, point_back = model.substituted(join([x, powers]), join([u ** (1 / parts.weight), u]), u)
    always_holds = (Ranges(-u, u[:0]).sign(new.rows) < 0) & ~new.equal  # as x >= 0 does, for a root
    return Step(
        new.keeping(~always_holds).adding(-u),
        f"{show(powers[0])} can serve as the variable",
        conditions=(Condition(f"{show(x[0])} is not negative, or only its size matters"),),
        point_back=point_back,
        point_forward=model.evaluator(join([model.variables.without(x), powers])),
    )
