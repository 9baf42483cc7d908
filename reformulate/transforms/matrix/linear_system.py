"""A variable that a semidefinite linear system determines, as a truss's displacements are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.sum import Sum
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from ...arrays import Array
from ...certificates.rounding import is_rounding
from ...certificates.walking import replaced, walk
from ...graph.dependence import involves
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ONE, Kind, Nodes
from ...graph.normal import Substitution, factors
from ...reading.source import Source
from ...writing.derived import Computed, standalone
from ...writing.trees import Part, Tree, attributes_of, constant, shaped, times, total
from ..contract import Cost, Refusal, Step, counted, transform
from ..needs import nonlinear_equality
from .algebra import Algebra
from .definiteness import square_root
from .lifts import Lift, are_tight, constraints_of
from .needs import real_trees
from .restating import Restatement

_NO_SYSTEM = Refusal("the nonlinear equalities are not K(a) u == f, with K affine in a nonnegative a and u free")


@transform(Cost.REWRITE, needs=[nonlinear_equality, real_trees])
def linear_system(model: Model) -> Step | Refusal:
    """K(a) u == f goes, with u, where K(a) is a sum of semidefinite matrices times nonnegative variables, and u
    appears elsewhere only as f'u.

    With K(a) = R diag(s) R', f'u is the least of Σ q² / s over the forces q with R q == f, even where K(a) is
    singular. That is convex in q and s together. Exact where a smaller f'u never does harm.
    """
    system = _System.of(model)
    if system is None:
        return _NO_SYSTEM
    cases = list(system.load_cases())
    if not all(cases):
        return Refusal("the matrix of the linear system is not a sum of symmetric semidefinite terms")
    loaded = [case for case in cases if case is not None and case.load.any()]
    parts = _with_compliances(system, loaded)
    if parts is None or not loaded:
        name = system.unknowns[0].name()
        return Refusal(f"{name} appears in another way than in its product with the right side", near=True)

    lifts = [case.lift() for case in loaded]
    added = [variable for case in loaded for variable in (case.forces, case.compliance)]
    restated = Restatement(model, [*parts, *constraints_of(lifts)], added, _meanings(system, loaded))
    summary = f"the linear system gives way to forces of least energy, for {counted(len(loaded), 'load')}"
    step = restated.step(summary, are_tight(restated.statement, lifts), "its matrix is a sum of semidefinite terms")
    # Only a cone takes q² / s for 0 where both are 0.
    least, _ = model.ranges.of(model.variables.at(np.unique(system.design)))
    return step if np.all(least > 0) else replace(step, then=("respell",))


@dataclass(frozen=True, eq=False)
class _LoadCase:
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
class _System:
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

    @classmethod
    def of(cls, model: Model) -> "_System | None":
        origins = np.unique(model.origin[model.equal & ~model.rows.is_affine()])
        rows = model.rows[np.isin(model.origin, origins)]
        free = [each for each in model.statement.variables if not attributes_of(each)]
        below = model.graph.below(rows.ids)
        if np.any(model.graph.kind[below] > Kind.PRODUCT):
            return None
        present = [each for each in free if np.isin(_entries(model, each).ids, below).any()]
        if sum(each.size for each in present) < len(rows):
            return None
        ranges = model.keeping(~np.isin(model.origin, origins)).ranges
        unknowns = [each for each in present if not np.all(ranges.sign(_entries(model, each)) > 0)]
        if not unknowns:
            return None
        u = model.graph.concatenate([_entries(model, each) for each in unknowns])
        is_pinned = np.all(np.equal(ranges.of(u), 0), axis=0)
        if np.count_nonzero(~is_pinned) != len(rows):
            return None

        every = u
        u = every[~is_pinned]
        supports = every[is_pinned]
        terms = expand(Substitution(supports, supports * 0.0)(rows) if len(supports) else rows).terms()
        varying = terms.varying()
        parts = factors(rows.at(varying.node))
        place = np.full(model.graph.size, -1)
        place[u.ids] = np.arange(len(u))
        is_unknown = place[parts.node] >= 0
        others = rows.at(parts.node[~is_unknown])
        is_bilinear = np.all(parts.weight == 1) and np.all(parts.total(is_unknown) == 1) and np.all(parts.counts <= 2)
        if not (is_bilinear and np.all(others.kind == Kind.VARIABLE) and np.all(ranges.sign(others.distinct()) > 0)):
            return None
        design = np.full(parts.size, ONE)
        design[parts.row[~is_unknown]] = others.ids
        column = place[parts.node[is_unknown]]
        system = cls(
            model,
            unknowns,
            np.flatnonzero(~is_pinned),
            set(origins),
            varying.row,
            column,
            design,
            varying.weight,
            -terms.offset(),
        )
        return system._in_order()

    def _in_order(self) -> "_System | None":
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

    def load_cases(self) -> Iterator[_LoadCase | None]:
        """One for each set of equations that share no unknown with the others. None for one that has no factor."""
        size = len(self.load)
        links = sp.csr_array((np.ones(len(self.row)), (self.row, self.column)), (size, size))
        count, labels = connected_components(links, directed=False)
        for label in range(count):
            yield self._load_case(np.flatnonzero(labels == label), np.flatnonzero(labels[self.row] == label))

    def _load_case(self, places: Array, terms: Array) -> _LoadCase | None:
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
        return _LoadCase(places, R, s, self.load[places], forces, cp.Variable(name="compliance"))

    def _tree(self, designs: Array) -> Tree:
        """These nodes as a vector."""
        model = self.model
        variables = [each for each in model.statement.variables if np.isin(_entries(model, each).ids, designs).any()]
        pieces = [(shaped(each, (each.size,)), _entries(model, each).ids) for each in variables]
        if ONE in designs:
            pieces.insert(0, (cp.Constant(np.ones(1)), np.array([ONE])))
        trees, nodes = zip(*pieces)
        vector = cp.hstack(trees) if len(trees) > 1 else trees[0]
        ids = np.concatenate(nodes)
        order = np.argsort(ids)
        return vector if np.array_equal(ids, designs) else vector[order[np.searchsorted(ids[order], designs)]]


def _entries(model: Model, variable: cp.Variable) -> Nodes:
    assert isinstance(model.spelling, Source)
    return model.spelling.reader.entries[variable.id].reshape(-1)


def _with_compliances(system: _System, cases: list[_LoadCase]) -> list[Part] | None:
    """The objective and the other constraints, with each f'u as a variable. None if u appears in another way."""
    algebra = Algebra(system.model.statement)
    unknown = {each.id for each in system.unknowns}
    parts = [part for origin, part in enumerate(algebra.parts, -1) if origin not in system.origins]
    standins: dict[int, Tree | None] = {}

    def below(node: Part) -> list[Tree]:
        held = algebra.variables(node)
        if id(node) not in standins:
            standins[id(node)] = None
            if isinstance(node, cp.Expression) and held and held <= unknown:
                standins[id(node)] = _in_compliances(algebra, node, system, cases)
            elif isinstance(node, cp.Expression) and held & unknown and node.size == 1:
                standins[id(node)] = _as_energy(algebra, node, system, cases)
        return node.args if held & unknown and standins[id(node)] is None else []

    seen: dict[int, Part] = {}
    for node in walk(parts, seen, below):
        seen[id(node)] = node
    parts = replaced(parts, {key: tree for key, tree in standins.items() if tree is not None})
    if any(algebra.variables(part) & unknown for part in parts):
        return None
    return [part for part in parts if not _only_pinned(algebra, part)]


