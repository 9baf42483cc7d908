"""Convexity, shown by construction: an affine bound on each expression, and the cones that enforce it.

These are CVXPY's composition rules, applied to the normal form and with signs taken from the
constraints. Where no rule applies the bound is a free variable, marked with the fault.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import cvxpy as cp
import numpy as np

from ..arrays import Array
from ..forms.ratio import Magnitudes, magnitudes
from ..graph.calls import Call
from ..graph.memo import Memo
from ..graph.nodes import ONE, ZERO, Kind, Nodes, Terms
from ..graph.normal import are_equal, factors
from ..graph.quadratic import Quadratic, as_squares
from ..graph.ranges import Ranges
from ..graph.text import is_derived, orientation, show
from .advice import missing_signs
from .cone_builder import ConeBuilder
from .perspective import Perspectives
from .respelling import Respelling

_CURVATURE = {1: "convex", -1: "concave"}
_WRONG_CURVATURE = "{0} is not {shape}"


class Shape(Enum):
    """The rules for a product of powers."""

    ROOT = auto()
    QUOTIENT = auto()
    GEOMETRIC_MEAN = auto()
    POWER_MEAN = auto()


@dataclass(frozen=True, eq=False)
class Fault:
    """A batch of subexpressions that are not convex (side 1) or not concave (side -1), as they need to be."""

    marks: Array
    nodes: Nodes
    side: int
    reason: str
    lacks_sign: bool


class Epigraph(ConeBuilder):
    """Bounds on expressions. Each rule takes a batch of atoms, adds their cones and returns their upper bounds."""

    def __init__(self, ranges: Ranges) -> None:
        super().__init__(ranges.graph)
        self.ranges = ranges
        self.respelling = Respelling(ranges)
        self.faults: list[Fault] = []
        self._bounds = {1: Memo(), -1: Memo()}  # on each atom, and on its negative
        self._marks = Memo()  # for each new variable, the fault that it rests on

    def upper(self, nodes: Nodes) -> Nodes:
        """Affine nodes that the cones keep above these, and that can meet them."""
        nodes = self.prepared(nodes)
        if nodes.is_affine().all():
            return nodes
        squares, rest = self._squares(nodes)
        terms = rest.terms()
        atoms = nodes.at(terms.node)
        bounds = atoms
        for side in (1, -1):
            chosen = (np.sign(terms.weight) == side) & (atoms.kind > Kind.VARIABLE)
            if chosen.any():
                bounds = bounds.updated(chosen, side * self._bound(atoms[chosen], side))
        return squares + bounds.sums(terms)

    def lower(self, nodes: Nodes) -> Nodes:
        return -self.upper(-nodes)

    def exact(self, nodes: Nodes, reason: str = "{0} would have to be affine") -> Nodes:
        """The nodes themselves, which must be affine."""
        is_curved = ~nodes.is_affine()
        return nodes.updated(is_curved, self._fail(nodes[is_curved], 0, reason))

    def prepared(self, nodes: Nodes) -> Nodes:
        """The expressions as the rules should see them; or something above them that can meet them."""
        return self.respelling(nodes)

    def otherwise(self, atoms: Nodes, kind: Kind, side: int) -> Nodes:
        """A bound on side * atom, for a kind that has no convex rule on that side."""
        return self._fail(atoms, side)

    def _bound(self, atoms: Nodes, side: int) -> Nodes:
        """An upper bound on side * atom. Each atom gets its cones once."""
        known = self._bounds[side]
        todo = atoms.at(self.graph.distinct(atoms.ids[known[atoms.ids] < 0]))
        for kind in np.unique(todo.kind):
            batch = todo[(todo.kind == kind) & (known[todo.ids] < 0)]  # an earlier batch may have bounded some
            if len(batch):
                rule = _RULES.get((kind, side))
                bounds = rule(self, batch) if rule else self.otherwise(batch, Kind(kind), side)
                known[batch.ids] = bounds.ids
        return atoms.at(known[atoms.ids])

    # Faults.

    def marks(self, bounds: Nodes) -> Array:
        """For each bound, a fault that it rests on, or -1."""
        terms = bounds.terms()
        return terms.most(self._marks[terms.node], -1)

    def explain(self, mark: int) -> str:
        fault = next(fault for fault in self.faults if mark in fault.marks)
        which = fault.marks == mark
        node = fault.nodes[which]
        if fault.side == 1:
            node = _culprit(node)
        if is_derived(node) and fault.side:  # the sign with which the user sees it is not known
            return f"{show(node)} has the wrong curvature"
        sign = orientation(node)
        reason = fault.reason.format(show(node * sign), shape=_CURVATURE.get(sign * fault.side))
        if not fault.lacks_sign:
            return reason
        advice = missing_signs(node, self.ranges, lambda ranges: bool(is_convex(node * fault.side, ranges).all()))
        return f"{reason}, as {advice}" if advice else reason

    def _fail(self, nodes: Nodes, side: int, reason: str = _WRONG_CURVATURE, lacks_sign: bool = False) -> Nodes:
        """Free variables in place of bounds, each marked with its fault."""
        free = self.graph.variables(len(nodes))
        if len(nodes):
            self._marks[free.ids] = free.ids
            self.faults.append(Fault(free.ids, nodes, side, reason, lacks_sign))
        return free

    def _blame(self, bounds: Nodes, atoms: Nodes, side: int) -> Nodes:
        """Where a rule's own intermediate expressions failed, name the user's instead."""
        failed = self.marks(bounds) >= 0
        return bounds.updated(failed, self._fail(atoms[failed], side))

    def _fresh(self, count: int, owner: Array | None = None, *inputs: Nodes) -> Nodes:
        """New variables, each resting on the inputs that it owns; by default, on those at its own position."""
        variables = self.graph.variables(count)
        if self.faults:
            marks = np.full(count, -1)
            for nodes in inputs:
                np.maximum.at(marks, np.arange(count) if owner is None else owner, self.marks(nodes))
            self._marks[variables.ids] = marks
        return variables

    # Squares, maxima, exponentials and logarithms.

    def _squares(self, nodes: Nodes) -> tuple[Nodes, Nodes]:
        """A bound on each expression's quadratic part, and what remains."""
        squares = as_squares(nodes)
        rows, owner = np.unique(squares.row, return_inverse=True)
        t = self.graph.variables(len(rows))
        self.rotated(t, self.ones(len(rows)), owner, squares.bases)
        bounds = nodes.at(np.full(len(nodes), ZERO)).updated(rows, t)
        if not squares.holds.all():
            failed = nodes[~squares.holds]
            bounds = bounds.updated(~squares.holds, self._fail(failed - Quadratic.of(failed).rest, 1))
        return bounds, squares.rest

    def _above(self, count: int, owner: Array, nodes: Nodes) -> Nodes:
        """New variables, each above all the nodes that it owns."""
        bounds = self.upper(nodes)
        t = self._fresh(count, owner, bounds)
        self.add("nonneg", t[owner] - bounds)
        return t

    def _abs(self, atoms: Nodes) -> Nodes:
        inner = atoms.inner()
        return self._above(len(atoms), np.tile(np.arange(len(atoms)), 2), self.graph.concatenate([inner, -inner]))

    def _max(self, atoms: Nodes) -> Nodes:
        children = atoms.children()
        return self._above(len(atoms), children.row, atoms.at(children.node))

    def _exp(self, atoms: Nodes) -> Nodes:
        x = self.upper(atoms.inner())
        t = self._fresh(len(atoms), None, x)
        self.exponential(x, self.ones(1), t)
        return t

    def _negative_log(self, atoms: Nodes) -> Nodes:
        z = self.lower(atoms.inner())
        t = self._fresh(len(atoms), None, z)
        self.exponential(-t, self.ones(1), z)
        return t

    def _log(self, atoms: Nodes) -> Nodes:
        fits = self._is_positive_sum(atoms.inner())
        bounds = atoms.updated(fits, self._log_sum_exp(atoms[fits])) if fits.any() else atoms
        return bounds.updated(~fits, self._fail(atoms[~fits], 1))

    def _log_sum_exp(self, atoms: Nodes) -> Nodes:
        """t >= log Σ a is Σ exp(log a - t) <= 1, where the logarithm of each term a is convex."""
        terms = atoms.inner().terms()
        logs = atoms.at(terms.node).apply(Kind.LOG) + np.log(terms.weight)
        logs = self.upper(Respelling(self.ranges)(logs))
        t = self._fresh(len(atoms), terms.row, logs)
        shares = self.graph.variables(len(logs))
        self.exponential(logs - t[terms.row], self.ones(1), shares)
        self.add("nonneg", 1 - shares.totals(terms.row, terms.size))
        return self._blame(t, atoms, 1)

    def _is_positive_sum(self, nodes: Nodes) -> Array:
        terms = nodes.terms()
        is_sum = (terms.counts > 1) & terms.all(terms.weight > 0) & ~nodes.is_affine()
        terms = terms[is_sum[terms.row]]
        return is_sum & terms.all(self.ranges.sign(nodes.at(terms.node)) > 0)

    def _entropy(self, atoms: Nodes) -> Nodes:
        inner = atoms.inner()
        a = self.exact(inner[::2])
        b = self.lower(inner[1::2])
        t = self._fresh(len(atoms), None, a, b)
        self.exponential(-t, a, b)
        return t

    # CVXPY's other atoms.

    def _map(self, atoms: Nodes, side: int) -> Nodes:
        """One vectorised call for each function and each sign of its argument, on which monotonicity may depend."""
        children = atoms.children()
        inner = atoms.at(children.node)
        signs = self.ranges.sign(inner)
        bounds = atoms
        for function, sign in np.unique(np.c_[children.weight.astype(int), signs], axis=0):
            chosen = (children.weight == function) & (signs == sign)
            standin = cp.Variable(int(chosen.sum()), nonneg=bool(sign > 0), nonpos=bool(sign < 0))
            call = Call(self.graph.functions[function].copy([standin]), (None,))
            outputs = self._outputs(call, inner[chosen], side, is_elementwise=True)
            bounds = bounds.updated(chosen, self._fail(atoms[chosen], side) if outputs is None else outputs)
        return bounds

    def _call(self, atoms: Nodes, side: int) -> Nodes:
        """All the outputs of a call are bounded at once, whichever were asked for."""
        calls = atoms.children().node
        bounds = atoms
        for node in np.unique(calls):
            call = self.graph.calls[node]
            chosen = calls == node
            outputs = self._outputs(call, atoms.at(self.graph.inputs(node)), side)
            if outputs is None:
                bounds = bounds.updated(chosen, self._fail(atoms[chosen], side))
            else:
                self._bounds[side][call.outputs(node)] = outputs.ids
                bounds = bounds.updated(chosen, outputs[atoms.ids[chosen] - node - 1])
        return bounds

    def _outputs(self, call: Call, inputs: Nodes, side: int, is_elementwise: bool = False) -> Nodes | None:
        """Bounds on side * atom by the atom's own curvature and monotonicity, if it has that curvature."""
        atom = call.template
        if not (atom.is_atom_convex() if side > 0 else atom.is_atom_concave()):
            return None
        arguments = []
        for place, ids in enumerate(call.by_argument(inputs.ids)):
            slope = side * _monotonicity(atom, place)
            argument = inputs.at(ids)
            arguments.append(slope * self.upper(slope * argument) if slope and len(ids) else self.exact(argument))
        inputs = self.graph.concatenate(arguments)
        outputs = self.graph.variables(atom.size)
        marks = self.marks(inputs)
        self._marks[outputs.ids] = marks if is_elementwise else marks.max(initial=-1)
        self.call(call, inputs, outputs, side)
        return side * outputs

    # Products of powers.

    def _product(self, atoms: Nodes, side: int) -> Nodes:
        """With b, y >= 0: bᵖ / Π yᵉ is convex for p >= 1 + Σ e, and Π yᵉ is concave for Σ e <= 1."""
        sizes = magnitudes(atoms, self.ranges)
        unsigned = _factor_in_need_of_a_sign(atoms, sizes)
        perspectives = Perspectives.among(atoms, self.ranges)
        bounds = atoms
        pending = np.ones(len(atoms), bool)
        if perspectives is not None:
            bounds = bounds.updated(perspectives.holds, self._perspective(perspectives, side))
            pending &= ~perspectives.holds

        lacks_sign = pending & (unsigned > 0)
        if lacks_sign.any():
            failed = self._fail(atoms[lacks_sign], side, lacks_sign=True)
            bounds = bounds.updated(lacks_sign, failed)
            pending &= ~lacks_sign

        for shape, fits in _shapes_of_products(sizes, side):
            chosen = pending & fits
            if chosen.any():
                found = _PRODUCT_RULES[shape](self, sizes.parts.select(chosen))
                if shape != Shape.GEOMETRIC_MEAN:  # that rule bounds only the user's own factors
                    found = self._blame(found, atoms[chosen], side)
                bounds = bounds.updated(chosen, found)
                pending &= ~chosen
        return bounds.updated(pending, self._fail(atoms[pending], side))

    def _perspective(self, found: Perspectives, side: int) -> Nodes:
        """t f(x / t) has the cones of f, with t for every constant."""
        inner = Epigraph(found.ranges)
        bounds = inner.upper(side * found.functions)
        failed = inner.marks(bounds) >= 0
        layout = inner.finish(found.quotients, bounds)
        slack, bounds = found.homogenised(layout, bounds)
        self.add_all(slack, layout.feasible.cones)
        return bounds.updated(failed, self._fail(found.atoms[failed], side))

    def _quotient(self, parts: Terms) -> Nodes:
        """t >= bᵖ / Π yᵉ. Where p is too small, a root of b must itself be convex, as in ‖x‖² / y."""
        tops = parts[parts.weight > 0]
        bottoms = parts[parts.weight < 0].negated()
        least_power = 1 + bottoms.total(bottoms.weight)
        power = np.maximum(least_power, tops.total(tops.weight))
        roots = Nodes(self.graph, tops.node) ** (tops.weight / power[tops.row])
        numerators = self.ones(parts.size).updated(tops.row, self.upper(roots))
        denominators = self.lower(Nodes(self.graph, bottoms.node))
        owner = np.append(np.arange(parts.size), bottoms.row)
        t = self._fresh(parts.size, owner, self.graph.concatenate([numerators, denominators]))
        mean = [Terms.table(t.ids[:, None]), bottoms.with_nodes(denominators.ids), _padding(least_power, power)]
        self.geometric(Terms.join(mean), numerators)
        return t

    def _negative_mean(self, parts: Terms) -> Nodes:
        bases = self.lower(Nodes(self.graph, parts.node))
        t = self._fresh(parts.size, parts.row, bases)
        self.geometric(Terms.join([parts.with_nodes(bases.ids), _padding(parts.total(parts.weight), 1.0)]), t)
        return -t

    def _root(self, parts: Terms) -> Nodes:
        """bᵖ for p < 1: a power of a Euclidean norm where b is a sum of squares, and otherwise a 1/p-norm."""
        bases = Nodes(self.graph, parts.node)
        squares = as_squares(bases, whole=True)
        is_norm = squares.holds & (parts.weight >= 0.5)
        kept = is_norm[squares.row]
        place_among_norms = np.cumsum(is_norm) - 1
        norms = self.graph.variables(int(is_norm.sum()))
        self.rotated(norms, norms, place_among_norms[squares.row[kept]], squares.bases[kept])

        exponents = 2 * parts.weight[is_norm]
        is_power = exponents > 1
        if is_power.any():
            powers = Terms.table(norms.ids[is_power, None], exponents[is_power, None])
            norms = norms.updated(is_power, self._quotient(powers))
        others = self._power_mean(parts.select(~is_norm), 1)
        return bases.updated(is_norm, norms).updated(~is_norm, others)

    def _power_mean(self, parts: Terms, side: int) -> Nodes:
        """A bound on (Σ a)ᵖ = (Σ uʳ)ᵖ, with u = aᵖ and r = 1/p: convex in u for r >= 1, and concave for r < 1."""
        bases = Nodes(self.graph, parts.node)
        fits = self._is_positive_sum(bases) if parts.size else np.zeros(0, bool)
        bounds = bases.updated(~fits, self._fail(bases[~fits], side))
        if not fits.any():
            return bounds
        terms = bases[fits].terms()
        p = parts.weight[fits][terms.row]
        u = side * self.upper(side * terms.weight**p * bases.at(terms.node) ** p)
        t = self._fresh(terms.size, terms.row, u)
        shares = self.graph.variables(len(u))
        self.add("zero", t - shares.totals(terms.row, terms.size))
        self._tie_shares(shares.ids, u.ids, t.ids[terms.row], p)
        return bounds.updated(fits, t)

    def _tie_shares(self, share: Array, u: Array, t: Array, p: Array) -> None:
        """Each share is tied to uʳ t¹⁻ʳ, with r = 1/p. Which of the three is the mean of the other two depends on r."""
        r = 1 / p
        cases = [r > 1, r > 0]
        first, second, mean = np.select(cases, [[share, t, u], [u, t, share]], [share, u, t])
        alpha = np.select(cases, [p, r], 1 / (1 - r))
        self.geometric(Terms.table(np.c_[first, second], np.c_[alpha, 1 - alpha]), Nodes(self.graph, mean))


