"""Bounds for problems that are hard in general."""

from dataclasses import dataclass, replace

from .proof import Bound, Condition, Proof


@dataclass(frozen=True, eq=False)
class WithinRanges(Proof):
    """A proof that uses ranges which hold at every point cheaper than `ceiling`."""

    inner: Proof
    ranges: tuple[Condition, ...]
    ceiling: float

    @property
    def is_checked(self) -> bool:  # type: ignore[override]
        return self.inner.is_checked

    @property
    def recomputes(self) -> str:  # type: ignore[override]
        return self.inner.recomputes + f", given {len(self.ranges)} ranges with duals of their own" * bool(self.ranges)

    @property
    def trusts(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.inner.trusts, "ranges from interval arithmetic")

    def bound(self) -> Bound:
        bound = self.inner.bound() if all(condition.holds() for condition in self.ranges) else Bound()
        return replace(bound, value=min(bound.value, self.ceiling))
