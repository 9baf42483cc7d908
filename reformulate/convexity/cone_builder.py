"""A conic program under construction: affine nodes, each list of them required to lie in a cone."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import hermitian_wrap, nonneg_wrap, nonpos_wrap, symmetric_wrap

from ..arrays import Array, Sparse, spans, starts
from ..certificates.cones import Cones, triangle, unfolding
from ..certificates.conic import Conic
from ..certificates.walking import is_perspective, rebuilt
from ..errors import NoReformulation
from ..graph.calls import Call
from ..graph.nodes import ONE, Graph, Kind, Nodes, Terms
from ..graph.normal import are_equal
from ..graph.terms import neighbours

CONES = ("zero", "nonneg", "soc", "psd", "exp", "power")


@dataclass(frozen=True, eq=False)
class Block:
    """Rows for cones of one kind; `data` holds each cone's length, order or exponent, as in `Cones`."""

    cone: str
    rows: Nodes
    data: Array


@dataclass(frozen=True, eq=False)
class _PendingCall:
    call: Call
    arguments: Nodes
    outputs: Nodes
    side: int


class ConeBuilder:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.blocks: list[Block] = []
        self.nonnegative = [np.zeros(0, int)]  # nodes that some cone already keeps nonnegative
        self._calls: list[_PendingCall] = []

    def add(self, cone: str, rows: Nodes, data: Any = ()) -> Block:
        block = Block(cone, rows.reshape(-1), np.asarray(data, dtype=float if cone == "power" else int))
        self.blocks.append(block)
        return block

    def add_all(self, rows: Nodes, cones: Cones) -> None:
        for cone in CONES:
            self.add(cone, rows[cones.rows[cone]], getattr(cones, cone) if cone in ("soc", "psd", "power") else ())

    def exponential(self, x: Nodes, y: Nodes, z: Nodes) -> None:
        """y exp(x / y) <= z."""
        self.nonnegative += [y.ids, z.ids]
        self.add("exp", x.at(np.stack(np.broadcast_arrays(x.ids, y.ids, z.ids), axis=-1)))

    def rotated(self, u: Nodes, v: Nodes, owner: Array, w: Nodes) -> None:
        """u v >= the sum of the squares of the entries of w that belong to it."""
        each = np.arange(len(u))
        rows = self.graph.concatenate([u, v, w])[np.argsort(np.concatenate([each, each, owner]), kind="stable")]
        self.add("soc", rows, 2 + np.bincount(owner, minlength=len(u)))

    def semidefinite(self, matrix: Nodes) -> Block:
        """Its symmetric part is."""
        return self.add("psd", matrix.reshape(-1).combined(unfolding(len(matrix)).T), [len(matrix)])

    def geometric(self, factors: Terms, w: Nodes) -> None:
        """|w| <= a weighted geometric mean of two or more factors, through a tree of three-row cones."""
        self.nonnegative.append(factors.node)
        row = factors.row
        node = factors.node.copy()
        weight = factors.weight.copy()
        while len(row):
            # The mean of each pair takes the place of the first, and that of a list's last pair is w.
            first, second = neighbours(row)
            remains = np.bincount(row)[row] > 2
            is_inner = remains[first]
            mean = w[row[first]].updated(is_inner, self.graph.variables(int(is_inner.sum())))
            triples = w.at(np.column_stack([node[first], node[second], mean.ids]))
            self._means(triples, weight[first] / (weight[first] + weight[second]))
            node[first] = mean.ids
            weight[first] += weight[second]
            remains[second] = False
            row, node, weight = row[remains], node[remains], weight[remains]

    def _means(self, triples: Nodes, share: Array) -> None:
        """|z| <= x^share y^(1 - share), for each (x, y, z)."""
        is_even = are_equal(share, 0.5)
        self.add("soc", triples[is_even], np.full(is_even.sum(), 3))
        self.add("power", triples[~is_even], share[~is_even])

    def call(self, call: Call, arguments: Nodes, outputs: Nodes, side: int) -> None:
        """Leave a cone, or side * (atom - outputs) <= 0, to CVXPY. Side 0 makes it an equality.

        An atom without outputs is only kept in its domain.
        """
        self._calls.append(_PendingCall(call, arguments, outputs, side))

    def canonicalise(self) -> None:
        """Replace the calls by the cones that CVXPY makes of them."""
        if not self._calls:
            return
        known = self.graph.concatenate([nodes for each in self._calls for nodes in (each.arguments, each.outputs)])
        flat = cp.Variable(len(known))
        data = _conic_data(self._calls, flat)
        self._calls = []
        first = data["param_prob"].var_id_to_col[flat.id]
        columns = self.graph.variables(data["A"].shape[1]).updated(slice(first, first + len(known)), known)
        self._add_in_scs_order(data["b"] - columns.combined(data["A"]), data["dims"])

    def _add_in_scs_order(self, slack: Nodes, dims: Any) -> None:
        psd_sizes = triangle(np.array(dims.psd, dtype=int))
        sizes = [dims.zero, dims.nonneg, sum(dims.soc), psd_sizes.sum(), 3 * dims.exp]
        zero, nonneg, soc, psd, exp, power = map(slack.at, np.split(slack.ids, np.cumsum(sizes)))
        self.add("zero", zero)
        self.add("nonneg", nonneg)
        self.add("exp", exp)
        self.add("power", power, dims.p3d)

        # ‖(w, tail)‖ <= t is ‖tail‖² <= (t + w) (t - w).
        lengths = np.array(dims.soc, dtype=int)
        heads = starts(lengths)
        t, w = soc[heads], soc[heads + 1]
        tails = soc[spans(heads + 2, lengths - 2)]
        self.rotated(t + w, t - w, np.arange(len(lengths)).repeat(lengths - 2), tails)

        for order, start in zip(dims.psd, starts(psd_sizes)):
            i, j = np.triu_indices(order)
            self.add("psd", psd[start + np.lexsort((i, j))], [order])

    def finish(self, variables: Nodes, also: Nodes) -> "Layout":
        """Number the rows and columns. The columns start with `variables`, and cover the nodes in `also`."""
        self.canonicalise()
        blocks = sorted(self.blocks, key=lambda block: CONES.index(block.cone))
        rows = self.graph.concatenate([block.rows for block in blocks])
        used = self.graph.concatenate([rows, also]).terms().node
        used = used[self.graph.kind[used] == Kind.VARIABLE]
        columns = variables.at(self.graph.distinct(np.append(variables.ids, used)))
        A, b = rows.affine(columns)
        feasible = Conic.linear(np.zeros(len(columns)), 0.0, -A, b, _cones_of(blocks))
        offsets = starts(np.array([len(block.rows) for block in blocks], dtype=int))
        return Layout(columns, feasible, dict(zip(blocks, offsets)))

    def ones(self, count: int) -> Nodes:
        return Nodes(self.graph, np.full(count, ONE))


