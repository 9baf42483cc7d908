"""One file for each transform: a function from a `Model` to a `Step` or a `Refusal`."""

from .base import Transform
from .charnes_cooper import charnes_cooper
from .convex import convex, respell
from .fantope import fantope
from .log_change import log_change
from .min_cut import min_cut
from .relax_equality import relax_equality
from .s_lemma import s_lemma

# The planner tries them in this order.
registry: dict[str, Transform] = {
    "convex": convex,
    "min_cut": min_cut,
    "fantope": fantope,
    "log_change": log_change,
    "respell": respell,
    "charnes_cooper": charnes_cooper,
    "s_lemma": s_lemma,
    "relax_equality": relax_equality,
}
