"""Polynomials in one variable."""

from fractions import Fraction
from itertools import zip_longest

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...certificates.rounding import rounding
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Kind, Nodes
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise
from .isolation import Polynomial
from .measures import measure_on_intervals
from .proof import CriticalPoints
from .univariate_program import CompareRoots

MOST_DEGREE = 60
MOST_NODES = 50_000


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def univariate(model: Model) -> Step | Refusal:
    """Minimise a polynomial in one variable, under polynomial constraints: compare the roots. Always exact.

    The least value lies at a root of the derivative or of a constraint. Products are multiplied out in rational
    arithmetic, so terms that cancel far from the origin lose nothing.
    """
    if len(model.variables) != 1:
        return Refusal("it needs one continuous variable")
    model = model.normal
    limits = model.graph.concatenate([model.facts, -model.domains])
    polynomials = _multiplied_out(model.graph.concatenate([model.objective, limits]), model.variables)
    if polynomials is None:
        return Refusal(f"the problem is not polynomial, or has a degree above {MOST_DEGREE}")
    exact = CriticalPoints(polynomials[0], tuple(polynomials[1:]))
    return Step(
        CompareRoots(model, limits, exact),
        "a polynomial in one variable is least at a root of its derivative or of a constraint",
        conditions=(Condition("the objective and the constraints are polynomials"),),
        write=lambda draft: measure_on_intervals(draft, exact),
    )


def _multiplied_out(nodes: Nodes, variable: Nodes) -> list[Polynomial] | None:
    """None unless they are sums of products of whole powers, of a moderate degree."""
    graph = nodes.graph
    layers = graph.layers(nodes.ids)
    is_arithmetic = all(kind in (Kind.SUM, Kind.PRODUCT) for kind, _ in layers)
    if not is_arithmetic or sum(len(ids) for _, ids in layers) > MOST_NODES:
        return None
    known: dict[int, Polynomial] = {ZERO: (), ONE: (Fraction(1),), int(variable.ids[0]): (Fraction(0), Fraction(1))}
    for kind, ids in layers:
        for node in ids:
            children = graph.children(np.array([node]))
            operands = [known[child] for child in children.node]
            polynomial = _sum(operands, children.weight) if kind == Kind.SUM else _product(operands, children.weight)
            if polynomial is None:
                return None
            known[node] = polynomial
    return [known[node] for node in nodes.ids]


def _sum(terms: list[Polynomial], weights: Array) -> Polynomial:
    scaled = [[Fraction(weight) * each for each in term] for term, weight in zip(terms, weights)]
    columns = list(zip_longest(*scaled, fillvalue=Fraction(0)))
    total = [sum(column, Fraction(0)) for column in columns]
    # Only the leading coefficient is the same about every origin, so only that can be told from its own rounding.
    if total and abs(total[-1]) <= Fraction(rounding(1.0)) * sum(map(abs, columns[-1])):
        total.pop()
    while total and not total[-1]:
        total.pop()
    return tuple(total)


def _product(factors: list[Polynomial], exponents: Array) -> Polynomial | None:
    degree = exponents @ [max(len(factor) - 1, 1) for factor in factors]
    if np.any(exponents < 0) or np.any(exponents % 1) or degree > MOST_DEGREE:
        return None
    if not all(factors):
        return ()
    product = np.array([Fraction(1)])
    for factor, exponent in zip(factors, exponents):
        for _ in range(int(exponent)):
            product = np.convolve(product, np.array(factor))
    return tuple(product)
