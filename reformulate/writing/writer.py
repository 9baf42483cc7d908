"""Writes nodes of the graph as CVXPY trees, in vector form."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power

from ..arrays import Array
from ..atoms import nonzero
from ..certificates.walking import rebuilt
from ..graph.calls import Call
from ..graph.nodes import ONE, Kind, Nodes, Terms
from ..graph.normal import is_whole, simplify
from ..graph.quadratic import Quadratic
from .scope import Scope
from .trees import (
    Tree,
    constant,
    inner_shapes,
    is_number,
    linear,
    negated,
    power,
    product,
    shaped,
    signed,
    times,
    total,
)

# Up to so many unlike pieces are written one by one. More are selected by matrices.
FEW = 4
MOST_LISTED = 12  # scalars, where each is unlike the next


class Writer:
    """Each operation as it stands, whatever its curvature.

    A `side` says that the result is to be convex (1), concave (-1) or affine (0). Only a subclass heeds it.
    """

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._written: dict[tuple[bytes, int], Tree] = {}  # so that what the graph shares, the trees share too

    def expression(self, nodes: Nodes, side: int = 0) -> Tree:
        """In the nodes' shape, except that a single one is a scalar."""
        flat = self.prepared(nodes.reshape(-1), side)
        flat = flat[:1] if np.all(flat.ids == flat.ids[0]) else flat
        ends = np.flatnonzero(np.diff(self._signatures(flat))) + 1
        is_short_list = len(ends) == len(flat) - 1 and len(flat) <= MOST_LISTED
        runs = np.split(flat.ids, ends) if len(ends) <= FEW or is_short_list else [flat.ids]
        pieces = [shaped(total(self.addends(flat.at(run), side)), _shape(run)) for run in runs]
        return shaped(pieces[0] if len(pieces) == 1 else cp.hstack(pieces), _shape(nodes.ids))

    def constraints(self, rows: Nodes, is_equality: bool) -> list[cp.Constraint]:
        """Rows that are zero, or at most zero: one constraint for each kind, with no negative term on either side."""
        side = 0 if is_equality else 1
        rows = self.prepared(rows, side)
        signatures = self._signatures(rows, by_sign=not is_equality)
        is_trivial = (signatures == 0) & (rows.offset() == 0 if is_equality else rows.offset() <= 0)
        constraints = []
        for signature in dict.fromkeys(signatures[~is_trivial]):
            addends = self.addends(rows[(signatures == signature) & ~is_trivial], side)
            left = total([each for each in addends if type(each) is not NegExpression])
            right = total([negated(each) for each in addends if type(each) is NegExpression])
            constraints.append(compared(left, right, is_equality))
        return constraints

    def prepared(self, nodes: Nodes, side: int) -> Nodes:
        return simplify(nodes)

    def offset(self, values: Array) -> Tree:
        sign = _common_sign(values)
        return signed(sign, constant(sign * values))

    # Sums.

    def addends(self, nodes: Nodes, side: int) -> list[Tree]:
        """Of normal nodes. Each is a vector with an entry for each node, or a scalar for all."""
        addends, nodes = self._squares(nodes, side)
        terms = nodes.terms()
        varying = terms.varying()
        labels = self._labels(varying)
        for label in np.unique(labels):
            addends += self._combination(varying[labels == label], side)
        return [*addends, self.offset(terms.offset())] if terms.offset().any() else addends

    def _squares(self, nodes: Nodes, side: int) -> tuple[list[Tree], Nodes]:
        """The squares of one expression as `sum_squares`, unless they are of plain variables; and what remains."""
        if len(nodes) > 1:
            return [], nodes
        quadratic = Quadratic.of(nodes)
        weights = quadratic.products.weight
        sign = _common_sign(weights)
        are_squares = np.all(quadratic.left.ids == quadratic.right.ids) and np.all(sign * weights > 0)
        if not (are_squares and np.any(quadratic.left.kind == Kind.SUM)):
            return [], nodes
        bases = self.expression(quadratic.left * np.sqrt(sign * weights))
        return [signed(sign, cp.sum_squares(unflattened(bases)) if bases.shape else bases**2)], simplify(quadratic.rest)

    def _labels(self, terms: Terms) -> Array:
        """The same for terms that one vector can hold: variables of one array, or like atoms of one sign."""
        nodes = Nodes(self.scope.graph, terms.node)
        is_atom = nodes.kind != Kind.VARIABLE
        atoms = nodes[is_atom]
        children = atoms.children()
        inner = atoms.at(children.node)
        traits = [
            atoms.kind,
            terms.weight[is_atom] < 0,
            children.counts,
            children.total(children.weight),
            children.total(children.weight**2),
            children.total(children.weight * (children.node == ONE)),
            children.total(children.weight * ~inner.is_affine() * inner.children().counts),
            children.total(children.node * (inner.kind == Kind.CALL)),
        ]
        labels = self.scope.owner[terms.node] + len(terms.node)  # so that atoms come first
        labels[is_atom] = np.unique(np.column_stack(traits), axis=0, return_inverse=True)[1].ravel()
        return labels

    def _signatures(self, nodes: Nodes, by_sign: bool = False) -> Array:
        """The same for expressions that have terms of the same labels, and zero for constants.

        `by_sign` tells short expressions apart by their signs too, as upper limits are from lower ones.
        """
        terms = nodes.terms().varying()
        is_subtracted = by_sign & (terms.weight < 0) & (terms.counts[terms.row] <= 2)
        _, labels = np.unique(2 * self._labels(terms) + is_subtracted, return_inverse=True)
        distinct = terms.with_nodes(labels, np.ones(len(labels))).merged()
        tags = np.random.default_rng(0).integers(1, 2**32, len(labels))
        return np.bincount(distinct.row, tags[distinct.node], len(nodes))

    def _combination(self, terms: Terms, side: int) -> list[Tree]:
        """Weighted sums of nodes that have one label."""
        if _is_entrywise(terms):
            return [self._multiple(*terms.column(place), side) for place in range(terms.width)]
        sign = _common_sign(terms.weight)
        return [signed(sign, self._mapped(terms.with_weights(sign * terms.weight), sign * side))]

    def _multiple(self, ids: Array, weights: Array, side: int) -> Tree:
        sign = _common_sign(weights)
        vector = self._vector(ids, sign * side)
        return times(constant(sign * weights), vector if sign > 0 else _as_minimum(vector))

    def _mapped(self, terms: Terms, side: int) -> Tree:
        """As sums, or else as a matrix times a vector."""
        used = self.scope.graph.distinct(terms.node)
        if terms.width > 1 and len(used) == len(terms.node) and not constant(terms.weight).shape:
            table = shaped(self._vector(terms.node, side), (terms.size, terms.width) if terms.size > 1 else used.shape)
            return times(constant(terms.weight), linear(_row_sums, table))
        matrix = terms.matrix(used)
        if len(used) == 1:
            return times(constant(matrix.toarray()[:, 0]), self._vector(used, side))
        is_variable = self.scope.graph.kind[used[0]] == Kind.VARIABLE
        if is_variable and 2 * len(used) >= (operand := self.scope.array_of(used[0])).size:
            matrix = sp.csr_array(
                (matrix.data, self.scope.place[terms.node], matrix.indptr), (terms.size, operand.size)
            )
        else:
            operand = self._vector(used, side)
        if terms.size > 1:
            return linear(lambda tree: constant(matrix) @ shaped(tree, (tree.size,)), operand)
        operand = unflattened(operand)
        weights = constant(matrix.toarray().reshape(operand.shape))
        return linear(weights.__matmul__, operand) if weights.ndim == 1 else linear(cp.sum, times(weights, operand))

    def _vector(self, ids: Array, side: int) -> Tree:
        """Nodes of one label, none of them a sum."""
        nodes = Nodes(self.scope.graph, ids[:1] if np.all(ids == ids[0]) else ids)
        if nodes.kind[0] == Kind.VARIABLE:
            return self.scope.located(nodes.ids)
        key = nodes.ids.tobytes(), side
        if key not in self._written:
            self._written[key] = shaped(self.atoms(nodes, side), _shape(nodes.ids))
        return self._written[key]

    # Atoms.

    def atoms(self, atoms: Nodes, side: int) -> Tree:
        """A batch of like atoms."""
        inner = atoms.inner()
        match Kind(atoms.kind[0]):
            case Kind.PRODUCT:
                return self._product(atoms.children())
            case Kind.ABS:
                return cp.abs(self.expression(inner))
            case Kind.MAX:
                return self._maximum(inner.reshape(len(atoms), -1), side)
            case Kind.EXP:
                return cp.exp(self.expression(inner, side))
            case Kind.LOG:
                return cp.log(self.expression(inner, side))
            case Kind.ENTROPY if np.all(inner.ids[1::2] == ONE):
                return -cp.entr(self.expression(inner[::2]))
            case Kind.ENTROPY:
                return cp.rel_entr(self.expression(inner[::2]), self.expression(inner[1::2], -side))
            case Kind.NONZERO:
                return nonzero(self.expression(inner))
            case Kind.MAP:
                function = atoms.graph.functions[int(atoms.children().weight[0])]
                return function.copy([self.expression(inner, side * slope_of(function, 0))])
        return self._outputs(atoms, side)

    def _product(self, powers: Terms) -> Tree:
        """A whole power below zero is a division, since CVXPY's own would need a positive base."""
        bases, exponents = by_exponent(Nodes(self.scope.graph, powers.node), powers)
        if len(exponents) > FEW and np.all(exponents == exponents[0]) and is_whole(exponents[0]):
            return product([(power(by_rows(cp.prod, self.table(bases)), abs(exponents[0])), np.sign(exponents[0]))])
        columns = [self.expression(bases[:, place]) for place in range(len(exponents))]
        return product((power(column, abs(p)), np.sign(p)) for column, p in zip(columns, exponents))

    def _maximum(self, options: Nodes, side: int) -> Tree:
        width = options.ids.shape[1]
        if width > FEW:
            return by_rows(cp.max, self.table(options, side))
        return cp.maximum(*(self.expression(options[:, place], side) for place in range(width)))

    def _outputs(self, outputs: Nodes, side: int) -> Tree:
        (node,) = outputs[:1].inner().ids
        call = outputs.graph.calls[node]
        atom = self.applied(call, outputs.at(outputs.graph.inputs(node)), side)
        places = outputs.ids - node - 1
        return atom if np.array_equal(places, np.arange(atom.size)) else shaped(atom, (atom.size,))[places]

    def applied(self, call: Call, inputs: Nodes, side: int = 0) -> Any:
        """An atom or a cone that the graph holds as CVXPY's own."""
        template = call.template
        arguments = []
        for place, ids in enumerate(call.by_argument(inputs.ids)):
            if call.data[place] is not None:
                arguments.append(cp.Constant(call.data[place]))
                continue
            own_side = side and side * slope_of(template, place)
            write = partial(self.expression, side=own_side)
            arguments.append(as_entries(inputs.at(ids), template.args[place].shape, write))
        return rebuilt(template, arguments)

    def table(self, nodes: Nodes, side: int = 0) -> Tree:
        """A matrix of nodes, for an atom that takes each row. One row is a vector."""
        nodes = simplify(nodes)
        count, width = nodes.ids.shape
        if count == 1:
            return shaped(self.expression(nodes[0], side), (width,))
        is_one_array = np.ptp(self.scope.owner[nodes.ids]) == 0 and np.all(nodes.kind == Kind.VARIABLE)
        if width > FEW or is_one_array:
            return self.expression(nodes, side)
        return cp.vstack([self.expression(nodes[:, place], side) for place in range(width)]).T


