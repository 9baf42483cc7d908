"""Thresholding: each group is let go or held on its own merits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...programs.contract import Context, Finding, Program
from .proof import BestGroups, Selection


@dataclass(eq=False)
class Thresholding(Program):
    selection: Selection

    def direct(self, context: Context) -> Iterator[Finding]:
        selection = self.selection
        x, least = selection.losses.minimum()
        savings = selection.savings(least)
        chosen = savings > 0
        if len(selection.limits):
            room = np.append(selection.limits, np.inf)[selection.budgets]  # a budget of -1 is no limit
            chosen &= selection.ranks(savings) < room
        point = np.where(selection.is_free(chosen), x, selection.reference)
        yield Finding(point, BestGroups(selection, chosen.astype(float)))
