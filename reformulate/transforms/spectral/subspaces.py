"""A model whose variable is a subspace: typed as an orthonormal basis, or as the projection onto it."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Array
from ...forms.frames import Frame, within_subspace
from ...forms.identities import without_constant
from ...forms.matrices import Matrices
from ...graph.model import Model
from ...graph.nodes import Nodes
from ...writing.derived import Computed
from ...writing.draft import Draft, Solved
from ...writing.trees import Tree
from .fantope import linearised
from .hulls import nearest_projection, point_of_frames, top_eigenvectors
from .orthonormal import frames_of, is_symmetric
from .polishing import projection_onto
from .projections import RankLimits, SquareMatrix, projection_rows
from .proof import TraceProblem
from .traces import TraceObjective


@dataclass(frozen=True, eq=False)
class Basis:
    model: Model
    frame: Frame

    @classmethod
    def of(cls, model: Model) -> "Basis | None":
        matrices = Matrices.of(model) if len(model.arrays) == 1 else None
        if matrices is None or is_symmetric(matrices.places[0]):
            return None
        frames = frames_of(matrices)
        return None if frames is None else cls(model, within_subspace(frames[0], model))

    @property
    def rows(self) -> Array:
        return self.frame.rows

    def trace_of(self, node: Nodes) -> TraceProblem | None:
        varying, constant = without_constant(node)
        problem = TraceObjective(varying, self.model, [self.frame]).on_projections()
        return None if problem is None else replace(problem, offset=problem.offset + constant)

    def point(self, basis: Array) -> Array:
        return Matrices(self.model, [self.frame.place]).point(self.frame.whitener @ basis)

    def written_point(self, draft: Draft, Z: Tree) -> Solved:
        width = self.frame.width
        return point_of_frames(draft, [self.frame], [Computed(top_eigenvectors, (Z.shape[0], width), Z, width)])


@dataclass(frozen=True, eq=False)
class Projector:
    matrix: SquareMatrix
    ranks: RankLimits
    rows: Array

    @classmethod
    def of(cls, model: Model) -> "Projector | None":
        matrix = SquareMatrix.of(model)
        if matrix is None:
            return None
        is_met, is_projection = projection_rows(matrix)
        if not is_projection:
            return None
        ranks = RankLimits.among(~is_met, matrix)
        return cls(matrix, ranks, is_met | ranks.rows) if ranks.fewest <= ranks.most else None

    def trace_of(self, node: Nodes) -> TraceProblem | None:
        varying, constant = without_constant(node)
        program = linearised(varying, self.matrix, self.ranks)
        return None if program is None else replace(program.problem, offset=program.problem.offset + constant)

    def point(self, basis: Array) -> Array:
        return self.matrix.point(projection_onto(basis))

    def written_point(self, draft: Draft, Z: Tree) -> Solved:
        return [(Computed(nearest_projection, Z.shape, Z), draft.model.variables.at(self.matrix.ids))]


Subspace = Basis | Projector


def subspace_of(model: Model) -> Subspace | None:
    return Projector.of(model) or Basis.of(model)


def has_no_other_constraint(model: Model, subspace: Subspace) -> bool:
    return bool(np.all(subspace.rows)) and not model.memberships and not len(model.limits)
