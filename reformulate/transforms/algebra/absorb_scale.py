"""A size that multiplies rates."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ...arrays import Array, narrowed
from ...certificates.proof import Condition
from ...convexity.epigraph import is_convex
from ...graph.dependence import incidence, involves
from ...graph.expanding import expand
from ...graph.model import Evaluator, Model
from ...graph.nodes import Kind, Nodes
from ...graph.normal import Substitution, proportional, simplify
from ...graph.text import show
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import continuous, elementwise


@transform(Cost.TRIALS, needs=[continuous, elementwise])
def absorb_scale(model: Model) -> Step | Refusal:
    """Where a variable s >= 0 multiplies variables r, the products e = s r take their place.

    A constraint g(r) <= 0 becomes its perspective s g(e / s) <= 0. Exact where r occurs only times s or
    in constraints of its own, and those keep it bounded; otherwise s = 0 admits more, and it is a relaxation.
    """
    model = _with_sizes_bare(model.normal)
    parts = _outermost_products(model.graph.concatenate([model.objective, model.rows])).children()
    bases = model.rows.at(parts.node)
    variables = bases[bases.kind == Kind.VARIABLE]
    is_size = np.isin(bases.ids, variables.ids[model.ranges.sign(variables) > 0])
    if not parts.size or not parts.any(is_size).all():
        return Refusal("not every product has a nonnegative variable as a factor")
    uses = np.bincount(parts.node)[parts.node]
    for tie in (-1, 1):  # the most used factor is the size; between equals, try either
        order = np.lexsort((tie * parts.node, uses, is_size, parts.row))
        sizes = bases[order[np.cumsum(parts.counts) - 1]]
        is_rate = parts.node != sizes.ids[parts.row]
        owner = _owners(model, bases[is_rate], sizes[parts.row[is_rate]])
        if owner is not None and (step := _absorb(model, owner)) is not None:
            return step
    return Refusal(f"the variables that {show(sizes[0])} multiplies also occur without it, or not convexly")


def _with_sizes_bare(model: Model) -> Model:
    """With (a s + b) r as a s r + b r, where r has no nonnegative variable as a factor and s is one."""
    products = _outermost_products(model.expressions)
    parts = products.children()
    bases = products.at(parts.node)
    scale, core, offset = proportional(bases)
    is_size = narrowed(core.kind == Kind.VARIABLE, model.ranges.sign(core[core.kind == Kind.VARIABLE]) > 0)
    is_shifted = is_size & (parts.weight == 1) & parts.spread(parts.total(is_size) == 1) & (offset != 0)
    if not is_shifted.any():
        return model
    chosen = products[parts.row[is_shifted]]
    rates = simplify(chosen / bases[is_shifted])
    opened = core[is_shifted] * rates * scale[is_shifted] + rates * offset[is_shifted]
    return model.mapped(Substitution(chosen, opened)).with_ranges_of(model)


def _owners(model: Model, rates: Nodes, sizes: Nodes) -> Array | None:
    """For each variable, the size that it is to be multiplied by, or 0. None if that is ambiguous."""
    unique = sizes.distinct()
    is_size = np.isin(model.variables.ids, unique.ids)
    links = (incidence(rates, model.variables) @ sp.diags_array(1.0 * ~is_size)).tocoo()
    owner = np.zeros(len(model.variables), int)
    owner[links.col] = sizes.ids[links.row]
    # A constraint in which a rate stands without its size is multiplied through, so its other variables are rates too.
    bare = incidence(_without_sizes(model, unique)(model.rows), model.variables).tocoo()
    for _ in range(4):
        of_row = np.zeros(len(model.rows), int)
        np.maximum.at(of_row, bare.row, owner[bare.col])
        np.maximum.at(owner, bare.col, of_row[bare.row])
    is_consistent = np.all(owner[links.col] == sizes.ids[links.row]) and np.all(owner[bare.col] == of_row[bare.row])
    return owner if is_consistent and owner.any() and not owner[is_size].any() else None


def _without_sizes(model: Model, sizes: Nodes) -> Substitution:
    """It sets them to zero, and their logarithms too, which would have no value."""
    logarithms = model.parts(Kind.LOG)
    own = model.graph.concatenate([sizes, logarithms[np.isin(logarithms.inner().ids, sizes.ids)]])
    return Substitution(own, own * 0.0)


def _absorb(model: Model, owner: Array) -> Step | None:
    rates = model.variables[owner > 0]
    sizes = model.variables.at(owner[owner > 0])
    unique = sizes.distinct()
    products = model.graph.variables_like(rates, "{}_times_" + show(sizes[0]))
    at_zero = _without_sizes(model, unique)
    if involves(at_zero(model.objective), rates).any():
        return None
    new = model.with_variables(owner == 0, products)
    bare = incidence(at_zero(new.rows), rates).tocoo()
    if involves(new.rows[np.unique(bare.row)], unique).any():
        return None
    substitution = Substitution(rates, products / sizes)
    rows = new.rows.updated(bare.row, new.rows[bare.row] * sizes[bare.col])
    new = new.edited(rows=rows).mapped(lambda nodes: _multiplied_out(substitution(nodes)))
    new = new.edited(domains=new.domains[~involves(at_zero(model.domains), rates)])
    if not (new.rows[new.equal].is_affine().all() and is_convex(new.rows[~new.equal], new.ranges).all()):
        return None
    low, high = model.ranges.of(rates)

    # A perspective holds at s = 0 by continuity, where other transforms take a divisor to be nonzero.
    powers = new.parts(Kind.PRODUCT).children()
    may_vanish = (model.ranges.of(unique)[0] <= 0) & ~np.isin(unique.ids, model.parts(Kind.LOG).inner().ids)
    may_divide_by_zero = np.isin(unique.ids[may_vanish], powers.node[powers.weight < 0]).any()
    is_exact = np.isfinite(high - low).all() or not may_vanish.any()
    return Step(
        new,
        f"{counted(len(rates), 'product')} of a size and a rate become variables in the rates' place",
        "equivalence" if is_exact else "relaxation",
        conditions=(
            Condition(f"{show(sizes[0])} >= 0"),
            Condition("each rate occurs only times its size, or in constraints on rates"),
        ),
        point_back=_Rates(new, substitution(model.variables), owner > 0, low, high),
        point_forward=model.evaluator(model.graph.concatenate([model.variables[owner == 0], rates * sizes])),
        then=("convex",) if may_divide_by_zero else None,
    )


@dataclass(frozen=True, eq=False)
class _Rates(Evaluator):
    """At size 0 any rate within its range will do."""

    is_rate: Array
    low: Array
    high: Array

    def __call__(self, point: Array) -> Array:
        values = super().__call__(point)
        values[self.is_rate] = np.clip(np.nan_to_num(values[self.is_rate], posinf=0, neginf=0), self.low, self.high)
        return values


def _multiplied_out(nodes: Nodes) -> Nodes:
    """Cancel s (a e / s + b) wherever it stands, inside other atoms too."""
    products = _outermost_products(nodes)
    return Substitution(products, expand(products))(simplify(nodes))


def _outermost_products(nodes: Nodes) -> Nodes:
    inner = nodes.at(nodes.graph.below(nodes.ids))
    products = inner[inner.kind == Kind.PRODUCT]
    parts = products.children()
    products = products[(parts.counts > 1) & parts.all(parts.weight > 0)]
    return products[~np.isin(products.ids, nodes.graph.below(products.children().node))]
