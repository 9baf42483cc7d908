"""Variables that have a more natural twin: a reciprocal, a power, an exponential or a logarithm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...arrays import Array
from ...certificates.proof import Condition
from ...clock import check_clock
from ...convexity.epigraph import is_convex
from ...convexity.rearranging import rearrange
from ...forms.ratio import as_ratio
from ...graph.dependence import incidence, support
from ...graph.model import Model
from ...graph.nodes import Kind, Nodes
from ...graph.text import show, show_goal, show_names
from ..contract import Cost, Refusal, Step, transform
from ..needs import continuous, elementwise

MOST_TRIES = 8
MOST_NODES = 200_000


@dataclass(frozen=True, eq=False)
class Change:
    """The nodes `old` become expressions `new` in the variables `added`, the first of which stand for `meaning`."""

    old: Nodes
    new: Nodes
    added: Nodes
    nonnegative: Nodes
    meaning: Nodes


# Which variables could take a kind of change, and that change for a mask of them.
Proposal = tuple[Array, Callable[[Array], Change | None]]


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def reciprocal(model: Model) -> Step | Refusal:
    """A variable s > 0 becomes 1 / t, where that makes the problem convex. Always exact.

    So f(s x) / s, as in the entropic value at risk, becomes the perspective t f(x / t). Where s divides
    other variables m, as a standard deviation does a mean, m / s may become a variable too.
    """

    def proposals(model: Model) -> Iterator[Proposal]:
        is_base = np.isin(model.variables.ids, model.parts(Kind.PRODUCT).children().node) & _is_positive(model)
        yield is_base, partial(_power, model, np.full(len(is_base), -1.0))
        yield is_base, partial(_per_scale, model)

    return _first_convex(model, proposals)


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def change_variable(model: Model) -> Step | Refusal:
    """A power xᵖ, an exponential exp(a x + b) or log x takes the place of x, where that makes the problem convex.

    So demand replaces price, and the square of a speed the speed. Always exact, since each is monotone in x.
    """

    def proposals(model: Model) -> Iterator[Proposal]:
        ids, parts = model.variables.ids, model.parts(Kind.PRODUCT).children()
        own = parts[np.isin(parts.node, ids) & (np.abs(parts.weight) != 1)]
        is_signed = model.ranges.sign(model.variables) > 0
        for pick, initial in ((np.fmin, np.inf), (np.fmax, -np.inf)):
            pick.at(exponents := np.full(len(ids), initial), np.searchsorted(ids, own.node), own.weight)
            if pick is np.fmin or np.any(exponents[np.searchsorted(ids, own.node)] != own.weight):
                yield is_signed & np.isfinite(exponents), partial(_power, model, exponents)
        atoms = model.parts(Kind.EXP)
        first, last = support(inner := atoms.inner())
        atoms, owners = atoms[fits := (first == last) & inner.is_affine()], last[fits]
        for side in (1.0, -1.0):  # exp(-x) may be typed as 1 / exp(x)
            yield np.isin(ids, owners), partial(_exponential, model, atoms, np.searchsorted(ids, owners), side)
        yield _is_positive(model), partial(_logarithm, model)

    return _first_convex(model, proposals)


def _is_positive(model: Model) -> Array:
    """Which variables are above zero by their limits, or nonnegative and divided by, or under a logarithm."""
    parts, ids, low = model.parts(Kind.PRODUCT).children(), model.variables.ids, model.ranges.of(model.variables)[0]
    excluded = np.append(parts.node[parts.weight < 0], model.parts(Kind.LOG).children().node)
    return (low > 0) | (low == 0) & np.isin(ids, excluded)


def _variables_for(meaning: Nodes) -> Nodes:
    name = f"({show(meaning[0])})" if len(meaning) == 1 else f"new_{show_names(meaning)}"
    return meaning.graph.variables(len(meaning), name)


def _power(model: Model, exponents: Array, chosen: Array) -> Change:
    x = model.variables[chosen]
    meaning = x ** exponents[chosen]
    t = _variables_for(meaning)
    return Change(x, t ** (1 / exponents[chosen]), t, t, meaning)


def _per_scale(model: Model, chosen: Array) -> Change | None:
    scale, products = model.variables[chosen], model.parts(Kind.PRODUCT)
    parts = products.children()
    divided = products[parts.any((parts.node == scale.ids[0]) & (parts.weight < 0))]
    others = model.variables[np.isin(model.variables.ids, model.graph.below(divided.ids)) & ~chosen]
    if len(scale) > 1 or not len(others):
        return None
    t = _variables_for(1.0 / scale)
    u = model.graph.variables(len(others), f"({show_names(others)} / {show(scale)})")
    old, new, added = (model.graph.concatenate(pair) for pair in ((scale, others), (1.0 / t, u / t), (t, u)))
    return Change(old, new, added, t, 1.0 / scale)


def _exponential(model: Model, atoms: Nodes, owners: Array, side: float, chosen: Array) -> Change:
    """Each variable's first exponential becomes t to the power `side`, and its others multiples of powers of t."""
    atoms, x = atoms[chosen[owners]], model.variables[chosen]
    _, first, which = np.unique(owners[chosen[owners]], return_index=True, return_inverse=True)
    A, b = atoms.inner().affine(model.variables)
    meaning = atoms[first] ** side
    t = _variables_for(meaning)
    slope, shift = side * A.data[first], side * b[first]
    powers = A.data / slope[which]
    new = (t.apply(Kind.LOG) - shift) / slope, t[which] ** powers * np.exp(b - powers * shift[which])
    return Change(model.graph.concatenate([x, atoms]), model.graph.concatenate(new), t, t, meaning)


