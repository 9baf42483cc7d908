"""Products t f(x / t), which have the curvature of f wherever t is positive."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ..arrays import Array, narrowed
from ..graph.dependence import support
from ..graph.nodes import ONE, Kind, Nodes
from ..graph.normal import Substitution, factors, simplify
from ..graph.ranges import Ranges
from .cone_builder import Layout


@dataclass(frozen=True, eq=False)
class Perspectives:
    """The `atoms` that are scales * functions(quotients), where quotients = numerators / divisors."""

    holds: Array
    atoms: Nodes
    scales: Nodes
    functions: Nodes
    quotients: Nodes
    numerators: Nodes
    divisors: Nodes
    outer: Ranges

    @classmethod
    def among(cls, products: Nodes, ranges: Ranges) -> "Perspectives | None":
        graph = products.graph
        parts = factors(products)
        is_affine = products.at(parts.node).is_affine()
        has_scale = (parts.counts > 1) & (parts.total(is_affine) == 1) & parts.any(is_affine & (parts.weight == 1))
        scales = products.at(parts.node[is_affine & has_scale[parts.row]])
        is_positive = ranges.sign(scales) > 0
        has_scale = narrowed(has_scale, is_positive)
        scales = scales[is_positive]
        if not len(scales) or not np.isin(scales.ids, graph.below(parts.node[~is_affine])).any():
            return None

        functions = simplify(products[has_scale] / scales)
        functions, quotients, numerators, divisors = _in_quotients(functions, scales)
        divisor_of = np.zeros(graph.size, int)
        divisor_of[quotients.ids] = divisors.ids
        first, last = support(functions)
        fits = (divisor_of[first] == scales.ids) & (divisor_of[last] == scales.ids)
        if not fits.any():
            return None
        holds = narrowed(has_scale, fits)
        return cls(holds, products[holds], scales[fits], functions[fits], quotients, numerators, divisors, ranges)

    @property
    def ranges(self) -> Ranges:
        """What is known about the quotients: they have their numerators' signs."""
        return Ranges(self.quotients * -self.outer.sign(self.numerators), self.quotients[:0])

    def homogenised(self, layout: Layout, bounds: Nodes) -> tuple[Nodes, Nodes]:
        """The rows of the functions' cones, and their bounds, each multiplied by its scale."""
        conic = layout.feasible
        scales = self._scales_of_cones(layout, bounds)
        columns = layout.columns.updated(slice(len(self.quotients)), self.numerators)
        slack = conic.b * scales[conic.cones.owner] - columns.combined(conic.A)
        A, b = bounds.affine(layout.columns)
        return slack, columns.combined(A) + self.scales * b

    def _scales_of_cones(self, layout: Layout, bounds: Nodes) -> Nodes:
        """Each cone takes the divisor of the quotients that it is linked to, through other cones and the bounds."""
        owner = layout.feasible.cones.owner
        entries = np.ones(len(owner)), (owner, np.arange(len(owner)))
        rows_of_cones = sp.csr_array(entries, (owner.max(initial=0) + 1, len(owner)))
        slopes, _ = bounds.affine(layout.columns)
        touches = sp.vstack([rows_of_cones @ abs(layout.feasible.A), abs(slopes)])
        count = touches.shape[0]
        _, component = connected_components(sp.block_array([[None, touches], [touches.T, None]]), directed=False)
        of_component = np.full(component.max() + 1, ONE)
        of_component[component[count : count + len(self.quotients)]] = self.divisors.ids
        return bounds.at(of_component[component[:count]])


def _in_quotients(functions: Nodes, scales: Nodes) -> tuple[Nodes, Nodes, Nodes, Nodes]:
    """The functions with a new variable for each quotient b / t; those variables; their b; their t.

    In each inner product of affine bases that has a scale t among them, Π bᵉ = Π (b / t)ᵉ (1 / t)^(-Σ e).
    """
    graph = functions.graph
    below = Nodes(graph, graph.below(functions.ids))
    products = below[below.kind == Kind.PRODUCT]
    parts = products.children()
    is_scale = np.isin(parts.node, scales.ids)
    dividing_scale = parts.most(parts.node * (is_scale & (parts.weight < 0)))
    scale = np.where(dividing_scale > 0, dividing_scale, parts.most(parts.node * is_scale))
    fits = (scale > 0) & parts.all(products.at(parts.node).is_affine())

    parts = parts.select(fits)
    divisor = scale[fits][parts.row]
    is_divisor = parts.node == divisor
    bases = np.where(is_divisor, ONE, parts.node)
    exponents = np.where(is_divisor, -parts.total(parts.weight)[parts.row], parts.weight)
    used = exponents != 0
    keys, which = np.unique((divisor * graph.size + bases)[used], return_inverse=True)
    divisors, numerators = np.divmod(keys, graph.size)

    quotients = graph.variables(len(keys))
    replaced = graph.add(Kind.PRODUCT, parts[used].with_nodes(quotients.ids[which], exponents[used]))
    functions = Substitution(products[fits], replaced)(functions)
    return functions, quotients, Nodes(graph, numerators), Nodes(graph, divisors)
