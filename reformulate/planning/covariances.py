"""What to tell a user whose quadratic forms are indefinite."""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.quad_form import QuadForm

from ..arrays import Array, dense
from ..certificates.statement import Statement
from ..forms.indefinite import LARGEST_ORDER, SLIGHT, indefinite_with_positive_diagonal, negative_share
from ..graph.model import Model
from ..graph.nodes import Kind
from ..graph.typed import as_typed

MOST_MATRICES = 20  # that are looked at
REPAIR = "values, V = np.linalg.eigh(S); S = V * np.maximum(values, 0) @ V.T"


@dataclass(frozen=True)
class IndefiniteForm:
    typed: str
    least: float
    largest: float
    is_slight: bool

    def __str__(self) -> str:
        extremes = f"its least eigenvalue is {self.least:.3g}, and its largest {self.largest:.3g}"
        return f"The matrix in {self.typed} is indefinite: {extremes}."


def indefinite_forms(statement: Statement) -> list[IndefiniteForm]:
    """One for each matrix, however often it is used."""
    data = statement.evaluation({})
    found = []
    seen: list[Array] = []
    for form, tree in _forms(statement):
        matrix = dense(data.value(tree))
        if any(np.array_equal(matrix, other) for other in seen):
            continue
        seen.append(matrix)
        symmetric = (matrix + matrix.conj().T) / 2
        if share := negative_share(symmetric):
            values = np.linalg.eigvalsh(symmetric)
            found.append(IndefiniteForm(as_typed(form), values[0], values[-1], share <= SLIGHT))
        if len(seen) == MOST_MATRICES:
            break
    return found


def repair_advice(model: Model) -> str:
    """For the first form that is only slightly indefinite, if there is one and the problem needs it convex."""
    slight = [form for form in indefinite_forms(model.statement) if form.is_slight]
    if not slight or not len(indefinite_with_positive_diagonal(model.normal.parts(Kind.SUM))):
        return ""
    cause = "Rounding or missing data can do that to a covariance"
    return f"{slight[0]}\n{cause}. To repair such a matrix S:\n    {REPAIR}"


def _forms(statement: Statement) -> Iterator[tuple[cp.Expression, cp.Expression]]:
    """Each typed form, with its square matrix of data."""
    for atom in statement.nonlinear_atoms:
        matrix = _matrix_of(atom)
        is_square = matrix is not None and matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] <= LARGEST_ORDER
        if matrix is not None and is_square and matrix.is_constant():
            yield atom, matrix


def _matrix_of(atom: cp.Expression) -> cp.Expression | None:
    """S in quad_form(x, S), x.T @ S @ x or x.T @ (S @ x)."""
    if isinstance(atom, QuadForm):
        return atom.args[1]
    if type(atom) is not MulExpression:
        return None
    left, right = atom.args
    if type(left) is MulExpression and _is_same_vector(left.args[0], right):
        return left.args[1]
    if type(right) is MulExpression and _is_same_vector(left, right.args[1]):
        return right.args[0]
    return None


def _is_same_vector(row: cp.Expression, column: cp.Expression) -> bool:
    """Judged by their text, since w - b is a new tree each time that it is typed."""
    return as_typed(row) in (as_typed(column), as_typed(column.T))
