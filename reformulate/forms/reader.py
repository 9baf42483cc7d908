"""Turns CVXPY trees into graph nodes. A new atom or spelling is taught here, once."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine import add_expr, binary_operators, concatenate, diag, hstack, index, promote, vstack, wraps
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.trace import Trace
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise import logic
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.geo_mean import GeoMean
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.prod import Prod
from cvxpy.atoms.quad_form import QuadForm

from ..arrays import Array, dense, largest, require_room
from ..atoms import nonzero
from ..atoms.base import NonconvexAtom
from ..atoms.penalties import FoldedPenalty
from ..certificates.statement import free_entries, is_mirrored
from ..certificates.tree import apply, frozen, walk
from .graph import ZERO, Call, Graph, Kind, Nodes, Terms
from .penalties import folded

# Past these many scalar terms, a matrix product or a cumulative sum stays one call of CVXPY's atom.
MOST_PRODUCTS = 300_000
MOST_COEFFICIENTS = 5_000_000
LONGEST_CUMSUM = 1000
LARGEST_EXPRESSION = 50_000_000  # entries, each of which costs a few hundred bytes


class Complex(NamedTuple):
    real: Nodes
    imag: Nodes


Value = Any  # Nodes, Complex, or numbers


def varies(value: Value) -> bool:
    return type(value) is Nodes or type(value) is Complex


def parts(value: Value) -> tuple[Value, ...]:
    """The real part, and the imaginary part if there is one."""
    if isinstance(value, Complex):
        return tuple(value)
    return (value.real, value.imag) if not varies(value) and np.iscomplexobj(value) else (value,)


class Reader:
    """Reads expressions into one graph. Each shared subtree is read once."""

    def __init__(self, variables: Iterable[cp.Variable], parameters: Mapping[int, Array]) -> None:
        self.graph, self.parameters = Graph(), parameters
        self.entries = {variable.id: self._declare(variable) for variable in variables}
        self.variables = Nodes(self.graph, np.flatnonzero(self.graph.kind[: self.graph.size] == Kind.VARIABLE))
        self.domains: list[Nodes] = []  # must be nonnegative
        self.odd_powers: list[tuple[cp.Expression, Nodes]] = []  # CVXPY's solvers read their bases as nonnegative
        self.is_plainly_nonconvex = False
        self._values: dict[int, Value] = {}
        self._alive: list[cp.Expression] = []  # so that no `id` among the keys is used again

    def _declare(self, variable: cp.Variable) -> Nodes | Complex:
        require_room(variable.size, LARGEST_EXPRESSION)
        free, mirrored = free_entries(variable), is_mirrored(variable)
        own, is_complex = np.triu(free) if mirrored else free, variable.is_complex()

        def fresh(name: str, mask: Array) -> Nodes:
            ids = np.full(variable.shape, ZERO)
            ids[mask] = self.graph.variables(int(mask.sum())).ids
            self.graph.names.append((name, np.maximum(ids, ids.swapaxes(-1, -2)) if mirrored else ids))
            return Nodes(self.graph, self.graph.names[-1][1])

        real = fresh(
            f"real({variable.name()})" if is_complex else variable.name(), own & (not variable.attributes["imag"])
        )
        if not is_complex:
            return real
        if not mirrored or variable.attributes["symmetric"]:
            imag = fresh(f"imag({variable.name()})", own)
            self.graph.complex_parts.append(np.array([real.ids[own], imag.ids[own]]))
            return Complex(real, imag)
        imag = fresh(f"imag({variable.name()})", np.triu(free, 1))
        return Complex(real, imag * np.where(own, 1.0, -1.0))

    def read(self, expression: cp.Expression) -> Value:
        for node in walk([expression], self._values, _operands):
            self._alive.append(node)
            self._values[id(node)] = self._node(node) if node.args else self._leaf(node)
        return self._values[id(expression)]

    def nodes(self, value: Value) -> Nodes:
        return value if isinstance(value, Nodes) else self.graph.constants(dense(value))

    def flat(self, value: Value) -> Nodes:
        return self.graph.concatenate([self.nodes(part) for part in parts(value)])

    def call(self, template: Any, args: list[Value]) -> tuple[Call, Nodes]:
        children: list[Nodes] = []
        for arg, value in zip(template.args, args):
            if varies(value):
                real, imag = self._pair(value, always=arg.is_complex())
                children += [real, imag] if arg.is_complex() else [real]
        data = tuple(None if varies(value) else value for value in args)
        return Call(template, data), self.graph.concatenate(children)

    def _leaf(self, leaf: cp.Expression) -> Value:
        if isinstance(leaf, cp.Variable):
            return self.entries[leaf.id]
        value = leaf.value if isinstance(leaf, cp.Constant) else self.parameters[leaf.id]
        if not np.isfinite(value.data if sp.issparse(value) else value).all():
            what = f"The Parameter {leaf.name()}" if isinstance(leaf, cp.Parameter) else "The problem's data"
            raise ValueError(f"{what} holds NaN or an infinite number, in an array of shape {leaf.shape}.")
        return value if sp.issparse(value) else np.asarray(value) * 1.0

    def _node(self, atom: cp.Expression) -> Value:
        args = [self._values[id(arg)] for arg in _operands(atom)]
        if not any(map(varies, args)) or not atom.size:
            value = apply(frozen(atom, self.parameters), list(map(self.read, atom.args)))
            if not np.isfinite(largest(value)):
                raise ValueError(f"{type(atom).__name__} of the problem's data is NaN or infinite.")
            return value
        require_room(atom.size, LARGEST_EXPRESSION)
        atom = frozen(atom, self.parameters)
        self.is_plainly_nonconvex |= isinstance(atom, NonconvexAtom)
        rule = next((RULES[cls] for cls in type(atom).__mro__ if cls in RULES), None)
        value = None if rule is None else rule(self, atom, args)
        if value is None and isinstance(atom, Elementwise) and len(args) == 1 and isinstance(args[0], Nodes):
            return self.graph.map(atom, args[0])
        if value is None:
            call, children = self.call(atom, args)
            value = self.graph.call(call, children.ids)
        if rule is Reader.matmul and all(type(arg) is Nodes and arg.ids.ndim == 2 for arg in args):
            self.graph.matrix_products.append((args[0], args[1], value))
        return _linear(lambda part: part.reshape(*atom.shape), value)

    def _pair(self, value: Value, always: bool) -> tuple[Nodes, Any]:
        real, *imag = map(self.nodes, parts(value))
        return real, imag[0] if imag else real.at(np.zeros_like(real.ids)) if always else None

    def rearranged(self, atom: cp.Expression, args: list[Value]) -> Value:
        """An atom that only moves entries can move node numbers. Where it pads with 0, that is ZERO."""
        is_complex = any(len(parts(arg)) == 2 for arg in args)
        sides = list(zip(*(self._pair(arg, is_complex) for arg in args)))[: 1 + is_complex]
        moved = [Nodes(self.graph, dense(atom.numeric([part.ids for part in side])).astype(int)) for side in sides]
        return Complex(*moved) if is_complex else moved[0]

    def add(self, args: list[Value], weights: list[float] | None = None) -> Value:
        weighted = list(zip(map(parts, args), weights or [1.0] * len(args)))
        sides = [[(split[k], weight) for split, weight in weighted if k < len(split)] for k in (0, 1)]
        shape = np.broadcast_shapes(*{(part.ids if varies(part) else part).shape for part, _ in sides[0]})
        totals = [self._total(side, shape) for side in sides if side]
        return Complex(*totals) if len(totals) == 2 else totals[0]

    def _total(self, addends: list[tuple[Value, float]], shape: tuple[int, ...]) -> Nodes:
        columns: list[tuple[Array, Any]] = [(part.ids, weight) for part, weight in addends if varies(part)]
        constant = sum((weight * dense(part) for part, weight in addends if not varies(part)), np.zeros(()))
        if constant.any() or not columns:
            columns.insert(0, (np.ones(shape, int), constant))
        ids, weights = zip(*columns)
        return self.graph.tabulate(Kind.SUM, [np.broadcast_to(ids[0], shape), *ids[1:]], weights)

    def bilinear(self, times: Callable[[Value, Value], Value], left: Value, right: Value) -> Value:
        self.is_plainly_nonconvex |= varies(left) and varies(right)
        (a, *b), (c, *d) = parts(left), parts(right)
        if not b and not d:
            return times(a, c)
        if not b or not d:
            return Complex(times(a, c), times(b[0], c) if b else times(a, d[0]))
        return Complex(times(a, c) - times(b[0], d[0]), times(a, d[0]) + times(b[0], c))

    def multiply(self, left: Value, right: Value) -> Value:
        return self.bilinear(lambda a, b: (a if varies(a) else dense(a)) * (b if varies(b) else dense(b)), left, right)

    def divide(self, atom: cp.Expression, args: list[Value]) -> Value:
        top, bottom = args
        if not varies(bottom):
            if not dense(bottom).all():
                raise ValueError("The problem divides by a constant that is zero.")
            return self.multiply(top, 1 / dense(bottom))
        self.is_plainly_nonconvex = True
        inverse = (
            self.multiply(_conjugate(bottom), _squared(bottom) ** -1) if isinstance(bottom, Complex) else bottom**-1
        )
        return self.multiply(top, inverse)

    def matmul(self, atom: cp.Expression, args: list[Value]) -> Value:
        left, right = (arg.shape for arg in atom.args)
        if not left or not right:
            return self.multiply(*args)
        is_large = atom.size * left[-1] > (MOST_PRODUCTS if all(map(varies, args)) else MOST_COEFFICIENTS)
        if is_large and len(left) == len(right) == 2 and min(atom.shape) > 1 and not atom.is_complex():
            spelled = min((arg.nnz * max(atom.shape) for arg in args if sp.issparse(arg)), default=np.inf)
            if spelled > MOST_COEFFICIENTS:
                self.is_plainly_nonconvex |= all(map(varies, args))
                return None
        return self.bilinear(_matmul, *args)

    def power(self, atom: cp.Expression, args: list[Value]) -> Value:
        base, exponent = args[0], float(atom.p.value)
        if isinstance(base, Complex):
            return reduce(self.multiply, [base] * int(exponent)) if exponent >= 1 and exponent % 1 == 0 else None
        if exponent < 0 or exponent % 1:
            self.domains.append(base)
        elif int(exponent).bit_count() > 1:
            self.odd_powers.append((atom.args[0], base**exponent))
        return base**exponent

    def positive(self, value: Nodes) -> Nodes:
        self.domains.append(value)
        return value

    def quadratic_form(self, atom: cp.Expression, args: list[Value]) -> Value:
        x, P = _linear(lambda part: part.reshape(-1), args[0]), args[1]
        known = self.is_plainly_nonconvex
        image = self.bilinear(_matmul, P if atom.args[1].ndim == 2 else _linear(lambda p: p.reshape(1, 1), P), x)
        form = reduce(operator.add, (_matmul(a, b) for a, b in zip(parts(x), parts(image))))
        diagonal = np.zeros(1) if varies(P) or P.ndim != 2 else P.diagonal().real
        self.is_plainly_nonconvex = known or bool(diagonal.min() < 0 < diagonal.max())  # then P is indefinite
        return form

    def geometric_mean(self, atom: cp.Expression, args: list[Value]) -> Value:
        flat = args[0].at(args[0].ids.ravel(order="F"))
        kept = (flat if atom.axis is None else _gather(atom, args[0]))[..., atom._keep]
        return self.positive(kept).reduce(Kind.PRODUCT, np.array(atom.w, dtype=float))

    def cumulative_sum(self, atom: cp.Expression, args: list[Value]) -> Value:
        axis = atom.axis or 0
        length = atom.shape[axis] if atom.shape else 1
        if length > LONGEST_CUMSUM and not atom.is_complex():
            return None

        def along(part: Nodes) -> Nodes:
            rows = np.moveaxis(part.ids.reshape(atom.shape or (1,)), axis, 0)
            sums = _matmul(np.tri(length), part.at(rows.reshape(length, -1)))
            return part.at(np.moveaxis(sums.ids.reshape(rows.shape), 0, axis))

        return _linear(along, args[0])

    def kronecker(self, atom: cp.Expression, args: list[Value]) -> Value:
        def spread(value: Value, shape: tuple[int, ...]) -> Value:
            return _linear(lambda part: (part if varies(part) else dense(part)).reshape(*shape), value)

        (m, n), (p, q) = (arg.shape for arg in atom.args)
        return self.multiply(spread(args[0], (m, 1, n, 1)), spread(args[1], (1, p, 1, q)))

    def convolution(self, atom: cp.Expression, args: list[Value]) -> Value:
        def convolved(taps: Array, signal: Nodes) -> Nodes:
            require_room(len(taps) * len(signal))
            shape = len(taps) + len(signal) - 1, len(signal)
            return signal.combined(sp.diags_array(list(taps), offsets=-np.arange(len(taps)), shape=shape))

        return self.bilinear(convolved, dense(args[0]).ravel(), _linear(lambda part: part.reshape(-1), args[1]))

    def entrywise(self, kind: Kind, args: list[Value], shape: tuple[int, ...]) -> Nodes:
        first, *others = (self.nodes(arg) for arg in args)
        return first.at(np.broadcast_to(first.ids, shape)).apply(kind, *others)

    def entropy(self, atom: cp.Expression, args: list[Value]) -> Nodes:
        return self.entrywise(Kind.ENTROPY, [self.positive(arg) if varies(arg) else arg for arg in args], atom.shape)


def _operands(atom: cp.Expression) -> list[cp.Expression]:
    """The arguments. CVXPY spells a - b as a + (-b), and a sum can take that sign as a weight."""
    if not isinstance(atom, add_expr.AddExpression):
        return atom.args
    return [arg.args[0] if type(arg) is NegExpression else arg for arg in atom.args]


def _sum(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return reader.add(args, [-1.0 if type(arg) is NegExpression else 1.0 for arg in atom.args])


def _linear(function: Callable[[Any], Any], value: Value) -> Value:
    return Complex(*map(function, value)) if isinstance(value, Complex) else function(value)


def _conjugate(value: Value) -> Value:
    return Complex(value.real, -value.imag) if isinstance(value, Complex) else value


def _squared(value: Value) -> Nodes:
    return value.real**2 + value.imag**2 if isinstance(value, Complex) else value**2


def _modulus(value: Value) -> Nodes:
    return _squared(value) ** 0.5 if isinstance(value, Complex) else value.apply(Kind.ABS)


def _gather(atom: cp.Expression, nodes: Nodes) -> Nodes:
    """The entries that an atom reduces over, along the last axis."""
    if atom.axis is None:
        return nodes.reshape(-1)
    axes = np.atleast_1d(atom.axis)
    return nodes.at(np.moveaxis(nodes.ids, axes, np.arange(-len(axes), 0))).reshape(atom.size, -1)


def _matmul(left: Value, right: Value) -> Nodes:
    if not varies(right) and right.ndim <= 2 and left.ids.ndim <= 2:
        flipped = _matmul(right.T, left.at(left.ids.T))
        return flipped.at(flipped.ids.T)
    if not varies(left) and left.ndim <= 2 and right.ids.ndim <= 2:
        once = Terms.of_matrix(left.reshape(-1, len(right)), np.arange(len(right)))
        columns = right.ids.reshape(len(right), -1).T
        require_room(len(columns) * len(once.node))
        counts, weights = np.tile(once.counts, len(columns)), np.tile(once.weight, len(columns))
        terms = Terms.counted(counts, columns.take(once.node, axis=1).ravel(), weights)
        sums = right.graph.add(Kind.SUM, terms).ids.reshape(len(columns), -1).T
        return right.at(sums.reshape(left.shape[:-1] + right.ids.shape[1:]))
    left, right = (side if varies(side) else dense(side) for side in (left, right))
    dimensions = [(side.ids if varies(side) else side).ndim for side in (left, right)]
    if dimensions[1] == 1:
        return (left * right).reduce()
    terms_by_column = left[..., None] * (right if dimensions[0] == 1 else right[..., None, :, :])
    return terms_by_column.at(terms_by_column.ids.swapaxes(-1, -2)).reduce()


def _pnorm(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    p = float(atom.p)
    powers = _squared(args[0]) if p == 2 else (_modulus(args[0]) if p > 1 else reader.positive(args[0])) ** p
    return _gather(atom, powers).reduce() ** (1 / p)


def _quad_over_lin(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    top, bottom = args
    squares = _squared(top) if varies(top) else reader.nodes(np.abs(dense(top)) ** 2)
    total = _gather(atom, squares).reduce()
    if varies(bottom):
        return total / reader.positive(parts(bottom)[0].reshape())
    return total / np.real(bottom).item() if np.real(bottom) > 0 else None


def _log_sum_exp(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return _gather(atom, args[0].apply(Kind.EXP)).reduce().apply(Kind.LOG)


def _distance_ratio(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    near, far = (((args[0] - dense(centre)) ** 2).reshape(-1).reduce() for centre in (atom.a, atom.b))
    reader.positive(far - near)
    reader.is_plainly_nonconvex = True
    return near**0.5 / far**0.5


def _condition_number(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    def largest_eigenvalue(sign: float) -> Nodes:
        call, inputs = reader.call(cp.lambda_max(sign * atom.args[0]), [reader.multiply(np.array(sign), args[0])])
        return reader.graph.call(call, inputs.ids)

    reader.is_plainly_nonconvex = True
    return largest_eigenvalue(1.0) / reader.positive(-largest_eigenvalue(-1.0))


def _exclusive_or(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return reduce(lambda a, b: (a - b).apply(Kind.ABS), map(reader.nodes, args))


def _minimum(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return -reader.entrywise(Kind.MAX, [-arg for arg in args], atom.shape)


def _maximum(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return reader.entrywise(Kind.MAX, args, atom.shape)


_REARRANGING = (
    *(index.index, index.special_index, cp.reshape, transpose, promote.Promote, cp.broadcast_to, wraps.Wrap),
    *(hstack.Hstack, vstack.Vstack, concatenate.Concatenate, diag.diag_mat, diag.diag_vec, cp.upper_tri),
)

# A rule returns None where the atom is better left whole.
RULES: dict[type, Callable[[Reader, Any, list[Value]], Value]] = {
    **dict.fromkeys(_REARRANGING, Reader.rearranged),
    add_expr.AddExpression: _sum,
    NegExpression: lambda reader, atom, args: _linear(operator.neg, args[0]),
    binary_operators.multiply: lambda reader, atom, args: reader.multiply(*args),
    binary_operators.MulExpression: Reader.matmul,
    binary_operators.DivExpression: Reader.divide,
    Sum: lambda reader, atom, args: _linear(lambda part: _gather(atom, part).reduce(), args[0]),
    Trace: lambda reader, atom, args: _linear(lambda part: part.at(part.ids.diagonal(0, -2, -1)).reduce(), args[0]),
    cp.cumsum: Reader.cumulative_sum,
    cp.kron: Reader.kronecker,
    cp.conv: Reader.convolution,
    cp.convolve: Reader.convolution,
    cp.real: lambda reader, atom, args: parts(args[0])[0],
    cp.imag: lambda reader, atom, args: args[0].imag if isinstance(args[0], Complex) else args[0] * 0.0,
    cp.conj: lambda reader, atom, args: _conjugate(args[0]),
    Power: Reader.power,
    QuadForm: Reader.quadratic_form,
    cp.quad_over_lin: _quad_over_lin,
    Pnorm: _pnorm,
    cp.norm1: lambda reader, atom, args: _gather(atom, _modulus(args[0])).reduce(),
    cp.norm_inf: lambda reader, atom, args: _gather(atom, _modulus(args[0])).reduce(Kind.MAX),
    cp.abs: lambda reader, atom, args: _modulus(args[0]),
    cp.max: lambda reader, atom, args: _gather(atom, args[0]).reduce(Kind.MAX),
    cp.min: lambda reader, atom, args: -_gather(atom, -args[0]).reduce(Kind.MAX),
    cp.maximum: _maximum,
    cp.minimum: _minimum,
    Prod: lambda reader, atom, args: _gather(atom, args[0]).reduce(Kind.PRODUCT),
    GeoMean: Reader.geometric_mean,
    cp.one_minus_pos: lambda reader, atom, args: reader.positive(1 - args[0]),
    cp.dist_ratio: _distance_ratio,
    cp.condition_number: _condition_number,
    cp.exp: lambda reader, atom, args: args[0].apply(Kind.EXP),
    cp.log: lambda reader, atom, args: reader.positive(args[0]).apply(Kind.LOG),
    cp.log1p: lambda reader, atom, args: reader.positive(1 + args[0]).apply(Kind.LOG),
    cp.logistic: lambda reader, atom, args: (1 + args[0].apply(Kind.EXP)).apply(Kind.LOG),
    cp.log_sum_exp: _log_sum_exp,
    cp.entr: lambda reader, atom, args: -reader.entropy(atom, [args[0], np.ones(())]),
    cp.rel_entr: Reader.entropy,
    cp.kl_div: lambda reader, atom, args: reader.add([reader.entropy(atom, args), *args], [1.0, -1.0, 1.0]),
    nonzero: lambda reader, atom, args: (_squared(args[0]) if atom.args[0].is_complex() else args[0]).apply(
        Kind.NONZERO
    ),
    FoldedPenalty: lambda reader, atom, args: folded(args[0], atom.checked(dense(args[1])), atom.gamma, atom.knee),
    logic.Not: lambda reader, atom, args: 1 - args[0],
    logic.And: _minimum,
    logic.Or: _maximum,
    logic.Xor: _exclusive_or,
}
