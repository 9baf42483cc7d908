"""Writes convex expressions of the graph so that CVXPY sees it too: with its atoms, or else with its cones."""

from collections.abc import Iterator
from functools import partial

import cvxpy as cp
import numpy as np

from ..arrays import Array, starts
from ..certificates.cones import triangle, unfolding
from ..convexity.cone_builder import Block, ConeBuilder
from ..convexity.epigraph import Epigraph
from ..convexity.respelling import Respelling
from ..errors import NoReformulation
from ..forms.ratio import magnitudes
from ..graph.nodes import ONE, Kind, Nodes
from ..graph.normal import are_equal, simplify
from ..graph.quadratic import Quadratic, as_squares
from ..graph.ranges import Ranges
from .scope import Scope
from .trees import Tree, constant, has_curvature, is_simple, power, shaped, signed, tidied
from .writer import FEW, Writer, by_exponent, by_rows, unflattened


class NotConvex(NoReformulation):
    """An expression could not be written with the curvature that it needs."""

    def __init__(self) -> None:
        super().__init__("This plan has no convex CVXPY form that could be written.")


class ConvexWriter(Writer):
    """Where no atom fits, a new variable bounds the term. What that takes is collected in `added`."""

    def __init__(self, scope: Scope, ranges: Ranges) -> None:
        super().__init__(scope)
        self.ranges = ranges
        self.added: list[cp.Constraint] = []

    def prepared(self, nodes: Nodes, side: int) -> Nodes:
        sign = side or 1
        return simplify(Respelling(self.ranges)(nodes * sign) * sign)

    def _squares(self, nodes: Nodes, side: int) -> tuple[list[Tree], Nodes]:
        """A quadratic that is not yet a sum of squares becomes one, or else a `quad_form`."""
        quadratic = Quadratic.of(nodes * side)
        if quadratic.is_sum_of_squares().all():
            return super()._squares(nodes, side)
        squares = as_squares(nodes * side)
        if not squares.holds.all():
            raise NotConvex
        is_form = not (quadratic.left.offset().any() or quadratic.right.offset().any())
        if len(nodes) == 1 and is_form and np.all(quadratic.left.kind == Kind.VARIABLE):
            matrix, _, variables = quadratic.gram(np.zeros(1, int))
            form = cp.quad_form(self.expression(nodes.at(variables)), constant(matrix))
            form = form if form.is_convex() else cp.quad_form(*form.args, assume_PSD=True)
            return [signed(side, form)], simplify(quadratic.rest * side)
        squared = (squares.bases**2).totals(squares.row, len(nodes))
        return super()._squares(simplify((squared + squares.rest) * side), side)

    def _multiple(self, ids: Array, weights: Array, side: int) -> Tree:
        """A norm takes its weight in, which undoes the scaling of the normal form."""
        atoms = Nodes(self.scope.graph, ids)
        powers = atoms.children()
        is_root = np.all(atoms.kind == Kind.PRODUCT) and powers.width == 1 and np.all(powers.weight == 0.5)
        if is_root and np.all(side * weights > 0) and len(ids) == 1:
            roots = self._roots(atoms.inner() * weights**2)
            if roots is not None and np.any(simplify(roots).terms().varying().counts > 1):
                return signed(side, cp.norm(self.table(roots)))
        return super()._multiple(ids, weights, side)

    def atoms(self, atoms: Nodes, side: int) -> Tree:
        if side == 0:
            return super().atoms(atoms, side)
        count = len(self.added)
        try:
            for tree in self._spellings(atoms, side):
                if has_curvature(tree, side):
                    return tree
        except NotConvex:
            pass
        del self.added[count:]
        self._written.clear()  # some may rest on those
        return self.by_cones(atoms, side)

    def _spellings(self, atoms: Nodes, side: int) -> Iterator[Tree]:
        if atoms.kind[0] == Kind.PRODUCT:
            return self._products(atoms, side)
        if atoms.kind[0] == Kind.LOG and side > 0:
            return self._log_sum_exp(atoms.inner())
        return iter([super().atoms(atoms, side)])

    def _log_sum_exp(self, sums: Nodes) -> Iterator[Tree]:
        terms = sums.terms()
        if terms.width < 2 or np.any(terms.weight < 0) or np.any(self.ranges.sign(sums.at(terms.node)) <= 0):
            return
        logs = (sums.at(terms.node).apply(Kind.LOG) + np.log(terms.weight)).reshape(len(sums), -1)
        if terms.width == 2 and np.all(terms.column(0)[0] == ONE):
            first = np.log(terms.column(0)[1])
            logistic = cp.logistic(self.expression(logs[:, 1] - first, 1))
            yield logistic + self.offset(first) if first.any() else logistic
        yield by_rows(cp.log_sum_exp, self.table(logs, 1))

    # Products of powers.

    def _products(self, atoms: Nodes, side: int) -> Iterator[Tree]:
        sizes = magnitudes(atoms, self.ranges)
        sign = int(sizes.sign[0])
        if not sizes.is_known.all() or np.any(sizes.sign != sign):
            return
        bases, exponents = by_exponent(atoms.at(sizes.parts.node), sizes.parts)
        is_top = exponents > 0
        if sign * side < 0:
            spellings = self._mean(bases, exponents) if is_top.all() else iter(())
        elif not is_top.any():
            spellings = self._mean(bases, exponents)
        elif len(exponents) == 1:
            spellings = self._convex_power(bases[:, 0], exponents[0])
        else:
            spellings = self._quotient(bases, exponents) if is_top.sum() == 1 else iter(())
        yield from map(partial(signed, sign), spellings)

    def _mean(self, bases: Nodes, exponents: Array) -> Iterator[Tree]:
        """Π bᵉ, as a power of the geometric mean of concave b."""
        degree = exponents.sum()
        if len(exponents) == 1:
            yield power(self.expression(bases[:, 0], -1), degree)
            return
        shares = tidied(exponents / degree)
        weights = None if np.all(shares == shares[0]) else shares.tolist()
        mean = partial(cp.geo_mean, p=weights, approx=all(map(is_simple, shares)))
        yield power(by_rows(mean, self.table(bases, -1)), 1.0 if are_equal(degree, 1.0) else degree)

    def _convex_power(self, bases: Nodes, exponent: float) -> Iterator[Tree]:
        if exponent < 1:
            if roots := self._roots(bases):
                yield power(by_rows(cp.norm, self.table(roots)), 2 * exponent)
            return
        if exponent == 2 and np.all(bases.kind == Kind.ABS):
            bases = bases.inner()
        base = self.expression(bases, 1)
        yield power(base, exponent)
        yield power(cp.pos(base), exponent)

    def _quotient(self, bases: Nodes, exponents: Array) -> Iterator[Tree]:
        """‖v‖² over something concave. CVXPY's atom takes one denominator at a time."""
        roots = self._roots(bases[:, 0] ** exponents[0])
        if roots is None or len(bases) > FEW:
            return
        quotients = []
        for row in range(len(bases)):
            (bottom,) = self._mean(bases[[row], 1:], -exponents[1:])
            quotients.append(cp.quad_over_lin(unflattened(self.expression(roots[row])), bottom))
        yield cp.hstack(quotients) if len(quotients) > 1 else quotients[0]

    def _roots(self, nodes: Nodes) -> Nodes | None:
        """A row of affine nodes for each expression, whose squares add up to it; if all have equally many."""
        squares = as_squares(nodes, whole=True)
        counts = np.bincount(squares.row, minlength=len(nodes))
        return squares.bases.reshape(len(nodes), -1) if squares.holds.all() and np.ptp(counts) == 0 else None

    # Cones.

    def by_cones(self, nodes: Nodes, side: int) -> Tree:
        """An affine bound that can meet the expressions."""
        epigraph = Epigraph(self.ranges)
        bounds = epigraph.upper(nodes.reshape(-1) * side).reshape(*nodes.ids.shape)
        if np.any(epigraph.marks(bounds) >= 0):
            raise NotConvex
        self.declare(bounds, "bound")
        self.add_cones(epigraph)
        return self.expression(bounds * side)

    def declare(self, nodes: Nodes, name: str, **attributes: bool) -> None:
        """One new vector for the variables in these affine nodes that have no name yet."""
        used = nodes.at(nodes.terms().varying().node).distinct()
        new = used[self.scope.owner[used.ids] < 0]
        if len(new):
            self.scope.declare(cp.Variable(len(new) if len(new) > 1 else (), name=name, **attributes), new)

    def add_cones(self, builder: ConeBuilder) -> None:
        builder.canonicalise()
        for block in builder.blocks:
            self.declare(block.rows, "part")
        for block in builder.blocks:
            if len(block.rows):
                self.added += self._cones(block)

    def _cones(self, block: Block) -> list[cp.Constraint]:
        rows = block.rows
        if block.cone in ("zero", "nonneg"):
            return self.constraints(-rows, block.cone == "zero")
        if block.cone == "soc":
            heads = starts(block.data)
            return [self._rotated(rows[heads[block.data == n, None] + np.arange(n)]) for n in np.unique(block.data)]
        if block.cone == "psd":
            pieces = np.split(rows.ids, starts(triangle(block.data))[1:])
            matrices = [rows.at(ids).combined(unfolding(n)).reshape(n, n) for ids, n in zip(pieces, block.data)]
            return [shaped(self.expression(matrix), matrix.ids.shape) >> 0 for matrix in matrices]
        x, y, z = (self.expression(rows[place::3]) for place in range(3))
        return [cp.ExpCone(x, y, z) if block.cone == "exp" else cp.PowCone3D(x, y, z, tidied(block.data).squeeze())]

    def _rotated(self, cones: Nodes) -> cp.Constraint:
        """u v >= ‖w‖², for each row (u, v, w...), is ‖(u - v, 2 w)‖ <= u + v."""
        cones = simplify(cones)
        u = cones[:, 0]
        v = cones[:, 1]
        if np.array_equal(u.ids, v.ids) and cones.ids.shape[1] > 2:
            return by_rows(cp.norm, self.table(cones[:, 2:])) <= self.expression(u)
        tails = cones.at(np.column_stack([(u - v).ids, (cones[:, 2:] * 2.0).ids]))
        return by_rows(cp.norm, self.table(tails)) <= self.expression(u + v)
