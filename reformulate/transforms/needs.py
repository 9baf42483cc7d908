"""Quick tests that a transform can declare. None of them takes the normal form, and each gives a refusal or None."""

from ..graph.model import Model
from ..graph.nodes import Kind
from .contract import Need, Refusal


def continuous(model: Model) -> Refusal | None:
    return Refusal(f"{model.name_variable(model.integer)} is an integer") if model.integer.any() else None


def elementwise(model: Model) -> Refusal | None:
    return Refusal(f"it cannot take a {model.memberships[0].name} constraint") if model.memberships else None


def integers(model: Model) -> Refusal | None:
    return None if model.integer.any() else Refusal("no variable is an integer")


def discrete(model: Model) -> Refusal | None:
    return None if model.is_discrete else Refusal("no variable is an integer or comes from a finite set")


def complex_variables(model: Model) -> Refusal | None:
    is_complex = any(pairs.size for pairs in model.graph.complex_parts)
    return None if is_complex else Refusal("no variable is complex")


def equality(model: Model) -> Refusal | None:
    return None if model.equal.any() else Refusal("there is no equality")


def nonlinear_equality(model: Model) -> Refusal | None:
    return Refusal("there is no nonlinear equality") if model.rows[model.equal].is_affine().all() else None


def one_array(model: Model) -> Refusal | None:
    return None if len(model.arrays) == 1 else Refusal("there is more than one variable")


def matrix_variable(model: Model) -> Refusal | None:
    has_matrix = any(array.ids.ndim == 2 and min(array.ids.shape) > 1 for array in model.arrays)
    return None if has_matrix else Refusal("no variable is a matrix")


def term(*kinds: Kind) -> Need:
    """A term of one of these kinds."""
    refusal = Refusal(f"there is no {' or '.join(kind.name.lower() for kind in kinds)} term")
    return lambda model: None if model.graph.has(*kinds) else refusal


def atom(wanted: type) -> Need:
    """A use of this atom or cone."""

    def need(model: Model) -> Refusal | None:
        calls = [*model.graph.calls.values(), *(cone.call for cone in model.memberships)]
        is_used = any(isinstance(call.template, wanted) for call in calls)
        return None if is_used else Refusal(f"there is no {wanted.__name__}")

    return need
