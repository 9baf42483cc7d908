"""An engine's bound, which has no witness."""

from dataclasses import dataclass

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
