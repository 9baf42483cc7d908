"""Generalised posynomials, as affine functions of the variables' logarithms."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy.sparse.csgraph import connected_components

from ...arrays import Array
from ...certificates.conic import Conic
from ...convexity.cone_builder import ConeBuilder
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Kind, Memo, Nodes, Terms
from ...graph.normal import factors, is_whole, simplify
from ...graph.text import show

UNKNOWN, NONNEGATIVE, POSITIVE = 0, 1, 2


class NotGeometric(Exception):
    """Says which expression is in the way."""


class Positivity:
    """Which expressions are known to be positive, where `pos=True` is strict."""

    def __init__(self, model: Model) -> None:
        self.model, self.graph = model, model.graph
        low = model.ranges.of(model.variables)[0]
        self.level = np.where(model.declared_positive | (low > 0), POSITIVE, np.where(low == 0, NONNEGATIVE, UNKNOWN))

    def infer(self, rows: Nodes, larger: Nodes) -> None:
        """Use rows <= 0 and larger > 0: a monomial above something positive has no zero factor."""
        below = rows.at(self.graph.below(np.append(rows.ids, self.model.objective.ids)))
        divisors = below[below.kind == Kind.PRODUCT].children()
        self._exclude_zero(rows.at(divisors.node[divisors.weight < 0]))
        terms = rows.terms()
        terms = terms[(terms.total(terms.weight < 0) == 1)[terms.row]]
        small, large = terms[terms.weight > 0], terms[terms.weight < 0]
        while not np.all(self.level == POSITIVE):
            before, levels = self.level.copy(), self.of(rows.at(small.node))
            holds = small.all(levels >= NONNEGATIVE) & small.any(levels == POSITIVE)
            parts = factors(self.graph.concatenate([larger, rows.at(large.node[holds[large.row]])]))
            bases = rows.at(parts.node)
            is_unknown = parts.weight % 2 == 1
            is_unknown[is_unknown] = self.of(bases[is_unknown]) == UNKNOWN
            self._raise(bases[is_unknown & (parts.total(is_unknown) == 1)[parts.row]], NONNEGATIVE)
            self._exclude_zero(bases)
            if np.array_equal(before, self.level):
                break

    def _exclude_zero(self, nodes: Nodes) -> None:
        if (nodes.kind == Kind.PRODUCT).any():
            self._exclude_zero(nodes[nodes.kind == Kind.PRODUCT].inner())
        nodes = nodes[nodes.kind == Kind.VARIABLE]
        self._raise(nodes[self.of(nodes) == NONNEGATIVE], POSITIVE)

    def _raise(self, nodes: Nodes, level: int) -> None:
        np.maximum.at(
            self.level, np.searchsorted(self.model.variables.ids, nodes.ids[nodes.kind == Kind.VARIABLE]), level
        )

    def of(self, nodes: Nodes) -> Array:
        levels = np.zeros(self.graph.size, int)
        levels[ZERO], levels[ONE], levels[self.model.variables.ids] = NONNEGATIVE, POSITIVE, self.level
        for kind, ids in self.graph.layers(nodes.ids):
            children = self.graph.children(ids)
            inner = levels[children.node]
            if kind == Kind.SUM:
                levels[ids] = children.most(inner) * children.all((inner > UNKNOWN) & (children.weight > 0))
            elif kind == Kind.PRODUCT:
                is_signless = (children.weight % 2 == 0) | ~is_whole(children.weight)
                levels[ids] = -children.most(-np.maximum(inner, is_signless), -POSITIVE)
            elif kind == Kind.EXP:
                levels[ids] = POSITIVE
            elif kind in (Kind.MAX, Kind.ABS):
                levels[ids] = np.maximum(children.most(inner), kind == Kind.ABS)
        return levels[nodes.ids]


class Logarithms:
    """Builds a geometric program. The variables of `model` stand for their own logarithms in what it returns."""

    def __init__(self, model: Model) -> None:
        self.model, self.graph = model, model.graph
        self._terms: list[Terms] = []  # each list is a posynomial that is at most 1, given by its terms' logarithms
        self._equalities: list[Nodes] = []
        self._totals: list[tuple[Terms, Nodes]] = []  # likewise, but at most an affine expression
        self._bounds = {1: Memo(), -1: Memo()}

    def signs(self, atoms: Nodes) -> Array:
        """-1 for a negated minimum, which is how a minimum is stored, and 1 for everything else."""
        signs = np.ones(len(atoms))
        if (is_max := atoms.kind == Kind.MAX).any():
            children = atoms[is_max].children()
            terms = atoms.at(children.node).terms()
            signs[is_max] = np.where(
                children.all(terms.all(terms.weight * self.signs(atoms.at(terms.node)) < 0)), -1, 1
            )
        if (is_product := atoms.kind == Kind.PRODUCT).any():
            parts = atoms[is_product].children()
            signs[is_product] = 1 - 2 * (
                parts.total((self.signs(atoms.at(parts.node)) < 0) & (parts.weight % 2 == 1)) % 2
            )
        return signs

    def signed(self, nodes: Nodes) -> Terms:
        """Terms whose weights carry the whole sign, so that each node stands for its magnitude."""
        terms = simplify(nodes).terms()
        parts = factors(nodes.at(terms.node))
        inner = nodes.at(parts.node).terms()
        is_mixed = (
            inner.any(inner.weight < 0) & inner.any(inner.weight > 0) & is_whole(parts.weight) & (parts.weight > 0)
        )
        if (spread := terms.any(parts.any(is_mixed))).any():
            terms = nodes.updated(spread, expand(nodes[spread])).terms()
        return terms.with_nodes(terms.node, terms.weight * self.signs(nodes.at(terms.node)))

    def at_most_zero(self, terms: Terms) -> None:
        """Require of each list that its positive terms add up to no more than its one negative term."""
        terms = terms.select(terms.any(terms.weight > 0))
        small, large = terms[terms.weight > 0], terms[terms.weight < 0]
        self._require(large.counts == 1, terms, "the larger side, {}, is not a monomial", large)
        self._posynomials(small, self._term(large, -1))

    def equal_zero(self, terms: Terms) -> None:
        """Require of each list of two monomials that they cancel."""
        logs = self._term(terms, 0)
        self._equalities.append(logs.totals(terms.row, terms.size, np.sign(terms.weight)))

    def of_sum(self, terms: Terms, side: int) -> Nodes:
        """Bounds on the logarithms of positive sums: from above for side 1, from below for -1, exact for 0."""
        small, large = terms[terms.weight > 0], terms[terms.weight < 0]
        is_lone = (small.counts == 1) & (large.counts == 0)
        self._require(
            is_lone | ((large.counts == 0) if side > 0 else (small.counts == 1) & (side < 0)),
            terms,
            "{} is not a posynomial" if side > 0 else "{} would have to be a monomial",
            terms,
        )
        logs = self.graph.variables(int((~is_lone).sum()))
        if len(logs) and side > 0:
            self._posynomials(small.select(~is_lone), logs)
        elif len(logs):  # exp(t) <= a - b is exp(t) + b <= a
            room, rest = self._term(small.select(~is_lone), -1), large.select(~is_lone)
            parts = Terms.join([Terms.table(logs.ids[:, None]), rest.with_nodes(self._term(rest, 1).ids)])
            self._terms.append(parts.with_nodes((logs.at(parts.node) - room[parts.row]).ids))
        lone = self._term(small.select(is_lone), side)
        return logs.at(np.zeros(terms.size, int)).updated(~is_lone, logs).updated(is_lone, lone)

    def _posynomials(self, terms: Terms, limits: Nodes) -> None:
        self._terms.append(terms.with_nodes((self._term(terms, 1) - limits[terms.row]).ids))

    def _term(self, terms: Terms, side: int) -> Nodes:
        return self._atom(Nodes(self.graph, terms.node), side) + np.log(np.abs(terms.weight))

    def _atom(self, atoms: Nodes, side: int) -> Nodes:
        known = self._bounds.setdefault(side, Memo())
        todo = atoms.at(self.graph.distinct(atoms.ids[known[atoms.ids] < 0]))
        for kind in np.unique(todo.kind):
            batch = todo[todo.kind == kind]
            known[batch.ids] = self._rule(Kind(kind), batch, side).ids
        return atoms.at(known[atoms.ids])

    def _rule(self, kind: Kind, atoms: Nodes, side: int) -> Nodes:
        if kind <= Kind.VARIABLE:
            return atoms if kind == Kind.VARIABLE else atoms.at(np.full(len(atoms), ZERO))
        children = atoms.children()
        inner = atoms.at(children.node)
        if kind in (Kind.PRODUCT, Kind.ABS):
            logs = inner
            for slope in (1, -1):
                if (chosen := np.sign(children.weight) == slope).any():
                    logs = logs.updated(chosen, self._base(inner[chosen], slope * side, children.weight[chosen]))
            return logs.totals(children.row, children.size, children.weight)
        if kind == Kind.EXP and side > 0:
            terms, logs = self.signed(inner - inner.offset()), self.graph.variables(len(atoms))
            self._require(terms.all(terms.weight > 0), terms, "{} is not a posynomial", terms)
            self._totals.append((terms.with_nodes(self._term(terms, 1).ids), logs - inner.offset()))
            return logs
        if kind == Kind.LOG and side < 0 and np.all(self.model.ranges.of(atoms)[0] > 0):
            logs = self.graph.variables(len(atoms))
            self._totals.append((Terms.table(logs.ids[:, None]), self.of_sum(self.signed(inner), -1)))
            return logs
        if kind == Kind.MAP and all(isinstance(self.graph.functions[int(k)], cp.xexp) for k in children.weight):
            return self.of_sum(self.signed(inner * inner.apply(Kind.EXP)), side)
        if kind == Kind.OUTPUT and side > 0:
            return self.graph.concatenate([self._output(atoms[[k]]) for k in range(len(atoms))])
        each = Terms.table(atoms.ids[:, None])
        self._require(
            (kind == Kind.MAX) & (self.signs(atoms) == side), each, "{} does not fit a geometric program here", each
        )
        if side > 0:  # a constant that is not positive is never the largest
            children = children[~inner.terms().all(inner.terms().node == ONE) | (inner.offset() > 0)]
        logs, bounds = self.graph.variables(len(atoms)), self.of_sum(self.signed(side * atoms.at(children.node)), side)
        self._terms.append(Terms.table((side * (bounds - logs[children.row])).ids[:, None]))
        return logs

    def _output(self, atom: Nodes) -> Nodes:
        """For X >= 0, pf_eigenvalue(X) <= r is X v <= r v for some v > 0, and eye_minus_inv(X) <= U is U X + I <= U."""
        (node,), each = atom.children().node, Terms.table(atom.ids[:, None])
        template, known = self.graph.calls[node].template, self._bounds[1]
        if known[atom.ids] < 0:
            is_known = np.array([isinstance(template, cp.pf_eigenvalue | cp.eye_minus_inv)])
            self._require(is_known, each, "{} does not fit a geometric program here", each)
            n = template.args[0].shape[0]
            entries = atom.at([node]).inner().reshape(n, n)
            # v and U are positive only for an irreducible matrix. The eigenvalue needs only such blocks of it.
            count, block = connected_components(entries.ids != ZERO, connection="strong")
            (i, j), logs = (
                np.nonzero((entries.ids != ZERO) & (block == block[:, None])),
                self.graph.variables(template.size),
            )
            fits = len(i) > 0 and (count == 1 or isinstance(template, cp.pf_eigenvalue))
            self._require(np.array([fits]), each, "the matrix in {} is reducible", each)
            X = self.of_sum(self.signed(entries[i, j]), 1)
            if isinstance(template, cp.pf_eigenvalue):
                v = self.graph.variables(n)
                size, row, terms = n, i, X + v[j] - v[i] - logs
            else:
                U, k = logs.reshape(n, n), np.arange(n)[:, None]
                size, row = n * n, np.append(k * n + j, k * n + k)
                terms = self.graph.concatenate([U[k, i] + X - U[k, j], -U[k, k]])
            self._terms.append(Terms(size, row, terms.ids, np.ones(len(row)))[np.argsort(row, kind="stable")])
            known[node + 1 + np.arange(len(logs))] = logs.ids
        return atom.at(known[atom.ids])

    def _base(self, bases: Nodes, side: int, exponents: Array) -> Nodes:
        terms = self.signed(bases)
        terms = terms.with_nodes(terms.node, terms.weight * np.where(terms.all(terms.weight < 0), -1, 1)[terms.row])
        is_difference = terms.any(terms.weight < 0) & is_whole(exponents)
        is_difference[is_difference] = self.model.ranges.sign(bases[is_difference]) <= 0
        self._require(~is_difference, terms, "the sign of {} is not known", terms)
        return self.of_sum(terms, side)

    def _require(self, holds: Array, terms: Terms, message: str, shown: Terms) -> None:
        if not holds.all():
            part = shown.select(np.flatnonzero(~holds)[:1])
            flip = -1 if np.all(part.weight < 0) else 1
            weights = flip * part.weight * self.signs(Nodes(self.graph, part.node))
            raise NotGeometric(message.format(show(self.graph.add(Kind.SUM, part.with_nodes(part.node, weights)))))

    def program(self, cost: Nodes) -> Conic:
        """Minimise an affine function of the logarithms. The model's variables are the first columns."""
        sketch = ConeBuilder(self.graph)
        sketch.add("zero", self.graph.concatenate(self._equalities))
        for terms in self._terms:
            sketch.add("nonneg", -cost.at(terms.select(terms.counts == 1).node))
        sums = [(terms.select(terms.counts > 1), sketch.ones(1)) for terms in self._terms]
        for terms, most in [*sums, *self._totals]:
            shares = self.graph.variables(len(terms.node))
            sketch.exponential(cost.at(terms.node), sketch.ones(1), shares)
            sketch.add("nonneg", most - shares.totals(terms.row, terms.size))
        layout = sketch.finish(self.model.variables, cost)
        return replace(layout.feasible, q=layout.vector(cost)[:-1], c=float(layout.vector(cost)[-1]))
