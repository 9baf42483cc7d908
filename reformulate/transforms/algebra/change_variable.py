"""Variables that have a more natural twin: a reciprocal, a power, an exponential or a logarithm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Sparse
from ...certificates.proof import Condition
from ...clock import check_clock
from ...convexity.epigraph import is_convex
from ...convexity.rearranging import rearrange
from ...forms.ratio import as_ratio
from ...graph.dependence import incidence, involves, support
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, factors, simplify
from ...graph.ranges import Ranges
from ...graph.text import show
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise
from .faults import faulty_expressions

MOST_TRIES = 8  # arrays, for each proposal
SAMPLED_ROWS = 4  # of the faulty ones, which rule most changes out before the whole model is rewritten
MOST_NODES = 200_000


@dataclass(frozen=True, eq=False)
class Change:
    """The nodes `old` become expressions `new` in the variables `added`, which stand for `meaning`."""

    old: Nodes
    new: Nodes
    added: Nodes
    nonnegative: Nodes
    meaning: Nodes


class Proposal(NamedTuple):
    """Which variables could take a kind of change, and that change for a mask of them."""

    is_eligible: Array
    change_of: Callable[[Array], Change | None]


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def reciprocal(model: Model) -> Step | Refusal:
    """A variable s > 0 becomes 1 / t, where that makes the problem convex. Always exact.

    So f(s x) / s, as in the entropic value at risk, becomes the perspective t f(x / t). Where s divides
    other variables m, as a standard deviation does a mean, m / s may become a variable too.
    """
    return _first_convex(model, _reciprocal_proposals)


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def change_variable(model: Model) -> Step | Refusal:
    """A power xᵖ, an exponential exp(a x + b) or log x takes the place of x, where that makes the problem convex.

    So demand replaces price, and the square of a speed the speed. Always exact, since each is monotone in x.
    """
    if _has_variable_twice_in_an_equality(model.normal):
        return Refusal("an equality has a variable both plain and inside a term, so no such change makes it linear")
    return _first_convex(model, _monotone_proposals)


def _has_variable_twice_in_an_equality(model: Model) -> bool:
    terms = model.rows[model.equal & ~model.rows.is_affine()].terms()
    kinds = model.rows.at(terms.node).kind
    plain = terms[kinds == Kind.VARIABLE].matrix(model.variables.ids)
    inside = incidence(model.graph.add(Kind.SUM, terms[kinds > Kind.VARIABLE]), model.variables)
    return bool((plain * inside).count_nonzero())


def _reciprocal_proposals(model: Model) -> Iterator[Proposal]:
    is_base = np.isin(model.variables.ids, model.parts(Kind.PRODUCT).children().node)
    is_eligible = is_base & _is_positive(model)
    yield Proposal(is_eligible, partial(_power, model, np.full(len(is_base), -1.0)))
    yield Proposal(is_eligible, partial(_per_scale, model))


def _monotone_proposals(model: Model) -> Iterator[Proposal]:
    yield from _power_proposals(model)
    yield from _exponential_proposals(model)
    yield Proposal(_is_positive(model), partial(_logarithm, model))


def _power_proposals(model: Model) -> Iterator[Proposal]:
    """Each variable's least exponent other than ±1, and then its largest."""
    ids = model.variables.ids
    parts = model.parts(Kind.PRODUCT).children()
    powers = parts[np.isin(parts.node, ids) & (np.abs(parts.weight) != 1)]
    columns = np.searchsorted(ids, powers.node)
    least = np.full(len(ids), np.inf)
    np.minimum.at(least, columns, powers.weight)
    largest = np.full(len(ids), -np.inf)
    np.maximum.at(largest, columns, powers.weight)
    is_eligible = (model.ranges.sign(model.variables) > 0) & np.isfinite(least)
    yield Proposal(is_eligible, partial(_power, model, least))
    if np.any(least < largest):
        yield Proposal(is_eligible, partial(_power, model, largest))


def _exponential_proposals(model: Model) -> Iterator[Proposal]:
    atoms = model.parts(Kind.EXP)
    first, last = support(atoms.inner())
    has_one_variable = (first == last) & atoms.inner().is_affine()
    owners = np.searchsorted(model.variables.ids, last[has_one_variable])
    is_eligible = np.isin(model.variables.ids, last[has_one_variable])
    for side in (1.0, -1.0):  # exp(-x) may be typed as 1 / exp(x)
        yield Proposal(is_eligible, partial(_exponential, model, atoms[has_one_variable], owners, side))