def _culprit(node: Nodes) -> Nodes:
    """Of a quadratic that was not typed as one piece, the part that keeps it from being convex."""
    if not is_derived(node):
        return node
    quadratic = Quadratic.of(node)
    products = quadratic.products
    is_square = quadratic.left.ids == quadratic.right.ids
    is_suspect = ~is_square | (products.weight < 0)
    if not is_suspect.any():
        return node
    suspects = (node.at(products.node) * products.weight)[is_suspect]
    return suspects[:1] if is_square[is_suspect].all() else suspects.reduce().reshape(1)


def _monotonicity(atom: cp.Expression, place: int) -> int:
    if atom.is_incr(place):
        return 1
    return -1 if atom.is_decr(place) else 0


def _factor_in_need_of_a_sign(atoms: Nodes, sizes: Magnitudes) -> Array:
    """For each product, such a factor or 0. An even exponent spares the sign only of an affine numerator."""
    bare = factors(atoms)
    has_no_sign = (sizes.parts.node != bare.node) & (atoms.at(sizes.parts.node).kind == Kind.ABS)
    is_spared = (bare.weight >= 0) & atoms.at(bare.node).is_affine()
    return np.maximum(sizes.unsigned, bare.most(bare.node * (has_no_sign & ~is_spared)))


def _shapes_of_products(sizes: Magnitudes, side: int) -> list[tuple[Shape, Array]]:
    """Which products each rule could bound on this side. The first that fits is used."""
    parts = sizes.parts
    is_lone = parts.counts == 1
    tops = parts.total(parts.weight > 0)
    degree = parts.total(parts.weight)
    is_mean = (tops == parts.counts) & ((degree < 1) | are_equal(degree, 1.0))
    must_be_convex = sizes.sign == side
    return [
        (Shape.ROOT, must_be_convex & is_lone & is_mean),
        (Shape.QUOTIENT, must_be_convex & (tops <= 1)),
        (Shape.GEOMETRIC_MEAN, ~must_be_convex & is_mean),
        (Shape.POWER_MEAN, ~must_be_convex & is_lone),
    ]


