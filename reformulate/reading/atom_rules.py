"""Each CVXPY atom in the graph's operations. A new atom or spelling is taught here, once."""

import operator
from functools import reduce

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine import add_expr, binary_operators, concatenate, diag, hstack, index, promote, vstack, wraps
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.trace import Trace
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise import logic
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.geo_mean import GeoMean
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.prod import Prod
from cvxpy.atoms.quad_form import QuadForm

from ..arrays import Array, dense, require_room
from ..atoms import det, inv, nonzero
from ..atoms.logic import Holds
from ..atoms.penalties import FoldedPenalty
from ..graph.nodes import ZERO, Kind, Nodes
from ..graph.normal import simplify
from .operands import (
    Complex,
    Value,
    conjugate,
    densified,
    is_mostly_zero,
    linear,
    matmul,
    modulus,
    parts,
    squared,
    varies,
)
from .penalties import folded
from .reader import Reader, Rule

# Past these many scalar terms, a matrix product or a cumulative sum stays one call of CVXPY's atom.
MOST_PRODUCTS = 300_000
MOST_COEFFICIENTS = 5_000_000
LONGEST_CUMSUM = 1000
STRETCH = 4


def _rearranged(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    """An atom that only moves entries can move node numbers. Where it pads with 0, that is ZERO."""
    is_complex = any(len(parts(arg)) == 2 for arg in args)
    real_then_imaginary = zip(*(reader.split(arg, is_complex) for arg in args))
    numbers = (atom.numeric([part.ids for part in side]) for side in real_then_imaginary)
    moved = [Nodes(reader.graph, dense(ids).astype(int, copy=False)) for ids in numbers]
    return Complex(*moved) if is_complex else moved[0]


def _divide(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    top, bottom = args
    if not varies(bottom):
        if not dense(bottom).all():
            raise ValueError("The problem divides by a constant that is zero.")
        return reader.multiply(top, 1 / dense(bottom))
    reader.is_plainly_nonconvex = True
    if isinstance(bottom, Complex):
        return reader.multiply(top, reader.multiply(conjugate(bottom), squared(bottom) ** -1))
    return reader.multiply(top, bottom**-1)


def _matrix_product(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    if not all(arg.shape for arg in atom.args):
        return reader.multiply(*args)
    if _is_too_large_to_spell_out(atom, args):
        reader.is_plainly_nonconvex |= all(map(varies, args))
        value = reader.whole(atom, args)
    else:
        value = reader.bilinear(reader.times, *args)
    if all(type(arg) is Nodes and arg.ids.ndim == 2 for arg in args):
        reader.graph.matrix_products.append((args[0], args[1], value))
    return value


def _is_too_large_to_spell_out(product: cp.Expression, args: list[Value]) -> bool:
    left, right = (arg.shape for arg in product.args)
    is_of_real_matrices = len(left) == len(right) == 2 and min(product.shape) > 1 and not product.is_complex()
    if not is_of_real_matrices:
        return False
    if any(sp.issparse(arg) and arg.nnz * max(product.shape) <= MOST_COEFFICIENTS for arg in args):
        return False
    if any(map(is_mostly_zero, args)) and not all(map(varies, args)):
        return _nonzero_products(args) > MOST_COEFFICIENTS
    return product.size * left[-1] > (MOST_PRODUCTS if all(map(varies, args)) else MOST_COEFFICIENTS)


def _nonzero_products(matrices: list[Value]) -> int:
    """How many pairs of entries meet in the product of two matrices, with neither of them zero."""
    left, right = ((each.ids if varies(each) else each) != 0 for each in matrices)
    in_columns = np.asarray(left.sum(axis=0))
    in_rows = np.asarray(right.sum(axis=1))
    return int(np.vdot(in_columns, in_rows))


def _power(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    base = args[0]
    exponent = float(atom.p.value)
    is_whole = exponent % 1 == 0
    if isinstance(base, Complex):
        return reduce(reader.multiply, [base] * int(exponent)) if is_whole and exponent >= 1 else None
    if exponent == 2 and isinstance(atom.args[0], Pnorm) and atom.args[0].p == 2:
        return base.inner()  # the sum of squares under the root
    if exponent < 0 or not is_whole:
        reader.positive(base)
    elif int(exponent).bit_count() > 1:  # to CVXPY's solvers, only the powers of two are even
        reader.odd_powers.append((atom.args[0], base**exponent))
    return base**exponent


def _quadratic_form(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    x = _reshaped(args[0], -1)
    P = args[1]
    was_nonconvex = reader.is_plainly_nonconvex  # a P that varies is left to CVXPY to judge
    image = reader.bilinear(reader.times, P if atom.args[1].ndim == 2 else _reshaped(P, 1, 1), x)
    diagonal = np.zeros(1) if varies(P) or P.ndim != 2 else P.diagonal().real
    is_indefinite = bool(diagonal.min() < 0 < diagonal.max())
    reader.is_plainly_nonconvex = was_nonconvex or is_indefinite
    return reduce(operator.add, map(matmul, parts(x), parts(image)))


def _reshaped(value: Value, *shape: int) -> Value:
    return linear(lambda part: densified(part).reshape(*shape), value)


def _geometric_mean(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    flat = args[0].at(args[0].ids.ravel(order="F"))
    kept = (flat if atom.axis is None else _gather(atom, args[0]))[..., atom._keep]
    return reader.positive(kept).reduce(Kind.PRODUCT, np.array(atom.w, dtype=float))


def _cumulative_sum(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    axis = atom.axis or 0
    length = atom.shape[axis] if atom.shape else 1
    if length > LONGEST_CUMSUM and not atom.is_complex():
        return None

    def along(part: Nodes) -> Nodes:
        rows = np.moveaxis(part.ids.reshape(atom.shape or (1,)), axis, 0)
        sums = _running_totals(part.at(rows.reshape(length, -1)))
        return part.at(np.moveaxis(sums.ids.reshape(rows.shape), 0, axis))

    return linear(along, args[0])


def _running_totals(rows: Nodes) -> Nodes:
    """Down each column, in stretches. Each starts from the total of those before it, so the sums stay short."""
    length, width = rows.ids.shape
    if length <= 2 * STRETCH:
        return matmul(np.tri(length), rows)
    stretches = np.pad(rows.ids, ((0, -length % STRETCH), (0, 0))).reshape(-1, STRETCH, width)
    by_place = rows.at(stretches.swapaxes(0, 1).reshape(STRETCH, -1))
    within = matmul(np.tri(STRETCH), by_place).reshape(STRETCH, -1, width)
    before = _running_totals(within[-1, :-1])
    totals = within + rows.at(np.pad(before.ids, ((1, 0), (0, 0))))
    return rows.at(totals.ids.swapaxes(0, 1).reshape(-1, width)[:length])


def _kronecker(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    m, n = atom.args[0].shape
    p, q = atom.args[1].shape
    return reader.multiply(_reshaped(args[0], m, 1, n, 1), _reshaped(args[1], 1, p, 1, q))


def _convolution(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    def convolved(taps: Array, signal: Nodes) -> Nodes:
        require_room(len(taps) * len(signal))
        shape = len(taps) + len(signal) - 1, len(signal)
        return signal.combined(sp.diags_array(list(taps), offsets=-np.arange(len(taps)), shape=shape))

    return reader.bilinear(convolved, dense(args[0]).ravel(), _reshaped(args[1], -1))


def _entrywise(reader: Reader, kind: Kind, args: list[Value], shape: tuple[int, ...]) -> Nodes:
    first, *others = (reader.nodes(arg) for arg in args)
    return first.at(np.broadcast_to(first.ids, shape)).apply(kind, *others)


def _entropy(reader: Reader, atom: cp.Expression, args: list[Value]) -> Nodes:
    return _entrywise(reader, Kind.ENTROPY, [reader.positive(arg) if varies(arg) else arg for arg in args], atom.shape)


def _sum(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return reader.add(args, [-1.0 if type(arg) is NegExpression else 1.0 for arg in atom.args])


def _gather(atom: cp.Expression, nodes: Nodes) -> Nodes:
    """The entries that an atom reduces over, along the last axis."""
    if atom.axis is None:
        return nodes.reshape(-1)
    axes = np.sort(np.atleast_1d(atom.axis) % nodes.ids.ndim)[::-1]  # CVXPY's weights go in column-major order
    return nodes.at(np.moveaxis(nodes.ids, axes, np.arange(-len(axes), 0))).reshape(atom.size, -1)


def _pnorm(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    p = float(atom.p)
    if p == 2:
        powers = squared(args[0])
    elif p > 1:
        powers = modulus(args[0]) ** p
    else:
        powers = reader.positive(args[0]) ** p
    return _gather(atom, powers).reduce() ** (1 / p)


def _quad_over_lin(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    top, bottom = args
    squares = squared(top) if varies(top) else reader.nodes(np.abs(dense(top)) ** 2)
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
        return reader.whole(cp.lambda_max(sign * atom.args[0]), [reader.multiply(np.array(sign), args[0])])

    reader.is_plainly_nonconvex = True
    return largest_eigenvalue(1.0) / reader.positive(-largest_eigenvalue(-1.0))


def _inverse(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    """Mirrored entries are one node, so that a sum with it is seen to be symmetric."""
    outputs = reader.whole(atom, args)
    reader.partial_atoms.append(outputs.reshape(-1)[:1])
    return outputs.at(np.minimum(outputs.ids, outputs.ids.T))


def _determinant(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return _log_of_determinant(reader, atom.args[0]).apply(Kind.EXP)


def _log_det(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return _log_of_determinant(reader, atom.args[0]) if isinstance(atom.args[0], inv) else None


def _log_of_determinant(reader: Reader, matrix: cp.Expression) -> Nodes:
    """CVXPY's log_det looks only at the symmetric part, so the symmetry is a domain of its own."""
    if isinstance(matrix, inv):
        return -_log_of_determinant(reader, matrix.args[0])
    X = reader.read(matrix)
    logarithm = reader.whole(cp.log_det(matrix), [X])
    reader.partial_atoms.append(logarithm.reshape(1))
    asymmetry = simplify(X - X.at(X.ids.T))
    reader.positive(asymmetry[asymmetry.ids != ZERO])
    return logarithm


def _geometric_product(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    exponents = dense(atom.A.value)
    columns = reader.positive(args[0]).ids.reshape(exponents.shape[-1], -1).T
    bases, exponents = np.broadcast_arrays(columns, exponents.reshape(-1, 1, exponents.shape[-1]))
    return args[0].at(bases).reduce(Kind.PRODUCT, exponents.reshape(-1, bases.shape[-1]))


def _cumulative_product(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    axis = atom.axis or 0
    if atom.is_complex() or not atom.shape or atom.shape[axis] > LONGEST_CUMSUM:
        return None
    rows = np.moveaxis(args[0].ids.reshape(atom.shape), axis, -1)
    prefixes = [args[0].at(rows[..., : k + 1]).reduce(Kind.PRODUCT).ids for k in range(atom.shape[axis])]
    return args[0].at(np.stack(prefixes, axis=axis))


def _sign(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    """CVXPY's sign is -1 at zero, whatever it declares."""
    return _maximum(reader, atom, [args[0], np.zeros(())]).apply(Kind.NONZERO) * 2.0 - 1.0


def _nonzero(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    size = squared(args[0]) if atom.args[0].is_complex() else args[0]
    return size.apply(Kind.NONZERO)


def _holds(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    excess = reader.add(args, [1.0, -1.0])
    if isinstance(excess, Complex):
        excess = squared(excess)
    elif not atom.is_equality:
        excess = _maximum(reader, atom, [excess, np.zeros(())])
    return 1 - excess.apply(Kind.NONZERO)


def _length(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    """It counts the tails that are not all zero."""
    sizes = squared(args[0]).reshape(-1)
    return matmul(np.tri(len(sizes)).T, sizes).apply(Kind.NONZERO).reduce()


def _exclusive_or(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return reduce(lambda a, b: (a - b).apply(Kind.ABS), map(reader.nodes, args))


def _minimum(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return -_entrywise(reader, Kind.MAX, [-arg for arg in args], atom.shape)


def _maximum(reader: Reader, atom: cp.Expression, args: list[Value]) -> Value:
    return _entrywise(reader, Kind.MAX, args, atom.shape)


_REARRANGING = (
    *(index.index, index.special_index, cp.reshape, transpose, promote.Promote, cp.broadcast_to, wraps.Wrap),
    *(hstack.Hstack, vstack.Vstack, concatenate.Concatenate, diag.diag_mat, diag.diag_vec, cp.upper_tri),
)

RULES: dict[type, Rule] = {
    **dict.fromkeys(_REARRANGING, _rearranged),
    add_expr.AddExpression: _sum,
    NegExpression: lambda reader, atom, args: linear(operator.neg, args[0]),
    binary_operators.multiply: lambda reader, atom, args: reader.multiply(*args),
    binary_operators.MulExpression: _matrix_product,
    binary_operators.DivExpression: _divide,
    Sum: lambda reader, atom, args: linear(lambda part: _gather(atom, part).reduce(), args[0]),
    Trace: lambda reader, atom, args: linear(lambda part: part.at(part.ids.diagonal(0, -2, -1)).reduce(), args[0]),
    cp.cumsum: _cumulative_sum,
    cp.cumprod: _cumulative_product,
    cp.kron: _kronecker,
    cp.conv: _convolution,
    cp.convolve: _convolution,
    cp.real: lambda reader, atom, args: parts(args[0])[0],
    cp.imag: lambda reader, atom, args: args[0].imag if isinstance(args[0], Complex) else args[0] * 0.0,
    cp.conj: lambda reader, atom, args: conjugate(args[0]),
    Power: _power,
    QuadForm: _quadratic_form,
    cp.quad_over_lin: _quad_over_lin,
    Pnorm: _pnorm,
    cp.norm1: lambda reader, atom, args: _gather(atom, modulus(args[0])).reduce(),
    cp.norm_inf: lambda reader, atom, args: _gather(atom, modulus(args[0])).reduce(Kind.MAX),
    cp.abs: lambda reader, atom, args: modulus(args[0]),
    cp.max: lambda reader, atom, args: _gather(atom, args[0]).reduce(Kind.MAX),
    cp.min: lambda reader, atom, args: -_gather(atom, -args[0]).reduce(Kind.MAX),
    cp.maximum: _maximum,
    cp.minimum: _minimum,
    Prod: lambda reader, atom, args: _gather(atom, args[0]).reduce(Kind.PRODUCT),
    GeoMean: _geometric_mean,
    cp.one_minus_pos: lambda reader, atom, args: reader.positive(1 - args[0]),
    cp.dist_ratio: _distance_ratio,
    cp.condition_number: _condition_number,
    inv: _inverse,
    det: _determinant,
    cp.log_det: _log_det,
    cp.exp: lambda reader, atom, args: args[0].apply(Kind.EXP),
    cp.gmatmul: _geometric_product,
    cp.log: lambda reader, atom, args: reader.positive(args[0]).apply(Kind.LOG),
    cp.log1p: lambda reader, atom, args: reader.positive(1 + args[0]).apply(Kind.LOG),
    cp.logistic: lambda reader, atom, args: (1 + args[0].apply(Kind.EXP)).apply(Kind.LOG),
    cp.log_sum_exp: _log_sum_exp,
    cp.entr: lambda reader, atom, args: -_entropy(reader, atom, [args[0], np.ones(())]),
    cp.rel_entr: _entropy,
    cp.kl_div: lambda reader, atom, args: reader.add([_entropy(reader, atom, args), *args], [1.0, -1.0, 1.0]),
    nonzero: _nonzero,
    Holds: _holds,
    FoldedPenalty: lambda reader, atom, args: folded(args[0], atom.checked(dense(args[1])), atom.gamma, atom.knee),
    cp.sign: _sign,
    cp.length: _length,
    logic.Not: lambda reader, atom, args: 1 - args[0],
    logic.And: _minimum,
    logic.Or: _maximum,
    logic.Xor: _exclusive_or,
}