def _is_positive(model: Model) -> Array:
    """Which variables are above zero by their limits, or nonnegative and divided by, or under a logarithm."""
    parts = model.parts(Kind.PRODUCT).children()
    never_zero = np.append(parts.node[parts.weight < 0], factors(model.parts(Kind.LOG).inner()).node)
    low, _ = model.ranges.of(model.variables)
    return (low > 0) | (low == 0) & np.isin(model.variables.ids, never_zero)


def _power(model: Model, exponents: Array, chosen: Array) -> Change:
    x = model.variables[chosen]
    meaning = x ** exponents[chosen]
    t = model.graph.variables_like(x, "inv_{}" if np.all(exponents[chosen] == -1) else "power_of_{}")
    return Change(x, t ** (1 / exponents[chosen]), t, t, meaning)


def _per_scale(model: Model, chosen: Array) -> Change | None:
    """A scale s becomes 1 / t, and each variable that it divides u / t."""
    scale = model.variables[chosen]
    products = model.parts(Kind.PRODUCT)
    parts = products.children()
    divided = products[parts.any((parts.node == scale.ids[0]) & (parts.weight < 0))]
    others = model.variables[np.isin(model.variables.ids, model.graph.below(divided.ids)) & ~chosen]
    if len(scale) > 1 or not len(others):
        return None
    t = model.graph.variables_like(scale, "inv_{}")
    u = model.graph.variables_like(others, "{}_per_" + show(scale))
    # An affine expression in them goes over t whole, so that a residual stays one factor.
    inner = scale.at(model.graph.below(divided.ids))
    sums = inner[(inner.kind == Kind.SUM) & inner.is_affine()]
    sums = sums[~involves(sums, scale) & involves(sums, others)]
    A, b = sums.affine(others)
    join = model.graph.concatenate
    old = join([scale, others, sums])
    new = join([1.0 / t, u / t, (u.combined(A) + t * b) / t])
    return Change(old, new, join([t, u]), t, join([1.0 / scale, others / scale]))


def _exponential(model: Model, atoms: Nodes, owners: Array, side: float, chosen: Array) -> Change:
    """Each variable's first exponential becomes t to the power `side`, and its others multiples of powers of t."""
    atoms = atoms[chosen[owners]]
    _, first, which = np.unique(owners[chosen[owners]], return_index=True, return_inverse=True)
    A, b = atoms.inner().affine(model.variables)
    meaning = atoms[first] ** side
    t = model.graph.variables_like(model.variables[chosen], "exp_{}")
    slope = side * A.data[first]
    shift = side * b[first]
    powers = A.data / slope[which]
    new_variables = (t.apply(Kind.LOG) - shift) / slope
    new_atoms = t[which] ** powers * np.exp(b - powers * shift[which])
    join = model.graph.concatenate
    return Change(join([model.variables[chosen], atoms]), join([new_variables, new_atoms]), t, t, meaning)


def _logarithm(model: Model, chosen: Array) -> Change:
    x = model.variables[chosen]
    meaning = x.apply(Kind.LOG)
    t = model.graph.variables_like(x, "log_{}")
    return Change(x, t.apply(Kind.EXP), t, t[:0], meaning)


def _first_convex(model: Model, proposals: Callable[[Model], Iterator[Proposal]]) -> Step | Refusal:
    """Try each proposal on the groups of variables that it could cure the model with."""
    if len(model.parts()) > MOST_NODES:
        return Refusal(f"it takes at most {MOST_NODES:,} operations")
    model = model.normal
    is_faulty = faulty_expressions(model)
    if not is_faulty.any():
        return Refusal("the problem is convex as it stands")
    faults = incidence(model.expressions[is_faulty], model.variables)
    sample = _Sample.of(model, np.flatnonzero(is_faulty[1:])[:SAMPLED_ROWS])
    for is_eligible, change_of in proposals(model):
        for group in _groups(model, is_eligible, faults):
            check_clock()
            change = change_of(group)
            if change and sample.is_cured_by(change) and (step := _step(model, change)):
                return step
    return Refusal("no such change of variable makes the problem convex")


