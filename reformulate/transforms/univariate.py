"""Polynomials in one variable."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from numpy.polynomial import Polynomial

from ..certificates.proof import Condition
from ..certificates.roots import CriticalPoints
from ..errors import NoReformulation
from ..forms.expanding import expand
from ..forms.graph import Kind, Nodes
from ..forms.identities import is_polynomial
from ..forms.model import Model
from ..forms.normal import factors
from ..programs.base import Context, Finding, Routine
from .base import Refusal, Step, refuse_discrete
from .moments import moments


def univariate(model: Model) -> Step | Refusal:
    """Minimise a polynomial in one variable, under polynomial constraints: compare the roots. Always exact."""
    if len(model.variables) != 1 or refuse_discrete(model):
        return Refusal("it needs one continuous variable")
    model = model.normal
    nodes = model.graph.concatenate([model.objective, model.facts, -model.domains])
    if not is_polynomial(nodes).all() or (polynomials := _coefficients(nodes)) is None:
        return Refusal("the problem is not polynomial, or has a degree above 60")
    proof = CriticalPoints(polynomials[0], tuple(polynomials[1:]))

    def run(context: Context) -> Iterator[Finding]:
        far = 1 + max(np.abs(each.roots()).max(initial=0) for each in polynomials)
        yield Finding(proof=proof, path=tuple(np.array([proof.escape() * far * 10**k]) for k in (1, 2, 3)))
        for root in proof.candidates()[0, :4]:
            yield Finding(np.array([root]))

    def write() -> cp.Problem:
        step = moments(model)
        if isinstance(step, Refusal):
            raise NoReformulation("This plan solves the problem directly; it has no convex CVXPY form.")
        return step.program.convex

    return Step(
        Routine(run, write, narrows_gap=False),
        "a polynomial in one variable is least at a root of its derivative or of a constraint",
        conditions=(Condition("the objective and the constraints are polynomials"),),
    )


def _coefficients(nodes: Nodes) -> list[Polynomial] | None:
    terms = expand(nodes, 5000, np.inf).terms()
    parts = factors(nodes.at(terms.node))
    degree = parts.total(parts.weight).astype(int)
    if not np.all(nodes.at(parts.node).kind == Kind.VARIABLE) or degree.max(initial=0) > 60:
        return None
    table = np.zeros((len(nodes), degree.max(initial=0) + 1))
    table[terms.row, degree] = terms.weight
    return [Polynomial(row).trim() for row in table]
