"""Cuts and flows as CVXPY trees, without their integers."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...arrays import Array, Sparse
from ...certificates.proof import Increasing
from ...errors import NoReformulation
from ...graph.model import IMPLIED, Model
from ...graph.nodes import Nodes
from ...graph.normal import is_whole
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft, require_numbers
from ...writing.following import following
from ...writing.replacing import in_place_of, inner, named
from ...writing.respeller import respelled
from ...writing.trees import Tree, constant, shaped, signed, times, total
from ...writing.writer import Writer
from .proof import Network
from .sums import Sums

LARGEST_SDP = 1000
# A flow with more constraints was typed node by node, and is plainer as one matrix.
MOST_TYPED_CONSTRAINTS = 4


def cut_program(draft: Draft, network: Network, is_indicator: Array, definitions: Nodes) -> Draft:
    """The network's nodes are the model's variables, but for the indicators, which follow from them."""
    sign = draft.users_sign
    x = cp.Variable(len(network.unary), name="side")
    constraints = [x >= constant(network.lower), x <= constant(network.upper)]
    earlier, later = network.precedences()
    if len(earlier):
        constraints.append(x[earlier] <= x[later])
    terms = [signed(sign, term) for term in _edge_costs(network, x)]
    objective = total([named(sign * network.slopes, "cost") @ x, *terms])

    variables = draft.model.variables
    point: list[tuple[Tree, Nodes]] = [(Computed(thresholded, x.shape, x), variables[~is_indicator])]
    if is_indicator.any():
        draft.scope.bind(*point[0])
        indicators = shaped(Writer(draft.scope).expression(definitions), (len(definitions),))
        point.append((indicators, variables[is_indicator]))
    offset = float(network.offset + np.sum(np.broadcast_to(network.idle, x.shape)))
    return in_place_of(draft, objective, constraints, point, (Increasing("shift", offset),))


def _edge_costs(network: Network, x: cp.Variable) -> list[Tree]:
    """An edge of infinite capacity costs nothing here, since it is a precedence."""
    forward, backward = (np.where(np.isinf(each), 0, each) for each in (network.forward, network.backward))
    if np.array_equal(forward, backward):
        atom = cp.abs
        tail = network.tail
        head = network.head
        capacity = forward
    else:
        atom = cp.pos
        tail = np.append(network.tail, network.head)
        head = np.append(network.head, network.tail)
        capacity = np.append(forward, backward)
    used = capacity > 0
    return [named(capacity[used], "capacity") @ atom(x[head[used]] - x[tail[used]])] if used.any() else []


@standalone
def thresholded(side: Array) -> Array:
    # Each level set is a minimum cut. The level in the widest gap parts no nodes that are tied.
    levels = np.sort(np.append(side, [0, 1]))
    return (side > levels[np.argmax(np.diff(levels))]).astype(float)


def flow_program(draft: Draft, sums: Sums) -> Draft:
    """The typed problem with its limits rounded inwards. A vertex is whole, so it takes the simplex method."""
    model = draft.model
    if not model.integer.any():
        return respelled(draft)
    require_numbers([*draft.constraints, *(bound for variable in draft.variables for bound in variable.parameters())])
    if len(draft.constraints) > MOST_TYPED_CONSTRAINTS:
        draft = replace(draft, constraints=())
        model = model.edited(origin=np.full_like(model.origin, IMPLIED))
    relaxed = _rounded_inwards(model, sums).edited(integer=np.zeros_like(model.integer))
    return replace(respelled(following(draft, relaxed)), solver=cp.HIGHS)


def _rounded_inwards(model: Model, sums: Sums) -> Model:
    is_fractional = ~is_whole(sums.limit)
    rounded = np.where(sums.scale > 0, np.floor(sums.limit), np.ceil(sums.limit))
    tightened = model.rows[is_fractional] + (sums.scale * (sums.limit - rounded))[is_fractional]
    return model.adding(tightened).edited(lower=np.ceil(model.lower), upper=np.floor(model.upper))


def sign_relaxation(draft: Draft, C: Sparse, low: Array, high: Array, offset: float) -> Draft:
    """The matrix stands for s s'. A variable is high where its sign is the same as the last."""
    if C.shape[0] > LARGEST_SDP:
        raise NoReformulation(f"The semidefinite relaxation is not built past {LARGEST_SDP:,} variables.")
    sign = draft.users_sign
    products = cp.Variable(C.shape, PSD=True, name="products")
    matrix = named(sign * C.toarray(), "C")
    is_high = Computed(best_hyperplane_cut, low.shape, products, signed(sign, matrix))
    point = total([times(constant(high - low), is_high), constant(low)])
    return in_place_of(draft, inner(matrix, products), [cp.diag(products) == 1], point, (Increasing("shift", offset),))


@standalone
def best_hyperplane_cut(products: Array, C: Array) -> Array:
    values, vectors = np.linalg.eigh(products)
    normals = np.random.default_rng(0).normal(size=(100, len(values)))
    draws = np.sign(normals * np.sqrt(np.abs(values)) @ vectors.T)
    signs = min(draws, key=lambda signs: signs @ C @ signs)
    return (signs[:-1] == signs[-1]).astype(float)
