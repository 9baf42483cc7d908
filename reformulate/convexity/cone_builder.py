"""A conic program under construction: affine nodes, each list of them required to lie in a cone."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap

from ..arrays import Array, Sparse, spans, starts
from ..certificates.cones import Cones, triangle
from ..certificates.conic import Conic
from ..certificates.walking import is_perspective
from ..graph.nodes import ONE, Call, Graph, Kind, Nodes, Terms
from ..graph.normal import are_equal

CONES = ("zero", "nonneg", "soc", "psd", "exp", "power")


@dataclass(frozen=True, eq=False)
class Block:
    """Rows for cones of one kind; `data` holds each cone's length, order or exponent, as in `Cones`."""

    cone: str
    rows: Nodes
    data: Array


class ConeBuilder:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.blocks: list[Block] = []
        self.nonnegative = [np.zeros(0, int)]  # nodes that some cone already keeps nonnegative
        self._calls: list[tuple[Call, Nodes, Nodes, int]] = []

    def add(self, cone: str, rows: Nodes, data: Any = ()) -> Block:
        self.blocks.append(Block(cone, rows.reshape(-1), np.asarray(data, dtype=float if cone == "power" else int)))
        return self.blocks[-1]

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

    def geometric(self, factors: Terms, w: Nodes) -> None:
        """|w| <= a weighted geometric mean of two or more factors, through a tree of three-row cones."""
        row, node, weight = factors.row, factors.node.copy(), factors.weight.copy()
        self.nonnegative.append(factors.node)
        while len(row):
            counts = np.bincount(row)
            is_second = (np.arange(len(row)) - starts(counts)[row]) % 2 == 1
            second, first = np.flatnonzero(is_second), np.flatnonzero(is_second) - 1
            is_last = counts[row[first]] == 2
            mean = w[row[first]].updated(~is_last, self.graph.variables(int((~is_last).sum())))
            triples = w.at(np.column_stack([node[first], node[second], mean.ids]))
            share = weight[first] / (weight[first] + weight[second])
            is_even = are_equal(share, 0.5)
            self.add("soc", triples[is_even], np.full(is_even.sum(), 3))
            self.add("power", triples[~is_even], share[~is_even])
            node[first], weight[first] = mean.ids, weight[first] + weight[second]
            remains = ~is_second & (counts[row] > 2)
            row, node, weight = row[remains], node[remains], weight[remains]

    def call(self, call: Call, arguments: Nodes, outputs: Nodes, side: int) -> None:
        """Leave a cone, or side * (atom - outputs) <= 0, to CVXPY. Side 0 makes it an equality.

        An atom without outputs is only kept in its domain.
        """
        self._calls.append((call, arguments, outputs, side))

    def _canonicalise(self) -> None:
        """Replace the calls by the cones that CVXPY makes of them."""
        calls, self._calls = self._calls, []
        known = self.graph.concatenate([nodes for _, *pair, _ in calls for nodes in pair])
        flat, position, constraints = cp.Variable(len(known)), 0, []
        for call, arguments, outputs, side in calls:
            middle, end = position + len(arguments), position + len(arguments) + len(outputs)
            constraints += _in_cvxpy(call, flat[position:middle], flat[middle:end] if len(outputs) else None, side)
            position = end
        problem = cp.Problem(cp.Minimize(0), constraints)
        data = problem.get_problem_data(
            cp.SCS, canon_backend="SCIPY" if any(c.ndim > 2 for c in constraints) else None
        )[0]
        first, dims = data["param_prob"].var_id_to_col[flat.id], data["dims"]
        columns = self.graph.variables(data["A"].shape[1]).updated(slice(first, first + len(known)), known)
        orders = np.array(dims.psd, dtype=int)
        sizes = [dims.zero, dims.nonneg, sum(dims.soc), triangle(orders).sum(), 3 * dims.exp]
        slack = data["b"] - columns.combined(data["A"])
        zero, nonneg, soc, psd, exp, power = map(slack.at, np.split(slack.ids, np.cumsum(sizes)))
        self.add("zero", zero)
        self.add("nonneg", nonneg)
        self.add("exp", exp)
        self.add("power", power, dims.p3d)
        lengths = np.array(dims.soc, dtype=int)
        t, w, tails = soc[starts(lengths)], soc[starts(lengths) + 1], spans(starts(lengths) + 2, lengths - 2)
        self.rotated(t + w, t - w, np.arange(len(lengths)).repeat(lengths - 2), soc[tails])
        for order, start in zip(dims.psd, starts(triangle(orders))):
            i, j = np.triu_indices(order)  # SCS's order of entries
            self.add("psd", psd[start + np.lexsort((i, j))], [order])

    def finish(self, variables: Nodes, also: Nodes) -> "Layout":
        """Number the rows and columns. The columns start with `variables`, and cover the nodes in `also`."""
        if self._calls:
            self._canonicalise()
        blocks = sorted(self.blocks, key=lambda block: CONES.index(block.cone))
        rows = self.graph.concatenate([*(block.rows for block in blocks), also])
        used = rows.terms().node
        columns = variables.at(np.union1d(variables.ids, used[self.graph.kind[used] == Kind.VARIABLE]))
        A, b = rows[: len(rows) - len(also)].affine(columns)
        count = {cone: sum(len(block.rows) for block in blocks if block.cone == cone) for cone in CONES}
        data = {cone: np.concatenate([np.zeros(0, int), *(k.data for k in blocks if k.cone == cone)]) for cone in CONES}
        cones = Cones(count["zero"], count["nonneg"], data["soc"], data["psd"], count["exp"] // 3, data["power"])
        offsets = starts(np.array([len(block.rows) for block in blocks], dtype=int))
        return Layout(columns, Conic.linear(np.zeros(len(columns)), 0.0, -A, b, cones), dict(zip(blocks, offsets)))

    def ones(self, count: int) -> Nodes:
        return Nodes(self.graph, np.full(count, ONE))


@dataclass(frozen=True, eq=False)
class Layout:
    """A finished sketch: its feasible set, the node of each column, and where each block's rows start."""

    columns: Nodes
    feasible: Conic
    offsets: dict[Block, int]

    def rows(self, block: Block) -> Array:
        return self.offsets[block] + np.arange(len(block.rows))

    def vector(self, node: Nodes) -> Array:
        """One affine node's coefficients, with its constant last."""
        A, b = node.affine(self.columns)
        return np.append(A.toarray()[0], b)

    def selector(self, nodes: Array) -> Sparse:
        """The matrix that picks these nodes from the columns."""
        return sp.csr_array(Terms.table(nodes[:, None]).matrix(self.columns.ids))


def _in_cvxpy(call: Call, arguments: cp.Expression, outputs: cp.Expression | None, side: int) -> list[cp.Constraint]:
    template, standins = call.template, call.arguments(arguments)
    if outputs is None and isinstance(template, cp.Expression):
        return template.copy(standins)._domain()
    if outputs is None:
        return [type(template)(*standins, *(template.get_data() or [None])[:-1])]  # the last item is its id
    ties = []
    if is_perspective(template):  # its arguments must be its own Variables
        atom, ties = template, [own == standin for own, standin in zip(template.args, standins)]
    else:
        atom = template.copy([_signed_like(old, new) for old, new in zip(template.args, standins)])
    difference = cp.vec(atom, order="C") - outputs
    return [*ties, difference == 0 if side == 0 else side * difference <= 0]


def _signed_like(old: cp.Expression, new: cp.Expression) -> cp.Expression:
    if new.is_constant():
        return new
    return nonneg_wrap(new) if old.is_nonneg() else nonpos_wrap(new) if old.is_nonpos() else new
