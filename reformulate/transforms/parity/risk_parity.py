"""Equal or budgeted risk contributions."""

import numpy as np

from ...certificates.proof import Condition, Increasing
from ...forms.monotone import peel_until, split_constant
from ...forms.piecewise import box
from ...forms.ratio import as_ratio, divisors
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import simplify
from ...graph.quadratic import Quadratic, is_quadratic
from ...graph.text import show_names
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise
from .covariance import RiskBalance, flattened_matrices, without_shared_total
from .program import RiskBudgets
from .proof import RiskModel

# Of the balances' factors, and of the terms that multiplying them out may give.
MOST_ENTRIES = 30_000_000
MOST_TERMS = 100_000


@transform(Cost.REWRITE, needs=[continuous, elementwise])
def risk_parity(model: Model) -> Step | Refusal:
    """Find w >= 0 whose risk contributions w[i] (S w)[i] are in given proportions b, under one linear budget.

    For definite S there is exactly one: the minimiser of y'Sy / 2 - b' log y, rescaled. So any objective
    is settled; and one that adds up the squared misses of those proportions has the optimum zero there.
    """
    model = model.normal
    w = model.variables
    is_linear = model.rows.is_affine()
    is_penalised = not np.any(model.equal & ~is_linear)
    found = _balances(model, is_penalised)
    if found is None:
        return Refusal("nothing balances risk contributions")
    rows, objective, back = found
    no_proportions = Refusal("the nonlinear equalities do not fix the proportions of risk contributions")
    forms = _as_quadratic_forms(rows)
    if forms is None:
        return no_proportions
    coefficients, offset = model.rows[model.equal & is_linear].affine(w)
    has_one_budget = len(offset) == 1 and offset[0] != 0
    if not has_one_budget or not (is_penalised or _is_long_only(model)):
        names = show_names(w)
        reason = f"to balance risks it needs {names} >= 0 and one budget, such as cp.sum({names}) == 1"
        return Refusal(reason, near=True)
    matched = _balance_of(forms, w)
    if matched is None:
        return no_proportions
    forms, balance = matched
    units = balance.units
    prices = units * coefficients.toarray()[0] / -offset[0]
    risks = RiskModel(balance.S, balance.budgets, balance.mismatch, prices)
    program = RiskBudgets(risks, objective, w, units, is_penalised, forms, balance.excesses)
    return Step(
        program,
        "exactly one long-only portfolio has these risk contributions, and a convex problem finds it",
        conditions=(Condition("the covariance is positive definite, and the risk budgets are positive"),),
        point_back=lambda y: units * y,
        bound_back=back,
        write=program.written,
    )


def _is_long_only(model: Model) -> bool:
    """The variables' own limits are far quicker to see than the ranges."""
    lower, _, _ = box(model)
    return bool(np.all(lower >= 0) or np.all(model.ranges.sign(model.variables) > 0))


def _balances(model: Model, is_penalised: bool) -> tuple[Nodes, Nodes, tuple[Increasing, ...]] | None:
    """Enough nonlinear expressions that are to be zero; and the objective, with its way back."""
    n = len(model.variables)
    if is_penalised and _nested_count(model) < n - 1:
        return None
    objective, back = split_constant(model.objective)
    rows: Nodes | None = model.rows[model.equal & ~model.rows.is_affine()]
    if is_penalised:
        peeled = peel_until(objective, model, lambda node: _misses(node) is not None)
        if peeled is None:
            return None
        objective, from_peeled = peeled
        back = (*from_peeled, *back)
        rows = _misses(objective)
    if rows is None or n < 2 or len(rows) < n - 1 or rows.is_affine().any():
        return None
    return rows, objective, back


def _nested_count(model: Model) -> int:
    """How many nonlinear expressions stand in a product or an absolute value, as each miss does."""
    parts = model.parts()
    inner = parts[(parts.kind == Kind.PRODUCT) | (parts.kind == Kind.ABS)].inner()
    return int(np.count_nonzero(~inner.is_affine()))


def _misses(objective: Nodes) -> Nodes | None:
    """The expressions whose squares or absolute values the objective adds up, or takes the largest of."""
    terms = objective.terms()
    if not np.all(terms.weight > 0):
        return None
    atoms = objective.at(terms.node)
    if len(atoms) == 1 and atoms.kind[0] == Kind.MAX:
        return _misses(atoms.inner().reduce().reshape(1))
    parts = atoms.children()
    has_one_above = parts.total(parts.weight > 0) == 1
    is_even_power = (atoms.kind == Kind.PRODUCT) & parts.all(parts.weight % 2 == 0) & has_one_above
    if not np.all(is_even_power | (atoms.kind == Kind.ABS)):
        return None
    return atoms.at(parts.node[parts.weight > 0])


def _as_quadratic_forms(rows: Nodes) -> Nodes | None:
    """The rows' numerators, if they are quadratic."""
    numerators = as_ratio(rows)[0] if divisors(rows).counts.any() else rows
    if not is_quadratic(numerators):
        numerators = simplify(expand(numerators, MOST_TERMS))
    return numerators if is_quadratic(numerators) else None


def _balance_of(forms: Nodes, w: Nodes) -> tuple[Nodes, RiskBalance] | None:
    """There must be no terms but those of degree two. Shortened forms are far cheaper to match, so they come first."""
    for spelling in (without_shared_total(forms), forms):
        if spelling is None:
            continue
        quadratic = Quadratic.of(spelling)
        if len(quadratic.left) * len(w) > MOST_ENTRIES or _has_lower_terms(quadratic):
            return None
        if balance := RiskBalance.of(flattened_matrices(quadratic, w), len(w)):
            return spelling, balance
    return None


def _has_lower_terms(quadratic: Quadratic) -> bool:
    return len(simplify(quadratic.without_curvature()).terms().node) > 0
