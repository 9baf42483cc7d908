"""Walks CVXPY trees, and turns them into graph nodes by the rules that it is given."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cache, reduce
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine import add_expr
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.constraints import Inequality

from ..arrays import Array, dense, largest, require_room
from ..atoms.base import NonconvexAtom
from ..certificates.attributes import free_entries, is_mirrored
from ..certificates.constraints import is_equality
from ..certificates.evaluation import Evaluation, apply, frozen
from ..certificates.walking import subtrees, walk
from ..errors import NoReformulation
from ..graph.calls import Call
from ..graph.nodes import ONE, Graph, Kind, Nodes
from .operands import Complex, Value, densified, linear, matmul, parts, shape_of, varies, without_noise

SMALLEST_DEFERRED = 100_000
LARGEST_EXPRESSION = 50_000_000  # entries, each of which costs a few hundred bytes


# A rule returns None where the atom is better left whole.
Rule = Callable[["Reader", Any, list[Value]], Value]


class NotFinite(ValueError):
    """Some of the problem's data are NaN or infinite."""


class Reader:
    """Reads expressions into one graph. Each shared subtree is read once."""

    def __init__(
        self, variables: Iterable[cp.Variable], parameters: Mapping[int, Array], rules: Mapping[type, Rule]
    ) -> None:
        self.graph = Graph()
        self.parameters = parameters
        self._rules = rules
        self.arrays: list[Nodes] = []  # of variables; a complex one has two
        self.entries = {variable.id: self._declare(variable) for variable in variables}
        self.variables = self._every_variable()
        self.domains: list[Nodes] = []  # must be nonnegative
        self.partial_atoms: list[Nodes] = []  # an output of each call that needs a symmetric or definite matrix
        self.odd_powers: list[tuple[cp.Expression, Nodes]] = []  # CVXPY's solvers read their bases as nonnegative
        self.is_plainly_nonconvex = False
        self.has_complex_data = False
        self._defers = False  # whether `times` may put off spelling a product out
        self._values: dict[int, Value] = {}
        self._alive: list[cp.Expression] = []  # so that no `id` among the keys is used again

    def _declare(self, variable: cp.Variable) -> Nodes | Complex:
        require_room(variable.size, LARGEST_EXPRESSION)
        free = free_entries(variable)
        mirrored = is_mirrored(variable)
        own = np.triu(free) if mirrored else free
        if not variable.is_complex():
            return self._new_array(variable.name(), own, mirrored)
        real = self._new_array(f"real({variable.name()})", own & (not variable.attributes["imag"]), mirrored)
        is_hermitian = mirrored and not variable.attributes["symmetric"]
        imag = self._new_array(f"imag({variable.name()})", np.triu(free, 1) if is_hermitian else own, mirrored)
        if is_hermitian:
            return Complex(real, imag * np.where(own, 1.0, -1.0))
        self.graph.complex_parts.append(np.array([real.ids[own], imag.ids[own]]))
        return Complex(real, imag)

    def _every_variable(self) -> Nodes:
        ids = np.flatnonzero(self.graph.kind[: self.graph.size] == np.int8(Kind.VARIABLE))
        is_one_array = len(self.arrays) == 1 and np.array_equal(self.arrays[0].ids.ravel(), ids)
        return self.arrays[0].reshape(-1) if is_one_array else Nodes(self.graph, ids)  # which saves a copy

    def _new_array(self, name: str, is_free: Array, mirrored: bool) -> Nodes:
        array = self.graph.variable_array(name, is_free, mirrored)
        self.arrays.append(array)
        return array

    # The walk.

    def objective(self, expression: cp.Expression) -> Nodes:
        """Only here may products be put off: transforms expect to see at once that a constraint is affine."""
        self._defers = True
        real_part = parts(self.read(expression))[0]
        self._defers = False
        return self.nodes(real_part).reshape(1)

    def rows(self, constraint: cp.Constraint, left: cp.Expression, right: cp.Expression) -> Nodes:
        """The left side less the right."""
        try:
            difference = self.add([self.read(left), self.read(right)], [1.0, -1.0])
        except NotFinite:
            if is_equality(constraint):
                raise
            return self._rows_under_limits(left, right)
        return self.flat(without_noise(difference) if isinstance(difference, Complex) else difference)

    def _rows_under_limits(self, left: cp.Expression, right: cp.Expression) -> Nodes:
        """Under an infinite limit, which binds nothing, a row is -1."""
        low, has_no_floor = self._limit(left, -np.inf)
        high, has_no_ceiling = self._limit(right, np.inf)
        rows = self.nodes(self.add([low, high], [1.0, -1.0]))
        is_idle = np.broadcast_to(has_no_floor | has_no_ceiling, rows.ids.shape)
        return self.flat(self.add([rows * (1.0 - is_idle), 1.0 * is_idle], [1.0, -1.0]))

    def _limit(self, side: cp.Expression, infinity: float) -> tuple[Value, Array]:
        """One side of an inequality, with zero in place of this infinity; and where that stood."""
        if not any(isinstance(node, cp.Variable) for node in subtrees([side])):
            value = Evaluation(self.parameters).value(side)
            is_infinite = value == infinity
            if np.all(is_infinite | np.isfinite(value)):
                return np.where(is_infinite, 0.0, value), is_infinite
        return self.read(side), np.array(False)

    def read(self, expression: cp.Expression) -> Value:
        for node in walk([expression], self._values, _operands):
            self._alive.append(node)
            self._values[id(node)] = self._node(node) if node.args else self._leaf(node)
        return self._values[id(expression)]

    def knowing(self, values: Mapping[int, Value]) -> "Reader":
        """A reader for the same graph that takes some subtrees, given by their Python `id`, to have these values."""
        reader = copy(self)
        reader.domains = []
        reader._values = dict(values)
        return reader

    def forget(self) -> None:
        """Let go of the subtrees' arrays, once nothing more is to be read."""
        self._values.clear()
        self._alive.clear()

    def _leaf(self, leaf: cp.Expression) -> Value:
        if isinstance(leaf, cp.Variable):
            return self.entries[leaf.id]
        value = leaf.value if isinstance(leaf, cp.Constant) else self.parameters[leaf.id]
        if not np.isfinite(value.data if sp.issparse(value) else value).all():
            what = f"The Parameter {leaf.name()}" if isinstance(leaf, cp.Parameter) else "The problem's data"
            raise NotFinite(f"{what} holds NaN or an infinite number, in an array of shape {leaf.shape}.")
        self.has_complex_data |= np.iscomplexobj(value)
        return value if sp.issparse(value) else np.array(value, np.result_type(value, float), copy=None)

    def _node(self, atom: cp.Expression) -> Value:
        if type(atom) is cp.tr_inv and atom.args[0].is_complex():  # CVXPY's value leaves out the imaginary part
            raise NoReformulation(
                "tr_inv takes no complex matrix. For A + 1j * B, type tr_inv(bmat([[A, -B], [B, A]])) / 2."
            )
        args = [self._values[id(arg)] for arg in _operands(atom)]
        if not any(map(varies, args)) or not atom.size:
            return self._constant(atom)
        require_room(atom.size, LARGEST_EXPRESSION)
        atom = frozen(atom, self.parameters)
        self.is_plainly_nonconvex |= isinstance(atom, NonconvexAtom)
        rule = next((self._rules[cls] for cls in type(atom).__mro__ if cls in self._rules), None)
        value = None if rule is None else rule(self, atom, args)
        if value is None:
            value = self._without_a_rule(atom, args)
        return linear(lambda part: part.reshape(*atom.shape), value)

    def _constant(self, atom: cp.Expression) -> Value:
        value = apply(frozen(atom, self.parameters), [self.read(arg) for arg in atom.args])
        if not np.isfinite(largest(value)):
            raise NotFinite(f"{type(atom).__name__} of the problem's data is NaN or infinite.")
        return value

    def _without_a_rule(self, atom: cp.Expression, args: list[Value]) -> Nodes:
        is_map = isinstance(atom, Elementwise) and len(args) == 1 and isinstance(args[0], Nodes)
        outputs = self.graph.map(atom, args[0]) if is_map else self.whole(atom, args)
        for constraint in atom._domain():
            if isinstance(constraint, Inequality):
                self.positive(self.add([self.read(side) for side in constraint.args], [-1.0, 1.0]))
            else:
                self.partial_atoms.append(outputs.reshape(-1)[:1])
        return outputs

    # What the rules build with.

    def nodes(self, value: Value) -> Nodes:
        return value if isinstance(value, Nodes) else self.graph.constants(dense(value))

    def flat(self, value: Value) -> Nodes:
        return self.graph.concatenate([self.nodes(part) for part in parts(value)])

    def split(self, value: Value, as_complex: bool) -> list[Nodes]:
        """The real part; and if it is to be taken as complex, the imaginary part, which may be zero."""
        real, *imag = map(self.nodes, parts(value))
        if not as_complex:
            return [real]
        return [real, imag[0] if imag else real.at(np.zeros_like(real.ids))]

    def positive(self, value: Nodes) -> Nodes:
        """The value, now recorded as having to be nonnegative."""
        self.domains.append(value)
        return value

    def call(self, template: Any, args: list[Value]) -> tuple[Call, Nodes]:
        """An atom or a cone as it is, and its children."""
        children: list[Nodes] = []
        for arg, value in zip(template.args, args):
            if varies(value):
                children += self.split(value, arg.is_complex())
        data = tuple(None if varies(value) else value for value in args)
        return Call(template, data), self.graph.concatenate(children)

    def lifted(self, value: Value) -> Value:
        """Numbers as nodes."""
        return Complex(*map(self.nodes, parts(value))) if len(parts(value)) == 2 else self.nodes(value)

    def whole(self, atom: cp.Expression, args: list[Value]) -> Nodes:
        """The outputs of an atom that stays a call to CVXPY."""
        call, children = self.call(atom, args)
        return self.graph.call(call, children.ids)

    def add(self, args: list[Value], weights: list[float]) -> Value:
        addends = list(zip(map(parts, args), weights))
        real = [(split[0], weight) for split, weight in addends]
        imag = [(split[1], weight) for split, weight in addends if len(split) == 2]
        shape = np.broadcast_shapes(*{shape_of(part) for part, _ in real})
        total = self._total(real, shape)
        return Complex(total, self._total(imag, shape)) if imag else total

    def _total(self, addends: list[tuple[Value, float]], shape: tuple[int, ...]) -> Nodes:
        columns: list[tuple[Array, Any]] = [(part.ids, weight) for part, weight in addends if varies(part)]
        data = [dense(part) if weight == 1 else weight * dense(part) for part, weight in addends if not varies(part)]
        constant = reduce(np.add, data) if data else 0.0
        if not columns or (data and np.any(constant)):
            columns.insert(0, (np.array(ONE), constant))
        ids, weights = zip(*columns)
        return self.graph.tabulate(Kind.SUM, [np.broadcast_to(ids[0], shape), *ids[1:]], weights)

    def multiply(self, left: Value, right: Value) -> Value:
        return self.bilinear(lambda a, b: densified(a) * densified(b), left, right)

    def bilinear(self, times: Callable[[Value, Value], Value], left: Value, right: Value) -> Value:
        """A product of real operands, extended to a + ib and c + id."""
        self.is_plainly_nonconvex |= varies(left) and varies(right)
        a, *b = parts(left)
        c, *d = parts(right)
        if b and d:
            return Complex(times(a, c) - times(b[0], d[0]), times(a, d[0]) + times(b[0], c))
        if b:
            return Complex(times(a, c), times(b[0], c))
        if d:
            return Complex(times(a, c), times(a, d[0]))
        return times(a, c)

    def times(self, left: Value, right: Value) -> Nodes:
        """A real matrix product. A large, full matrix times a vector stays one call until the normal form is needed."""
        matrix, vector = (right.T, left) if varies(left) and not varies(right) else (left, right)
        if not (self._defers and varies(vector) and vector.ids.ndim == 1 and _is_large_and_full(matrix)):
            return matmul(left, right)
        template = cp.Parameter(matrix.shape) @ cp.Variable(len(vector))
        outputs = self.graph.call(Call(template, (matrix, None)), vector.ids)
        self.graph.deferred[int(outputs.ids[0]) - 1] = cache(lambda: matmul(matrix, vector))
        return outputs


def _is_large_and_full(matrix: Value) -> bool:
    """Judged by a sample of its rows."""
    is_large = type(matrix) is np.ndarray and matrix.ndim == 2 and matrix.size >= SMALLEST_DEFERRED
    return is_large and bool(matrix[::31].all())


def _operands(atom: cp.Expression) -> list[cp.Expression]:
    """The arguments. CVXPY spells a - b as a + (-b), and a sum can take that sign as a weight."""
    if not isinstance(atom, add_expr.AddExpression):
        return atom.args
    return [arg.args[0] if type(arg) is NegExpression else arg for arg in atom.args]