def _only_pinned(algebra: Algebra, part: Part) -> bool:
    """Whether it has become 0 == 0."""
    return isinstance(part, cp.Constraint) and not algebra.variables(part) and all(arg.is_zero() for arg in part.args)


def _in_compliances(algebra: Algebra, tree: Tree, system: _System, cases: list[_LoadCase]) -> Tree | None:
    nodes = algebra.nodes(tree).reshape(-1)
    if not nodes.is_affine().all():
        return None
    variables = algebra.reader.variables
    u = variables.graph.concatenate([algebra.nodes(each) for each in system.unknowns])
    A, offset = nodes.affine(variables)
    slopes = A[:, np.searchsorted(variables.ids, u.ids[system.loose])].toarray()
    explained = np.zeros(slopes.shape)
    addends = [constant(offset.reshape(tree.shape))] if offset.any() else []
    for case in cases:
        pivot = np.abs(case.load).argmax()
        weights = slopes[:, case.places[pivot]] / case.load[pivot]
        explained[:, case.places] = np.outer(weights, case.load)
        if weights.any():
            addends.append(times(constant(weights.reshape(tree.shape)), case.compliance))
    return shaped(total(addends), tree.shape) if is_rounding(slopes - explained, np.abs(slopes)).all() else None


def _as_energy(algebra: Algebra, tree: Tree, system: _System, cases: list[_LoadCase]) -> Tree | None:
    """u' K u is f'u too, for the case that has all of the tree's unknowns."""
    if not (type(tree) is MulExpression or isinstance(tree, Sum)) or tree.is_affine():
        return None
    u = algebra.reader.graph.concatenate([algebra.nodes(each) for each in system.unknowns])
    supports = u.without(u[system.loose])
    typed = Substitution(supports, supports * 0.0)(algebra.nodes(tree).reshape(1))
    for case in cases:
        own = u[system.loose[case.places]]
        if involves(typed, own).all():
            stretches = own.combined(case.R.value.T)
            energy = (algebra.nodes(case.s) * stretches**2).reduce().reshape(1)
            ours, theirs = (expand(each).terms() for each in (energy, typed))
            if np.array_equal(ours.node, theirs.node):
                ratio = np.median(theirs.weight / ours.weight)
                if is_rounding(theirs.weight - ratio * ours.weight, 2 * np.abs(theirs.weight)).all():
                    return shaped(times(constant(ratio), case.compliance), tree.shape)
    return None


def _meanings(system: _System, cases: list[_LoadCase]) -> dict[cp.Variable, Tree]:
    """An unknown that bears no load is zero."""
    pieces = [Computed(displacements, case.load.shape, case.R, case.s, case.load) for case in cases]
    places = np.concatenate([case.places for case in cases])
    ends = np.cumsum([each.size for each in system.unknowns])
    source = np.full(ends[-1], len(places))
    source[system.loose[places]] = np.arange(len(places))
    if len(places) < len(source):
        pieces.append(cp.Constant(np.zeros(1)))
    stacked = cp.hstack(pieces) if len(pieces) > 1 else pieces[0]
    meanings = {}
    for variable, own in zip(system.unknowns, np.split(source, ends)):
        is_whole = np.array_equal(own, np.arange(stacked.size))
        meanings[variable] = shaped(stacked if is_whole else stacked[own], variable.shape)
    return meanings


@standalone
def displacements(R: Array, s: Array, load: Array) -> Array:
    """A u with R diag(s) R' u == load."""
    stiffness = (R * s) @ R.T
    try:
        return np.linalg.solve(stiffness, load)
    except np.linalg.LinAlgError:
        return np.linalg.lstsq(stiffness, load)[0]