def _logarithm(model: Model, chosen: Array) -> Change:
    x = model.variables[chosen]
    meaning = x.apply(Kind.LOG)
    t = _variables_for(meaning)
    return Change(x, t.apply(Kind.EXP), t, t[:0], meaning)


def _first_convex(model: Model, proposals: Callable[[Model], Iterator[Proposal]]) -> Step | Refusal:
    """Try each proposal on each of the user's arrays, and on all of them at once."""
    if len(model.parts()) > MOST_NODES:
        return Refusal(f"it takes at most {MOST_NODES:,} operations")
    model = model.normal
    is_faulty = ~is_convex(model.expressions, model.ranges) | np.append(False, model.equal & ~model.rows.is_affine())
    if not is_faulty.any():
        return Refusal("the problem is convex as it stands")
    faults = incidence(model.expressions[is_faulty], model.variables)
    for eligible, change_of in proposals(model):
        arrays = (np.isin(model.variables.ids, array.ids) & eligible for array in model.arrays)
        groups = [group for group in arrays if np.all(faults @ group)][:MOST_TRIES] if eligible.any() else []
        is_new = np.all(faults @ eligible) and not any(np.array_equal(eligible, group) for group in groups)
        for group in groups + [eligible] * bool(is_new):
            check_clock()
            if (change := change_of(group)) and (step := _step(model, change)):
                return step
    return Refusal("no such change of variable makes the problem convex")


def _step(model: Model, change: Change) -> Step | None:
    new, point_back = model.substituted(change.old, change.new, change.added)
    new = new.adding(-change.nonnegative)
    equalities = new.rows[new.equal][:8]  # the quickest to rule out
    if not rearrange(equalities, np.ones(len(equalities), bool), new.ranges).is_convex.all():
        return None
    if not _is_convex_or_ratio(new) or not (rows := rearrange(new.rows, new.equal, new.ranges)).is_convex.all():
        return None
    meaning = show(change.meaning[0])
    return Step(
        new.edited(rows=rows.rows, equal=new.equal[rows.source], origin=new.origin[rows.source]).with_ranges_of(new),
        f"{meaning}{' and its like' * (len(change.added) > 1)} can serve as the variable, which removes the obstacle",
        conditions=(Condition(f"{meaning} is monotone over the feasible set"),),
        point_back=point_back,
        changes=((model.goal(), show_goal(new.objective)),),
    )


def _is_convex_or_ratio(model: Model) -> bool:
    if is_convex(model.objective, model.ranges).all():
        return True
    top, bottom = as_ratio(model.objective - model.objective.offset())
    return bool(bottom.is_affine().all() and is_convex(top, model.ranges).all())