def as_entries(nodes: Nodes, shape: tuple[int, ...], write: Callable[[Nodes], Tree]) -> Tree:
    """A tree of this shape, from the nodes of its real parts and then of any imaginary ones."""
    real, *imag = (shaped(write(nodes.at(ids)), shape) for ids in nodes.ids.reshape(-1, *shape))
    return _complex(real, *imag) if imag else real


def _complex(real: Tree, imag: Tree) -> Tree:
    are_parts_of_one = isinstance(real, cp.real) and isinstance(imag, cp.imag) and real.args[0] is imag.args[0]
    return real.args[0] if are_parts_of_one else real + 1j * imag


def by_rows(atom: Callable[..., Tree], table: Tree) -> Tree:
    """An atom that takes an `axis`, applied to each row."""
    if table.ndim < 2:
        return atom(table)
    return atom(table.args[0], axis=0) if isinstance(table, cp.transpose) else atom(table, axis=1)


def _row_sums(table: Tree) -> Tree:
    is_squared = isinstance(table, Power) and is_number(table.p, 2)
    return cp.sum_squares(table.args[0]) if is_squared and table.ndim < 2 else by_rows(cp.sum, table)


def _as_minimum(tree: Tree) -> Tree:
    """The negative of a tree. The graph holds each minimum as a maximum that is subtracted."""
    if isinstance(tree, cp.maximum):
        return cp.minimum(*map(negated, tree.args))
    return cp.min(negated(tree.args[0]), axis=tree.axis) if isinstance(tree, cp.max) else negated(tree)


