"""The nuclear norm as a node."""

import cvxpy as cp

from ...graph.calls import Call
from ...graph.nodes import Nodes


def nuclear_norm(matrix: Nodes) -> Nodes:
    call = Call(cp.normNuc(cp.Variable(matrix.ids.shape)), (None,))
    return matrix.graph.call(call, matrix.ids.ravel()).reshape(1)
