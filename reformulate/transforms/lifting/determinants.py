"""det(I + Gᴴ G) is det(I + G Gᴴ), by Sylvester's identity. With G = H F, only the second is a function of F Fᴴ."""

import cvxpy as cp
import numpy as np

from ...arrays import Array, dense
from ...certificates.definite import spectral_error
from ...forms.affine import as_quadric
from ...graph.calls import Call
from ...graph.dependence import incidence
from ...graph.expanding import expand
from ...graph.model import Model
from ...graph.nodes import ZERO, Kind, Nodes
from ...graph.normal import Substitution
from ...graph.quadratic import is_quadratic

# Along its first axis, a matrix of nodes has its real parts, and then any imaginary ones.


def with_determinants_turned(model: Model) -> Model:
    """Each new logarithm is no smaller than the old, so this relaxes wherever the result is convex."""
    outputs = model.parts(Kind.OUTPUT)
    for place in range(len(outputs)) if _has_log_det(model) else ():
        output = outputs[[place]]
        call = output.inner()
        template = model.graph.calls[call.ids[0]].template
        if isinstance(template, cp.log_det):
            turned = _turned(call.inner().reshape(-1, *template.args[0].shape), model.variables)
            model = model if turned is None else model.mapped(Substitution(output, turned))
    return model


def _has_log_det(model: Model) -> bool:
    return any(isinstance(call.template, cp.log_det) for call in model.graph.calls.values())


def _turned(M: Nodes, variables: Nodes) -> Nodes | None:
    """log det(M), where M is c I + Fᴴ K F for semidefinite data K."""
    parts, k, _ = M.ids.shape
    diagonal = M[0, np.arange(k), np.arange(k)]
    uses = incidence(diagonal, variables)
    counts = np.diff(uses.indptr)
    are_apart = len(np.unique(uses.indices)) == uses.nnz
    if not (are_apart and counts[0] and not np.ptp(counts) and counts[0] % parts == 0 and is_quadratic(diagonal)):
        return None
    columns = uses.sorted_indices().indices.reshape(k, parts, -1)
    F = variables[columns.transpose(1, 2, 0)]
    n = columns.shape[2]
    form = dense(as_quadric(diagonal[:1], variables).form_of(columns[0].ravel()).A)
    K = form[:n, :n] + 1j * form[n:, :n] if parts == 2 else form
    c = float(expand(diagonal[:1]).offset()[0])
    identity = np.eye(parts, 1)[:, :, None]
    miss = M - _inner(F, _times(K, F)) - identity * c * np.eye(k)
    root = _root_above(K) if c > 0 and np.all(expand(miss.reshape(-1)).ids == ZERO) else None
    if root is None:
        return None
    G = _times(root / np.sqrt(c), F)
    rows = G.at(G.ids.swapaxes(1, 2))
    turned = _inner(rows, rows) + identity * np.eye(n)  # the conjugate of I + G Gᴴ
    call = Call(cp.log_det(cp.Variable((n, n), hermitian=parts == 2)), (None,))
    return M.graph.call(call, turned.ids.ravel()).reshape(1) + k * np.log(c)


def _root_above(K: Array) -> Array | None:
    """L with Lᴴ L above K by more than its rounding, which could hide a weak direction. None if K is indefinite."""
    diagonal = K.diagonal().real
    if not np.all(diagonal > 0):
        return None
    unit = np.sqrt(diagonal)
    scaled = K / np.outer(unit, unit)
    values, vectors = np.linalg.eigh(scaled)
    error = len(K) * spectral_error(np.abs(scaled))
    return np.sqrt(values + 2 * error)[:, None] * vectors.conj().T * unit if values[0] > -error else None


def _times(data: Array, F: Nodes) -> Nodes:
    real = np.block([[data.real, -data.imag], [data.imag, data.real]]) if len(F) == 2 else data
    return F.reshape(-1).combined(np.kron(real, np.eye(F.ids.shape[2]))).reshape(*F.ids.shape)


def _inner(A: Nodes, B: Nodes) -> Nodes:
    """Aᴴ B."""
    left, right = (each.at(each.ids.swapaxes(1, 2)) for each in (A, B))
    sums = (left[:, None, :, None] * right[None, :, None]).reduce()
    parts = [sums[0, 0] + sums[1, 1], sums[0, 1] - sums[1, 0]] if len(A) == 2 else [sums[0, 0]]
    return A.at(np.array([each.ids for each in parts]))