def by_exponent(bases: Nodes, powers: Terms) -> tuple[Nodes, Array]:
    """The bases of like products, with a row for each and a column for each exponent, the largest first."""
    order = np.lexsort((-powers.weight, powers.row))
    return bases[order].reshape(powers.size, -1), powers.weight[order][: powers.width]


def compared(left: Tree, right: Tree, is_equality: bool) -> cp.Constraint:
    """left == right or left <= right, between matrices where that is what they were."""
    size = max(left.size, right.size)
    for shape in inner_shapes(left) + inner_shapes(right):
        if np.prod(shape) == size > 1:
            left, right = (shaped(each, shape) if each.size > 1 else each for each in (left, right))
            break
    if not is_equality:
        return left <= right
    return right == left if left.is_constant() else left == right


def unflattened(tree: Tree) -> Tree:
    """In the shape that its operands had, for an atom that takes all entries alike."""
    shapes = [shape for shape in inner_shapes(tree) if np.prod(shape) == tree.size]
    return shaped(tree, shapes[0]) if shapes else tree


def slope_of(atom: Tree, place: int) -> int:
    """1 or -1 where the atom rises or falls with an argument, and otherwise 0."""
    return 1 if atom.is_incr(place) else -1 if atom.is_decr(place) else 0


def _shape(ids: Array) -> tuple[int, ...]:
    return ids.shape if ids.size > 1 else ()


def _common_sign(values: Array) -> int:
    return -1 if np.all(values <= 0) else 1


def _is_entrywise(terms: Terms) -> bool:
    """Whether the sums are a few vectors, each with a weight for each entry, as in x[1:] - x[:-1]."""
    if terms.width == 1:
        return True
    if terms.size == 1:
        return terms.width == 2 and terms.weight[0] != terms.weight[1]
    if not 0 < terms.width <= 3:
        return False
    return all(len(np.unique(terms.column(place)[0])) == terms.size for place in range(terms.width))
