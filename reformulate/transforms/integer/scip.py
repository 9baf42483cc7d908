"""One run of SCIP, which can be stopped and taken up again."""

import ctypes
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import NoReformulation

# In trouble SCIP asks SoPlex for a thousandth of its tolerance. Below 1e-10 that prints a refusal on the terminal.
TOLERANCE = 2.0**-23
INFINITY = 1e20
NO_BOUND = -1e14  # near where its numbers count as huge, and far outside what it is handed
SETTINGS = {
    "numerics/feastol": TOLERANCE,
    "numerics/dualfeastol": TOLERANCE,
    "propagating/obbt/dualfeastol": TOLERANCE,
    "constraints/nonlinear/tightenlpfeastol": False,
}
FIRST_SPELL = 0.3  # seconds; each is twice as long as the one before
LONGEST_TRIAL = 1.0  # In a longer spell, the gap must be seen to close.
_PRINTER = Lock()


class Scip:
    """A model with the variables `x`, to which the caller adds constraints and an objective."""

    def __init__(self, low: Array, high: Array, integer: Array, options: Mapping[str, Any]) -> None:
        import pyscipopt  # slow to import

        self._extension = pyscipopt.scip.__file__
        self.model = pyscipopt.Model()
        self.model.hideOutput()
        self.model.setParams(SETTINGS)
        options = {**options, **options.get("scip_params", {})}  # CVXPY takes them either way
        self._options = {name: value for name, value in options.items() if name != "scip_params"}
        types = ["I" if is_whole else "C" for is_whole in integer]
        limits = zip(np.maximum(low, -INFINITY), np.minimum(high, INFINITY))
        self.x = [self.model.addVar(vtype=vtype, lb=lb, ub=ub) for vtype, (lb, ub) in zip(types, limits)]
        self.farthest = np.zeros(len(self.x))

    def add_row(self, total: Any, floor: float, ceiling: float) -> None:
        from pyscipopt import ExprCons

        self.model.addCons(ExprCons(total, max(floor, -INFINITY), min(ceiling, INFINITY)))

    def exclude(self, pairs: Array) -> None:
        """Of each pair of columns, one is zero."""
        for first, second in pairs:
            self.model.addConsSOS1([self.x[first], self.x[second]])

    def watch(self, columns: Array) -> None:
        """For these, keep in `farthest` how far from zero any node of the search has confined them."""
        from pyscipopt import SCIP_EVENTTYPE

        watched = [self.x[column] for column in columns]
        farthest = self.farthest

        def note(*_: Any) -> None:
            distances = [max(variable.getLbLocal(), -variable.getUbLocal()) for variable in watched]
            farthest[columns] = np.maximum(farthest[columns], distances)

        if watched:
            self.model.attachEventHandlerCallback(note, [SCIP_EVENTTYPE.NODESOLVED])

    def run(self, gap: float, seconds: float) -> None:
        """Search for so many seconds more."""
        limit = self.model.getSolvingTime() + min(max(seconds, 1e-2), 1e9)
        self.model.setParams({"limits/gap": gap, "limits/time": limit})
        for name, value in self._options.items():
            if name not in self.model.getParams():
                raise TypeError(f"SCIP has no option {name!r}.")
            self.model.setParam(name, value)
        try:
            with _without_error_printing(self._extension):
                self.model.optimize()
        except Exception as error:  # PySCIPOpt raises nothing more specific
            raise NoReformulation(f"SCIP failed: {error}") from error
        if self.model.getStatus() == "userinterrupt":
            raise KeyboardInterrupt

    def run_while_promising(self, gap: float, seconds: float) -> None:
        """The same, but only for as long as the gap closes fast enough."""
        spell = FIRST_SPELL
        bound = -np.inf
        while seconds > 0:
            earlier = bound
            self.run(gap, min(spell, seconds))
            bound = self.bound
            seconds -= spell
            cost = self.model.getPrimalbound() if self.model.getNSols() else np.inf
            if not self.can_go_on or (spell > LONGEST_TRIAL and not would_close(cost, earlier, bound, seconds / spell)):
                return
            spell *= 2

    @property
    def can_go_on(self) -> bool:
        """Whether only the time that `run` was given has stopped it."""
        return self.model.getStatus() == "timelimit" and "limits/time" not in self._options

    @property
    def point(self) -> Array | None:
        if not self.model.getNSols():
            return None
        best = self.model.getBestSol()
        return np.array([best[variable] for variable in self.x])

    @property
    def bound(self) -> float:
        status = self.model.getStatus()
        if status == "infeasible":
            return np.inf
        has_bound = status in ("optimal", "gaplimit", "timelimit", "stallnodelimit")
        return self.model.getDualbound() if has_bound and self.model.getDualbound() > NO_BOUND else -np.inf


def would_close(cost: float, earlier: float, bound: float, spells_left: float) -> bool:
    """Whether the bound would reach the cost in time, at the pace of the last spell. Without a point, it may."""
    if cost == np.inf:
        return True
    return bound > -np.inf and (bound - earlier) * spells_left >= cost - bound


@contextmanager
def _without_error_printing(extension: str) -> Iterator[None]:
    """`hideOutput` does not reach the printer of SCIP's errors, which the whole process shares. They are raised too."""
    library = ctypes.PyDLL(extension)
    if not hasattr(library, "SCIPmessageSetErrorPrinting"):  # on Windows, an extension hides the libraries it links
        yield
        return
    with _PRINTER:
        library.SCIPmessageSetErrorPrinting(None, None)
        try:
            yield
        finally:
            library.SCIPmessageSetErrorPrintingDefault()
