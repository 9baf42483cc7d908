"""Generalised posynomials, as affine functions of the variables' logarithms."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy.sparse.csgraph import connected_components

from ...arrays import Array
from ...certificates.conic import Conic
from ...convexity.cone_builder import ConeBuilder
from ...graph.memo import Memo
from ...graph.model import Model
from ...graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ...graph.normal import is_whole
from .posynomial import equality_sides, inequality_sides, require, signed_terms, signs

# The side from which a logarithm is bounded. Negating one gives the other.
ABOVE, EXACT, BELOW = 1, 0, -1


class Logarithms:
    """Builds a geometric program. The variables of `model` stand for their own logarithms in what it returns.

    Each `of_` method gives affine bounds, from one side, on the logarithms of its expressions' magnitudes.
    It records the constraints that make them bounds, or raises `NotGeometric`.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.graph = model.graph
        self._zeros: list[Nodes] = []
        self.at_most_one: list[Terms] = []  # posynomials, each given by its terms' logarithms
        self.at_most: list[tuple[Terms, Nodes]] = []  # likewise, but at most an affine expression
        self._known = {side: Memo() for side in (ABOVE, EXACT, BELOW)}

    def add_inequalities(self, rows: Nodes) -> None:
        smaller, larger = inequality_sides(rows)
        self._add_posynomials(smaller, self.of_terms(larger, BELOW))

    def add_equalities(self, rows: Nodes) -> None:
        self._zeros.append(self.of_ratios(equality_sides(rows)))

    def of_ratios(self, pairs: Terms) -> Nodes:
        """The logarithm of each pair's positive monomial over its negative one."""
        return self.of_terms(pairs, EXACT).totals(pairs.row, pairs.size, np.sign(pairs.weight))

    def program(self, cost: Nodes) -> Conic:
        """Minimise an affine function of the logarithms. The model's variables are the first columns."""
        builder = ConeBuilder(self.graph)
        one = builder.ones(1)
        builder.add("zero", self.graph.concatenate(self._zeros))
        for terms in self.at_most_one:  # a lone monomial needs no cone
            builder.add("nonneg", -self._nodes(terms.select(terms.counts == 1)))
        sums = [(terms.select(terms.counts > 1), one) for terms in self.at_most_one]
        for terms, limits in [*sums, *self.at_most]:
            shares = self.graph.variables(len(terms.node))
            builder.exponential(self._nodes(terms), one, shares)
            builder.add("nonneg", limits - shares.totals(terms.row, terms.size))
        layout = builder.finish(self.model.variables, cost)
        coefficients = layout.vector(cost)
        return replace(layout.feasible, q=coefficients[:-1], c=float(coefficients[-1]))

    def of_sums(self, terms: Terms, side: int) -> Nodes:
        """Bounds on the logarithms of positive sums of signed terms.

        From above, a sum must be a posynomial. From below, it may be a monomial less a posynomial.
        """
        added = terms[terms.weight > 0]
        subtracted = terms[terms.weight < 0]
        is_monomial = (added.counts == 1) & (subtracted.counts == 0)
        if side == ABOVE:
            require(subtracted.counts == 0, "{} is not a posynomial", terms, self.graph)
        else:
            fits = added.counts == 1 if side == BELOW else is_monomial
            require(fits, "{} would have to be a monomial", terms, self.graph)
        is_longer = ~is_monomial
        bounds = self.graph.variables(int(is_longer.sum()))
        if len(bounds) and side == ABOVE:
            self._add_posynomials(added.select(is_longer), bounds)
        elif len(bounds):
            self._add_differences(bounds, added.select(is_longer), subtracted.select(is_longer))
        logs = bounds.at(np.full(terms.size, ZERO)).updated(is_longer, bounds)
        return logs.updated(is_monomial, self.of_terms(added.select(is_monomial), side))

    def _add_posynomials(self, terms: Terms, limits: Nodes) -> None:
        """Each sum is at most exp(limit)."""
        shares = self.of_terms(terms, ABOVE) - limits[terms.row]
        self.at_most_one.append(terms.with_nodes(shares.ids))

    def _add_differences(self, bounds: Nodes, monomials: Terms, subtracted: Terms) -> None:
        """exp(bound) <= a - b, which is exp(bound) + b <= a."""
        limits = self.of_terms(monomials, BELOW)
        others = subtracted.with_nodes(self.of_terms(subtracted, ABOVE).ids)
        logs = Terms.join([_singly(bounds), others])
        shares = self._nodes(logs) - limits[logs.row]
        self.at_most_one.append(logs.with_nodes(shares.ids))

    def of_terms(self, terms: Terms, side: int) -> Nodes:
        return self._of_atoms(self._nodes(terms), side) + np.log(np.abs(terms.weight))

    def _of_atoms(self, atoms: Nodes, side: int) -> Nodes:
        known = self._known[side]
        new = atoms.at(self.graph.distinct(atoms.ids[known[atoms.ids] < 0]))
        for kind in np.unique(new.kind):
            batch = new[new.kind == kind]
            known[batch.ids] = self._of_kind(Kind(kind), batch, side).ids
        return atoms.at(known[atoms.ids])

    def _of_kind(self, kind: Kind, atoms: Nodes, side: int) -> Nodes:
        match kind:
            case Kind.ONE:
                return atoms.at(np.full(len(atoms), ZERO))
            case Kind.VARIABLE:
                return atoms
            case Kind.PRODUCT | Kind.ABS:
                return self._of_products(atoms, side)
            case Kind.EXP if side == ABOVE:
                return self._of_exponentials(atoms)
            case Kind.LOG if side == BELOW and np.all(self.model.ranges.of(atoms)[0] > 0):
                return self._of_logarithms(atoms)
            case Kind.MAP if self._are_xexp(atoms):
                inner = atoms.inner()
                return self.of_sums(signed_terms(inner * inner.apply(Kind.EXP)), side)
            case Kind.OUTPUT if side == ABOVE:
                return self.graph.concatenate([self._of_output(atoms[[k]]) for k in range(len(atoms))])
        self._require_fit((kind == Kind.MAX) & (signs(atoms) == side), atoms)
        return self._of_extremes(atoms, side)

    def _of_products(self, products: Nodes, side: int) -> Nodes:
        """A divisor is bounded from the other side."""
        parts = products.children()
        bases = self._nodes(parts)
        logs = bases
        for slope in (1, -1):
            chosen = np.sign(parts.weight) == slope
            if chosen.any():
                logs = logs.updated(chosen, self._of_bases(bases[chosen], parts.weight[chosen], slope * side))
        return logs.totals(parts.row, parts.size, parts.weight)

    def _of_bases(self, bases: Nodes, exponents: Array, side: int) -> Nodes:
        """The base of a root is nonnegative by its domain. Any other difference must be known to be."""
        terms = signed_terms(bases)
        is_negated = terms.all(terms.weight < 0)
        terms = terms.with_nodes(terms.node, np.where(is_negated[terms.row], -terms.weight, terms.weight))
        needs_range = terms.any(terms.weight < 0) & is_whole(exponents)
        is_signed = np.ones(len(bases), bool)
        is_signed[needs_range] = self.model.ranges.sign(bases[needs_range]) > 0
        require(is_signed, "the sign of {} is not known", terms, self.graph)
        return self.of_sums(terms, side)

    def _of_exponentials(self, atoms: Nodes) -> Nodes:
        """From above: the logarithm of exp(p + c) is at most t where the posynomial p is at most t - c."""
        exponents = atoms.inner()
        constants = exponents.offset()
        terms = signed_terms(exponents - constants)
        bounds = self.graph.variables(len(atoms))
        require(terms.all(terms.weight > 0), "{} is not a posynomial", terms, self.graph)
        logs = terms.with_nodes(self.of_terms(terms, ABOVE).ids)
        self.at_most.append((logs, bounds - constants))
        return bounds

    def _of_logarithms(self, atoms: Nodes) -> Nodes:
        """From below: the logarithm of log(a) is at least t where exp(t) <= log(a)."""
        bounds = self.graph.variables(len(atoms))
        limits = self.of_sums(signed_terms(atoms.inner()), BELOW)
        self.at_most.append((_singly(bounds), limits))
        return bounds

    def _of_extremes(self, atoms: Nodes, side: int) -> Nodes:
        """Of maxima from above, or of minima from below."""
        options = atoms.children()
        if side == ABOVE:  # a constant that is not positive is never the largest
            inner = self._nodes(options)
            terms = inner.terms()
            is_constant = terms.all(terms.node == ONE)
            options = options[~is_constant | (inner.offset() > 0)]
        bounds = self.graph.variables(len(atoms))
        logs = self.of_sums(signed_terms(side * self._nodes(options)), side)
        self.at_most_one.append(_singly(side * (logs - bounds[options.row])))
        return bounds

    def _of_output(self, output: Nodes) -> Nodes:
        """From above, of one entry of a matrix atom. The first that is asked for bounds all the others too."""
        known = self._known[ABOVE]
        if known[output.ids] < 0:
            (call,) = output.children().node
            bounds = self._of_matrix_atom(call, output)
            known[call + 1 + np.arange(len(bounds))] = bounds.ids
        return output.at(known[output.ids])

    def _of_matrix_atom(self, call: int, output: Nodes) -> Nodes:
        """For X >= 0, pf_eigenvalue(X) <= r is X v <= r v for some v > 0, and eye_minus_inv(X) <= U is U X + I <= U.

        v and U are positive only for an irreducible matrix. The eigenvalue needs only such blocks of it.
        """
        atom = self.graph.calls[call].template
        is_eigenvalue = isinstance(atom, cp.pf_eigenvalue)
        self._require_fit(np.array([is_eigenvalue or isinstance(atom, cp.eye_minus_inv)]), output)
        n = atom.args[0].shape[0]
        entries = output.at([call]).inner().reshape(n, n)
        is_nonzero = entries.ids != ZERO
        block_count, block = connected_components(is_nonzero, connection="strong")
        i, j = np.nonzero(is_nonzero & (block == block[:, None]))
        bounds = self.graph.variables(atom.size)
        fits = len(i) > 0 and (block_count == 1 or is_eigenvalue)
        require(np.array([fits]), "the matrix in {} is reducible", _singly(output), self.graph)
        X = self.of_sums(signed_terms(entries[i, j]), ABOVE)
        if is_eigenvalue:
            v = self.graph.variables(n)
            self._add_grouped(X + v[j] - v[i] - bounds, i, n)
        else:
            U = bounds.reshape(n, n)
            k = np.arange(n)[:, None]
            shares = self.graph.concatenate([U[k, i] + X - U[k, j], -U[k, k]])
            self._add_grouped(shares, np.append(k * n + j, k * n + k), n * n)
        return bounds

    def _add_grouped(self, logs: Nodes, owner: Array, count: int) -> None:
        """So many posynomials are at most 1. `owner` says, in any order, which one each term belongs to."""
        terms = Terms(count, owner, logs.ids, np.ones(len(owner)))
        self.at_most_one.append(terms[np.argsort(owner, kind="stable")])

    def _are_xexp(self, maps: Nodes) -> bool:
        return all(isinstance(self.graph.functions[int(index)], cp.xexp) for index in maps.children().weight)

    def _require_fit(self, fits: Array, atoms: Nodes) -> None:
        require(fits, "{} does not fit a geometric program here", _singly(atoms), self.graph)

    def _nodes(self, terms: Terms) -> Nodes:
        return Nodes(self.graph, terms.node)


def _singly(nodes: Nodes) -> Terms:
    """Each node as a list of its own."""
    return Terms.table(nodes.ids[:, None])