@dataclass(frozen=True, eq=False)
class Layout:
    """A finished program: its feasible set, the node of each column, and where each block's rows start."""

    columns: Nodes
    feasible: Conic
    offsets: dict[Block, int]

    def rows(self, block: Block) -> Array:
        return self.offsets[block] + np.arange(len(block.rows))

    def vector(self, node: Nodes) -> Array:
        """One affine node's coefficients, with its constant last."""
        A, b = node.affine(self.columns)
        return np.append(A.toarray()[0], b)

    def minimising(self, node: Nodes) -> Conic:
        """The program with one affine node as its cost."""
        cost = self.vector(node)
        return replace(self.feasible, q=cost[:-1], c=float(cost[-1]))

    def selector(self, nodes: Array) -> Sparse:
        """The matrix that picks these nodes from the columns."""
        return sp.csr_array(Terms.table(nodes[:, None]).matrix(self.columns.ids))


def _cones_of(blocks: list[Block]) -> Cones:
    def rows(cone: str) -> int:
        return sum(len(block.rows) for block in blocks if block.cone == cone)

    def data(cone: str) -> Array:
        return np.concatenate([np.zeros(0, int), *(block.data for block in blocks if block.cone == cone)])

    return Cones(rows("zero"), rows("nonneg"), data("soc"), data("psd"), rows("exp") // 3, data("power"))


def _conic_data(calls: list[_PendingCall], flat: cp.Variable) -> dict[str, Any]:
    """What CVXPY would hand to SCS. `flat` stands for each call's arguments and then its outputs, end to end."""
    constraints = []
    start = 0
    for pending in calls:
        middle = start + len(pending.arguments)
        end = middle + len(pending.outputs)
        standins = pending.call.arguments(flat[start:middle])
        if len(pending.outputs):
            constraints += _bounded(pending.call.template, standins, flat[middle:end], pending.side)
        else:
            constraints += _admitted(pending.call.template, standins)
        start = end
    backend = "SCIPY" if any(constraint.ndim > 2 for constraint in constraints) else None
    try:
        return cp.Problem(cp.Minimize(0), constraints).get_problem_data(cp.SCS, canon_backend=backend)[0]
    except (cp.DCPError, NotImplementedError, ValueError) as error:
        names = ", ".join(sorted({type(pending.call.template).__name__ for pending in calls}))
        raise NoReformulation(f"CVXPY has no conic form for {names} here.") from error


def _admitted(template: Any, standins: list[cp.Expression]) -> list[cp.Constraint]:
    """That these arguments lie in an atom's domain, or in a cone."""
    if isinstance(template, cp.Expression):
        return _like(template, standins)._domain()
    return [rebuilt(template, standins)]


def _bounded(template: Any, standins: list[cp.Expression], outputs: cp.Expression, side: int) -> list[cp.Constraint]:
    if is_perspective(template):  # its arguments must be its own Variables
        atom = template
        ties = [own == standin for own, standin in zip(template.args, standins)]
    else:
        atom = _like(template, standins)
        ties = []
    difference = cp.vec(atom, order="C") - outputs
    return [*ties, difference == 0 if side == 0 else side * difference <= 0]


def _like(atom: cp.Expression, standins: list[cp.Expression]) -> cp.Expression:
    return atom.copy([_declared_like(old, new) for old, new in zip(atom.args, standins)])


def _declared_like(old: cp.Expression, new: cp.Expression) -> cp.Expression:
    """The stand-in, with the symmetry and the sign that CVXPY knows the typed argument to have."""
    if new.is_constant():
        return new
    if old.ndim == 2 and old.is_hermitian() and not (old.is_nonneg() or old.is_nonpos()):
        return hermitian_wrap(new) if old.is_complex() else symmetric_wrap(new)
    if old.is_nonneg():
        return nonneg_wrap(new)
    return nonpos_wrap(new) if old.is_nonpos() else new
