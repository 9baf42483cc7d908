"""An engine's bound, which has no witness; and the least of several that have one."""

from dataclasses import dataclass
from math import inf

from ...certificates.proof import Bound, Proof


@dataclass(frozen=True)
class EngineBound(Proof):
    """What a branch-and-bound engine reports, less its tolerances. Its search tree is not kept to be checked."""

    engine: str
    value: float

    is_checked = False

    @property
    def recomputes(self) -> str:
        return f"nothing about the bound, which is {self.engine}'s own"

    @property
    def trusts(self) -> tuple[str, ...]:
        return (f"the bound of {self.engine}'s search",)

    def bound(self) -> Bound:
        return Bound(self.value)


@dataclass(frozen=True, eq=False)
class EveryCase(Proof):
    """A proof for each value of the integers, or None where there is none."""

    proofs: tuple[Proof | None, ...]

    trusts = ("that the cases cover every value of the integers",)

    @property
    def recomputes(self) -> str:
        return f"the least of the bounds of {len(self.proofs)} convex cases"

    def bound(self) -> Bound:
        values = (-inf if proof is None else proof.bound().value for proof in self.proofs)
        return Bound(min(values, default=inf), asymptotic=True)