def _padding(degree: Array, wanted: Array | float) -> Terms:
    """The powers of 1 that raise each product's degree to what is wanted."""
    ones = Terms.table(np.full((len(degree), 1), ONE), (wanted - degree)[:, None])
    return ones[~are_equal(degree, wanted)]


_PRODUCT_RULES: dict[Shape, Callable[[Epigraph, Terms], Nodes]] = {
    Shape.ROOT: Epigraph._root,
    Shape.QUOTIENT: Epigraph._quotient,
    Shape.GEOMETRIC_MEAN: Epigraph._negative_mean,
    Shape.POWER_MEAN: lambda epigraph, parts: -epigraph._power_mean(parts, -1),
}

_RULES: dict[tuple[int, int], Callable[[Epigraph, Nodes], Nodes]] = {
    (Kind.ABS, 1): Epigraph._abs,
    (Kind.MAX, 1): Epigraph._max,
    (Kind.EXP, 1): Epigraph._exp,
    (Kind.LOG, 1): Epigraph._log,
    (Kind.LOG, -1): Epigraph._negative_log,
    (Kind.ENTROPY, 1): Epigraph._entropy,
    (Kind.PRODUCT, 1): lambda epigraph, atoms: epigraph._product(atoms, 1),
    (Kind.PRODUCT, -1): lambda epigraph, atoms: epigraph._product(atoms, -1),
    (Kind.MAP, 1): lambda epigraph, atoms: epigraph._map(atoms, 1),
    (Kind.MAP, -1): lambda epigraph, atoms: epigraph._map(atoms, -1),
    (Kind.OUTPUT, 1): lambda epigraph, atoms: epigraph._call(atoms, 1),
    (Kind.OUTPUT, -1): lambda epigraph, atoms: epigraph._call(atoms, -1),
}


def is_convex(nodes: Nodes, ranges: Ranges) -> Array:
    """Which expressions the rules show to be convex on the feasible set."""
    known = ranges.convexity
    ids = nodes.ids.ravel()
    todo = ids[~nodes.is_affine() & (known[ids] < 0)]
    if len(todo):
        scratch = Epigraph(ranges)
        known[todo] = scratch.marks(scratch.upper(nodes.at(todo))) < 0
    return known[ids] != 0
