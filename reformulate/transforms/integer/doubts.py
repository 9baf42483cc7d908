"""Where SCIP's word on a smooth model cannot be taken."""

import numpy as np

from ...arrays import Array
from ...graph.folding import layers_of
from ...graph.narrowing import narrow_ranges
from ...graph.nodes import Kind, Nodes, Terms
from ...graph.normal import is_whole
from ...graph.text import show
from .scaled_graph import ScaledGraph
from .scaling import LARGEST, SMALLEST_COST, WIDE, ZERO, is_nearly_dependent

NEAREST_POLE = 10 * ZERO
HUGE = 1 / NEAREST_POLE  # so many units make something of what SCIP takes for zero


def doubt(scaled: ScaledGraph) -> str | None:
    """SCIP ends its search at 1e20, and treats what is closer than 1e-9 as one point.

    An algebraic function with coefficients of ordinary size has shown all that it does well within those limits.
    A logarithm, an exponential or a high root need not have, and nor need anything next to a pole.
    """
    parts = scaled.model.parts()
    arguments = transcendental_arguments(parts)
    reach = np.abs(scaled.ends[:, arguments.ids]).max(axis=0) / scaled.units[arguments.ids]
    if np.isinf(reach).any():
        return f"{show(arguments[np.isinf(reach)][:1])} has no finite range; add limits on it"
    angles = parts[np.isin(parts.kind, (Kind.EXP, Kind.MAP))].inner()
    is_wide = np.append(reach, np.abs(scaled.ends[:, angles.ids]).max(axis=0)) > LARGEST**2
    if is_wide.any():
        return (
            f"{show(parts.graph.concatenate([arguments, angles])[is_wide][:1])} has too wide a range; add closer limits"
        )
    poles = _arguments_with_poles(parts)
    low, high = scaled.ends[:, poles.ids] / scaled.units[poles.ids]
    is_near = np.maximum(low, -high) < NEAREST_POLE
    if is_near.any():
        return f"{show(poles[is_near][:1])} is not known to stay away from zero; add a limit that keeps it so"
    if len(lopsided := _lopsided_products(scaled)):
        return f"the factors of {show(lopsided[:1])} can differ too much in size; add closer limits"
    sums, effects = _inner_sums(scaled)
    is_faint = effects.any(_are_faint(effects, scaled))
    if is_faint.any():
        return f"the terms of {show(sums[is_faint][:1])} differ too much in size"
    if _has_lookalikes(Terms.stack([scaled.rows.terms, effects]), scaled):
        return "variables of wide range have nearly the same effects"
    return None


@np.errstate(over="ignore")
def doubt_after_search(scaled: ScaledGraph, farthest: Array, bound: float) -> str | None:
    """SCIP discards feasible nodes once their terms are huge. `farthest` is how far out it has been, in its units.

    Its presolving does the same, unseen. So it also counts how far out a point below its bound would have to be.
    """
    model = scaled.model
    is_open = np.isinf(scaled.limits).any(axis=0)
    if not is_open.any():
        return None
    if np.isfinite(bound):
        low, high = narrow_ranges(model, bound - SMALLEST_COST * scaled.cost.units.item()).of(model.variables)
        farthest = np.maximum(
            farthest, np.where(is_open, np.maximum(low, -high), 0) / scaled.units[model.variables.ids]
        )
    growth = np.ones(model.graph.size)
    growth[model.variables.ids] = np.maximum(farthest, 1)
    for layer in layers_of(model.expressions):
        children = layer.children
        inner = children.take(growth)
        if layer.kind == Kind.PRODUCT:
            growth[layer.ids] = children.fold(np.multiply, inner ** np.maximum(children.weight, 0))
        else:
            growth[layer.ids] = children.most(inner, 1.0)
    if growth.max() > HUGE:
        return f"it followed {show(model.variables[[farthest.argmax()]])} too far out; add limits on it"
    return None


def transcendental_arguments(parts: Nodes) -> Nodes:
    """Those of everything but sums, whole powers, square roots and absolute values."""
    powers = parts[parts.kind == Kind.PRODUCT].children()
    others = parts[np.isin(parts.kind, (Kind.EXP, Kind.LOG, Kind.ENTROPY, Kind.MAP))].inner()
    return parts.graph.concatenate([parts.at(powers.node[~is_whole(2 * powers.weight)]), others])


def _arguments_with_poles(parts: Nodes) -> Nodes:
    powers = parts[parts.kind == Kind.PRODUCT].children()
    divisors = parts[parts.kind == Kind.ENTROPY].inner()[1::2]
    logarithms = parts[parts.kind == Kind.LOG].inner()
    return parts.graph.concatenate([parts.at(powers.node[powers.weight < 0]), divisors, logarithms])


@np.errstate(all="ignore")
def _lopsided_products(scaled: ScaledGraph) -> Nodes:
    """Those in which a huge factor can make up for one that SCIP takes for zero.

    An open factor is watched during the search instead, unless an exponential can vanish within ordinary limits.
    """
    products = scaled.model.parts(Kind.PRODUCT)
    powers = products.children()
    low, high = scaled.ends[:, powers.node] / scaled.units[powers.node]
    least, most = np.sort(np.array([np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)]) ** powers.weight, 0)
    exponentials = scaled.model.parts(Kind.EXP).ids
    can_vanish = np.any(scaled.ends[0, exponentials] < NEAREST_POLE * scaled.units[exponentials])
    is_huge = (most > HUGE) & (np.isfinite(most) | can_vanish)
    is_tiny = least < NEAREST_POLE
    return products[powers.any(is_huge & (powers.spread(powers.total(is_tiny)) > is_tiny))]


def _inner_sums(scaled: ScaledGraph) -> tuple[Nodes, Terms]:
    """The sums inside other operations, and their terms as SCIP is handed them."""
    parts = scaled.model.parts()
    arguments = parts[parts.kind > Kind.SUM].inner().distinct()
    sums = arguments[arguments.kind == Kind.SUM]
    terms = sums.terms()
    return sums, terms.with_weights(terms.weight * scaled.units[terms.node] / terms.spread(scaled.units[sums.ids]))


def _are_faint(terms: Terms, scaled: ScaledGraph) -> Array:
    """SCIP may drop a coefficient below its zero, or a product of two. That matters if the term can grow."""
    sizes = np.abs(terms.weight)
    reach = np.abs(scaled.ends[:, terms.node]).max(axis=0) / scaled.units[terms.node]
    return np.where(reach > WIDE, sizes**2 < 10 * ZERO, (sizes < 10 * ZERO) & (sizes * reach > 10 * ZERO))


def _has_lookalikes(terms: Terms, scaled: ScaledGraph) -> bool:
    """Whether wide columns are nearly dependent, as 1 and a timestamp are."""
    low, high = scaled.limits
    wide = scaled.model.variables.ids[high - low > WIDE]
    return is_nearly_dependent(terms[np.isin(terms.node, wide)].matrix(wide))