@dataclass(frozen=True, eq=False)
class _Sample:
    """A few rows, and as `facts` the ranges that the whole model gives their parts."""

    rows: Nodes
    equal: Array
    facts: Nodes

    @classmethod
    def of(cls, model: Model, chosen: Array) -> "_Sample":
        rows = model.rows[chosen]
        parts = rows.at(model.graph.below(rows.ids))
        parts = parts[parts.kind > Kind.ONE]
        low, high = model.ranges.of(parts)
        has_low = np.isfinite(low)
        has_high = np.isfinite(high)
        above = low[has_low] - parts[has_low]
        below = parts[has_high] - high[has_high]
        return cls(rows, model.equal[chosen], model.graph.concatenate([above, below]))

    def is_cured_by(self, change: Change) -> bool:
        if not len(self.rows):
            return True
        substitution = Substitution(change.old, change.new)
        rows = substitution(self.rows)
        used = change.nonnegative[np.isin(change.nonnegative.ids, rows.graph.below(rows.ids))]
        ranges = Ranges(rows.graph.concatenate([substitution(self.facts), -used]), rows[:0])
        return bool(rearrange(rows, self.equal, ranges).is_convex.all())


def _groups(model: Model, is_eligible: Array, faults: Sparse) -> list[Array]:
    """The eligible entries of each array, and then of all at once. A group must have a part in every fault."""
    if not np.all(faults @ is_eligible):
        return []
    arrays = (is_eligible & np.isin(model.variables.ids, array.ids) for array in model.arrays)
    groups = [group for group in arrays if np.all(faults @ group)][:MOST_TRIES]
    if not any(np.array_equal(group, is_eligible) for group in groups):
        groups.append(is_eligible)
    return groups


def _step(model: Model, change: Change) -> Step | None:
    """The step, if the change leaves convex constraints, and an objective that is convex or one ratio."""
    new, point_back = model.substituted(change.old, change.new, change.added)
    new = new.edited(objective=_with_powers_cancelled(new.objective, change.nonnegative)).adding(-change.nonnegative)
    if not _is_convex_or_ratio(new):
        return None
    arranged = rearrange(new.rows, new.equal, new.ranges)
    if not arranged.is_convex.all():
        return None
    target = new.edited(rows=arranged.rows, equal=new.equal[arranged.source], origin=new.origin[arranged.source])
    always_holds = Ranges(-change.nonnegative, new.rows[:0]).sign(target.rows) < 0  # as x >= 0 does, for a root
    target = target.keeping(~always_holds | target.equal | target.rows.is_affine())
    kept = model.variables.without(change.old)
    meaning = show(change.meaning[0])
    subject = meaning if len(change.added) == 1 else f"{meaning} and its like"
    return Step(
        target.with_ranges_of(new),
        f"{subject} can serve as the variable, which removes the obstacle",
        conditions=(Condition(f"{meaning} is monotone over the feasible set"),),
        point_back=point_back,
        point_forward=model.evaluator(model.graph.concatenate([kept, change.meaning])),
    )


def _with_powers_cancelled(objective: Nodes, variables: Nodes) -> Nodes:
    """t² (a² / t² + b² / t²) as a² + b². Multiplying everything out would square each long residual out too."""
    terms = objective.terms()
    atoms = objective.at(terms.node)
    parts = factors(atoms)
    bases = objective.at(parts.node)
    is_sum = (bases.kind == Kind.SUM) & ~bases.is_affine() & (parts.weight == 1)
    fits = (parts.counts == 2) & parts.any(is_sum) & parts.any(np.isin(parts.node, variables.ids))
    if not fits.any():
        return objective
    sums = bases[is_sum & fits[parts.row]]
    addends = sums.terms()
    products = simplify(atoms[fits] / sums)[addends.row] * objective.at(addends.node)
    return simplify(atoms.updated(fits, products.sums(addends)).sums(terms))


def _is_convex_or_ratio(model: Model) -> bool:
    if is_convex(model.objective, model.ranges).all():
        return True
    top, bottom = as_ratio(model.objective - model.objective.offset())
    return bool(bottom.is_affine().all() and is_convex(top, model.ranges).all())
