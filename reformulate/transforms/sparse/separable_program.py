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
            chosen &= selection.ranks(savings) < np.append(selection.limits, np.inf)[selection.budgets]
        yield Finding(np.where(selection.is_free(chosen), x, selection.reference), BestGroups(selection, 1.0 * chosen))
