"""Products t f(x / t), which have the curvature of f wherever t is positive."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ..arrays import Array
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
    def among(cls, products: Nodes, ranges: Ranges) -> "Perspectives":
        graph, parts = products.graph, factors(products)
        is_affine = products.at(parts.node).is_affine()
        holds = (parts.counts > 1) & (parts.total(is_affine) == 1) & parts.any(is_affine & (parts.weight == 1))
        holds[holds] = ranges.sign(products.at(parts.node[is_affine & holds[parts.row]])) > 0
        scales = products.at(parts.node[is_affine & holds[parts.row]])
        if not holds.any() or not np.isin(scales.ids, graph.below(parts.node[~is_affine])).any():
            holds[:], scales = False, scales[:0]
            return cls(holds, scales, scales, scales, scales, scales, scales, ranges)
        functions = simplify(products[holds] / scales)
        # In each inner product of affine bases that has a scale among them, Π bᵉ = Π (b / t)ᵉ (1 / t)^(-Σ e).
        inner = products.at(graph.below(functions.ids))
        inner = inner[inner.kind == Kind.PRODUCT]
        parts = inner.children()
        is_scale = np.isin(parts.node, scales.ids)
        divisor = np.maximum(parts.most(parts.node * (is_scale & (parts.weight < 0))), 0)
        divisor = np.where(divisor > 0, divisor, parts.most(parts.node * is_scale))
        fits = (divisor > 0) & parts.all(inner.at(parts.node).is_affine())
        inner, divisor, parts = inner[fits], divisor[fits], parts.select(fits)
        is_divisor = parts.node == divisor[parts.row]
        bases = np.where(is_divisor, ONE, parts.node)
        exponents = np.where(is_divisor, -parts.total(parts.weight)[parts.row], parts.weight)
        used = exponents != 0
        keys, which = np.unique((divisor[parts.row] * graph.size + bases)[used], return_inverse=True)
        divisors, numerators = np.divmod(keys, graph.size)
        quotients = graph.variables(len(keys))
        replaced = graph.add(Kind.PRODUCT, parts[used].with_nodes(quotients.ids[which], exponents[used]))
        functions = Substitution(inner, replaced)(functions)
        owner = np.zeros(graph.size, int)
        owner[quotients.ids] = divisors
        holds[holds] = fits = np.all(owner[np.array(support(functions))] == scales.ids, axis=0)
        found = scales[fits], functions[fits], quotients, products.at(numerators), products.at(divisors)
        return cls(holds, products[holds], *found, ranges)

    @property
    def ranges(self) -> Ranges:
        """What is known about the quotients: they have their numerators' signs."""
        return Ranges(self.quotients * -self.outer.sign(self.numerators), self.quotients[:0])

    def homogenised(self, layout: Layout, bounds: Nodes) -> tuple[Nodes, Nodes]:
        """The rows of the functions' cones, and their bounds, each multiplied by its scale."""
        conic, count = layout.feasible, len(self.quotients)
        owner = conic.cones.owner
        cones = sp.csr_array(
            (np.ones(len(owner)), (owner, np.arange(len(owner)))), (owner.max(initial=0) + 1, len(owner))
        )
        touches = sp.vstack([cones @ abs(conic.A), abs(bounds.affine(layout.columns)[0])])
        _, part = connected_components(touches.T @ touches, directed=False)
        scale = np.full(part.max() + 1, ONE)
        scale[part[:count]] = self.divisors.ids
        each = touches.tocoo()
        of_cone = np.full(touches.shape[0], ONE)
        of_cone[each.row] = scale[part[each.col]]
        columns = layout.columns.updated(slice(count), self.numerators)
        slack = conic.b * bounds.at(of_cone[owner]) - columns.combined(conic.A)
        A, b = bounds.affine(layout.columns)
        return slack, columns.combined(A) + self.scales * b
