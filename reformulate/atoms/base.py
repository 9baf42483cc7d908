"""What the library's atoms have in common."""

from cvxpy.atoms.atom import Atom

from ..arrays import Array


class NonconvexAtom(Atom):
    """A nonnegative scalar with no curvature and no monotonicity, so that CVXPY never solves with it."""

    _allow_complex = True

    def shape_from_args(self) -> tuple[int, ...]:
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def is_complex(self) -> bool:
        return False

    def is_imag(self) -> bool:
        return False

    def is_atom_convex(self) -> bool:
        return False

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return False

    def is_decr(self, idx: int) -> bool:
        return False

    def _grad(self, values: list[Array]) -> list[Array | None]:
        return [None] * len(values)
