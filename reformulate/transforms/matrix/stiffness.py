"""Reads equalities as K(a) u == f, entry by entry, and factors K(a) as R diag(s) R'."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from ...arrays import Array
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import Substitution, factors
from ...graph.ranges import Ranges
from ...writing.trees import Tree, attributes_of, shaped
from .definiteness import square_root
from .lifts import Lift
from .restating import entries_of


@dataclass(frozen=True, eq=False)
class LoadCase:
    """R diag(s) R' u == load, for the unknowns at these places."""

    places: Array
    R: Tree
    s: Tree
    load: Array
    forces: cp.Variable
    compliance: cp.Variable

    def lift(self) -> Lift:
        energy = cp.sum(self.forces**2 / self.s)
        return Lift(self.compliance, [self.R @ self.forces == self.load, energy <= self.compliance])


@dataclass(frozen=True, eq=False)
class System:
    """Equation i is the sum of weight * design * u[column] == load[i], over the terms in its row.

    A design is a node: a variable, or ONE. Of the `unknowns`, end to end, the `loose` entries are u, and other
    constraints pin the rest at zero. Equation i belongs to u[i].
    """

    model: Model
    unknowns: list[cp.Variable]
    loose: Array
    origins: set[int]
    row: Array
    column: Array
    design: Array
    weight: Array
    load: Array
    is_whole: bool = True  # no equation has been left out

    @classmethod
    def of(cls, model: Model) -> "System | None":
        """Of all the constraints that are nonlinear equalities."""
        origins = np.unique(model.origin[model.equal & ~model.rows.is_affine()])
        is_own = np.isin(model.origin, origins)
        rows = model.rows[is_own]
        below = rows.at(model.graph.below(rows.ids))
        if np.any(below.kind > Kind.PRODUCT) or np.any(below[below.kind == Kind.PRODUCT].children().weight != 1):
            return None
        is_below = np.zeros(model.graph.size, bool)
        is_below[below[below.kind == Kind.VARIABLE].ids] = True
        free = [each for each in model.statement.variables if not attributes_of(each)]
        present = [each for each in free if is_below[entries_of(model, each).ids].any()]
        if sum(each.size for each in present) < len(rows):
            return None

        ranges = model.keeping(~is_own).ranges
        may_be_negative = np.zeros(model.graph.size, bool)
        may_be_negative[model.variables.ids] = ranges.sign(model.variables) <= 0
        unknowns = [each for each in present if may_be_negative[entries_of(model, each).ids].any()]
        if not unknowns:
            return None
        u = model.graph.concatenate([entries_of(model, each) for each in unknowns])
        is_loose = np.any(np.not_equal(ranges.of(u), 0), axis=0)
        has_equation = is_loose | (len(u) == len(rows))
        if np.count_nonzero(has_equation) != len(rows):
            return None

        terms = expand(with_zeros(rows, u[~has_equation])).terms()
        varying = terms.varying()
        found = _columns_and_designs(rows.at(varying.node), u[has_equation], ranges)
        if found is None:
            return None
        loose = np.flatnonzero(has_equation)
        system = cls(model, unknowns, loose, set(origins), varying.row, *found, varying.weight, -terms.offset())
        ordered = system._in_order()
        return ordered and ordered._keeping(is_loose[has_equation])

    def _keeping(self, is_kept: Array) -> "System":
        """Without the pinned unknowns and their own equations, as at a network's grounded node."""
        place = np.cumsum(is_kept) - 1
        stays = is_kept[self.row] & is_kept[self.column]
        return replace(
            self,
            loose=self.loose[is_kept],
            row=place[self.row[stays]],
            column=place[self.column[stays]],
            design=self.design[stays],
            weight=self.weight[stays],
            load=self.load[is_kept],
            is_whole=bool(is_kept.all()),
        )

    def _in_order(self) -> "System | None":
        """With the equations in the order and with the signs that would make K semidefinite.

        All of an equation's designs meet on its diagonal entry, with one sign. The typed order settles ties.
        """
        size = len(self.load)
        agreement = sp.csr_array((np.sign(self.weight), (self.row, self.column)), (size, size))
        agreement.eliminate_zeros()
        entries = agreement.tocoo()
        merit = np.abs(entries.data) + (entries.row == entries.col) / (2 * size)
        try:
            rows, own = min_weight_full_bipartite_matching(sp.csr_array((merit, entries.coords), (size, size)), True)
        except ValueError:  # some unknown has no equation of its own
            return None
        sign = np.sign(agreement[rows, own])
        load = (sign * self.load)[np.argsort(own)]
        return replace(self, row=own[self.row], weight=sign[self.row] * self.weight, load=load)

    def load_cases(self) -> Iterator[LoadCase | None]:
        """One for each set of equations that share no unknown with the others. None for one that has no factor."""
        size = len(self.load)
        links = sp.csr_array((np.ones(len(self.row)), (self.row, self.column)), (size, size))
        count, labels = connected_components(links, directed=False)
        for label in range(count):
            yield self._load_case(np.flatnonzero(labels == label), np.flatnonzero(labels[self.row] == label))

    def _load_case(self, places: Array, terms: Array) -> LoadCase | None:
        terms = terms[np.argsort(self.design[terms], kind="stable")]
        blocks = []
        designs = []
        for own in np.split(terms, np.flatnonzero(np.diff(self.design[terms])) + 1):
            touched, ends = np.unique([self.row[own], self.column[own]], return_inverse=True)
            element = np.zeros((len(touched), len(touched)))
            element[ends[0], ends[1]] = self.weight[own]
            root = square_root(element)
            if root is None:
                return None
            block = np.zeros((len(places), root.shape[1]))
            block[np.searchsorted(places, touched)] = root
            blocks.append(block)
            designs += [self.design[own[0]]] * root.shape[1]
        R = cp.Constant(sp.csr_array(np.hstack(blocks)), name="R")
        forces = cp.Variable(len(designs), name="forces")
        s = self._tree(np.array(designs))
        return LoadCase(places, R, s, self.load[places], forces, cp.Variable(name="compliance"))

    def _tree(self, designs: Array) -> Tree:
        """These nodes as a vector."""
        model = self.model
        variables = [each for each in model.statement.variables if np.isin(entries_of(model, each).ids, designs).any()]
        pieces = [(shaped(each, (each.size,)), entries_of(model, each).ids) for each in variables]
        if ONE in designs:
            pieces.insert(0, (cp.Constant(np.ones(1)), np.array([ONE])))
        trees, nodes = zip(*pieces)
        vector = cp.hstack(trees) if len(trees) > 1 else trees[0]
        ids = np.concatenate(nodes)
        order = np.argsort(ids)
        return vector if np.array_equal(ids, designs) else vector[order[np.searchsorted(ids[order], designs)]]


def with_zeros(nodes: Nodes, pinned: Nodes) -> Nodes:
    return Substitution(pinned, pinned * 0.0)(nodes) if len(pinned) else nodes


def _columns_and_designs(products: Nodes, u: Nodes, ranges: Ranges) -> tuple[Array, Array] | None:
    """If each is an entry of u, perhaps times one nonnegative variable: that entry's place, and the variable or ONE."""
    parts = factors(products)
    place = np.full(u.graph.size, -1)
    place[u.ids] = np.arange(len(u))
    is_unknown = place[parts.node] >= 0
    others = u.at(parts.node[~is_unknown])
    is_bilinear = np.all(parts.weight == 1) and np.all(parts.total(is_unknown) == 1) and np.all(parts.counts <= 2)
    if not (is_bilinear and np.all(others.kind == Kind.VARIABLE) and np.all(ranges.sign(others.distinct()) > 0)):
        return None
    design = np.full(parts.size, ONE)
    design[parts.row[~is_unknown]] = others.ids
    return place[parts.node[is_unknown]], design
