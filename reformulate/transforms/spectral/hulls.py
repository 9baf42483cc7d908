"""Spectral problems as CVXPY trees: a linear cost over a convex hull, and the way back from it to an extreme point."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from ...arrays import Array
from ...certificates.proof import Increasing
from ...forms.frames import Frame
from ...graph.nodes import Nodes
from ...writing.derived import Computed, standalone
from ...writing.draft import Draft, Solved
from ...writing.replacing import in_place_of, inner, named
from ...writing.trees import Tree, constant, signed, times
from .projection_program import fantope_of
from .proof import TraceProblem
from .sparse_pca_program import SparseComponent, sparse_fantope

BoundBack = tuple[Increasing, ...]


class Fantope:
    """A trace problem over the hull of its projections, with two ways to round the solution."""

    def __init__(self, problem: TraceProblem) -> None:
        self._problem = problem
        self._Z, self._constraints = fantope_of(problem)
        self.projection = Computed(nearest_projection, self._Z.shape, self._Z)
        self.basis = Computed(top_eigenvectors, (len(problem.C), problem.most), self._Z, problem.most)

    def in_place_of(self, draft: Draft, point: Solved, bound_back: BoundBack) -> Draft:
        objective = inner(named(draft.users_sign * self._problem.C, "C"), self._Z)
        shift = Increasing("shift", self._problem.offset)
        return in_place_of(draft, objective, self._constraints, point, (shift, *bound_back))


@standalone
def nearest_projection(Z: Array) -> Array:
    # Tied eigenvalues leave Z between projections, and then any of its top eigenvectors will do.
    V = np.linalg.eigh(Z)[1][:, len(Z) - round(np.trace(Z)) :]
    return V @ V.T


@standalone
def top_eigenvectors(Z: Array, k: Array) -> Array:
    return np.linalg.eigh(Z)[1][:, ::-1][:, : int(k)]


def over_projections(draft: Draft, problem: TraceProblem, entries: Nodes, bound_back: BoundBack) -> Draft:
    hull = Fantope(problem)
    return hull.in_place_of(draft, [(hull.projection, entries)], bound_back)


def over_bases(problem: TraceProblem, frames: Sequence[Frame], draft: Draft, bound_back: BoundBack) -> Draft:
    """trace(U'CU) is linear in the projection U U'."""
    hull = Fantope(problem)
    return hull.in_place_of(draft, point_of_frames(draft, frames, [hull.basis]), bound_back)


def over_spectral_ball(C: Array, offset: float, frames: Sequence[Frame], draft: Draft, bound_back: BoundBack) -> Draft:
    """trace(C'M), where M is U itself or else U V'. The hull of those is known by its singular values."""
    k = frames[0].width
    M = cp.Variable(C.shape, name="M")
    constraints = [cp.sigma_max(M) <= 1]
    if k < min(C.shape):
        constraints.append(cp.normNuc(M) <= k)
    if len(frames) == 1:
        whitened = [Computed(nearest_orthonormal, C.shape, M)]
    else:
        stacked = Computed(singular_vectors, (sum(C.shape), k), M, k)
        whitened = [stacked[: len(C)], stacked[len(C) :]]
    objective = cp.sum(cp.multiply(named(draft.users_sign * C, "C"), M))
    point = point_of_frames(draft, frames, whitened)
    return in_place_of(draft, objective, constraints, point, (Increasing("shift", offset), *bound_back))


@standalone
def nearest_orthonormal(M: Array) -> Array:
    U, _, Vt = np.linalg.svd(M, full_matrices=False)
    return U @ Vt


@standalone
def singular_vectors(M: Array, k: Array) -> Array:
    # The top k on the left, above those on the right.
    U, _, Vt = np.linalg.svd(M, full_matrices=False)
    return np.vstack([U, Vt.T])[:, : int(k)]


def point_of_frames(draft: Draft, frames: Sequence[Frame], whitened: Sequence[Tree]) -> Solved:
    return [(_unwhitened(frame.whitener, U), draft.model.variables[frame.place]) for frame, U in zip(frames, whitened)]


def _unwhitened(whitener: Array, U: Tree) -> Tree:
    scale = whitener[0, 0]
    is_multiple_of_identity = np.array_equal(whitener, scale * np.eye(len(whitener)))
    return times(constant(scale), U) if is_multiple_of_identity else named(whitener, "whitener") @ U


def over_sparse_fantope(draft: Draft, program: SparseComponent, whitener: Array, offset: float) -> Draft:
    """In a ball, the vector may be zero instead."""
    Z, constraints = sparse_fantope(len(program.C), program.k)
    C = named(draft.users_sign * program.C, "C")
    v: Tree = Computed(sparse_unit_vector, (len(program.C),), Z, program.k)
    back: BoundBack = (Increasing("shift", offset),)
    if program.is_ball:
        v = Computed(unless_it_costs, v.shape, v, signed(draft.users_sign, C))
        back = (Increasing("cap", 0.0), *back)
    return in_place_of(draft, inner(C, Z), constraints, _unwhitened(whitener, v), back)


@standalone
def unless_it_costs(v: Array, C: Array) -> Array:
    return v * (v @ C @ v < 0)


@standalone
def sparse_unit_vector(Z: Array, k: Array) -> Array:
    v = np.linalg.eigh(Z)[1][:, -1]
    v[np.argsort(-np.abs(v))[int(k) :]] = 0
    return v / np.linalg.norm(v)
