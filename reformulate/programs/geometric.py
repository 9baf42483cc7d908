"""Geometric programs: solved in logarithms, without the terms that can be made to vanish."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from ..arrays import Array, largest
from ..certificates.cones import Conic
from ..certificates.geometric import Geometric, VanishingTerms
from .base import Context, Finding
from .conic import ConicProgram, evidence, feasible_point, findings
from .solvers import Solution

# A term with a smaller share of its posynomial may be a solver's stand-in for zero, so it is looked into.
FAINT = 1e-5


@dataclass(eq=False)
class GeometricProgram(ConicProgram):
    arrays: Geometric

    @property
    def conic(self) -> Conic:
        return self.arrays.conic

    def interpret(self, solution: Solution, context: Context) -> Iterator[Finding]:
        program = self.arrays
        terms = program.exponents @ solution.x[: len(program.cost)] + program.logs
        has_company = np.bincount(program.owner)[program.owner] > 1
        is_clear = solution.hint == "solved" and np.all(terms[has_company] > np.log(FAINT))
        if is_clear or solution.hint == "infeasible" or not self._direction.any():
            yield evidence(self.conic, solution, context)
        else:
            yield from self._without_vanishing_terms(context)

    @cached_property
    def _direction(self) -> Array:
        """A direction that raises no term and lowers as many as possible, the cost among them."""
        program = self.arrays
        rates = sp.vstack([program.exponents, program.cost[None]])
        m, n = rates.shape
        found = linprog(
            np.append(np.zeros(n), -np.ones(m)),
            A_ub=sp.hstack([rates, sp.eye_array(m)]),
            b_ub=np.zeros(m),
            A_eq=sp.hstack([program.equalities, sp.csr_array((len(program.targets), m))]),
            b_eq=np.zeros(len(program.targets)),
            bounds=[(None, None)] * n + [(0, 1)] * m,
        )
        if not found.success or found.fun > -0.5:
            return np.zeros(n)
        direction = np.where(np.abs(found.x[:n]) > 1e-10 * largest(found.x[:n]), found.x[:n], 0)
        return direction if program.vanishing(direction) is not None else np.zeros(n)

    def _without_vanishing_terms(self, context: Context) -> Iterator[Finding]:
        program, direction = self.arrays, self._direction
        gone = program.vanishing(direction)
        assert gone is not None
        rest, is_endless = program.without(gone), program.falls(direction)
        for found in [feasible_point(rest.conic, context)] if is_endless else findings(rest.conic, context):
            if found.point is None:
                yield found
                continue
            u = found.point[: len(direction)]
            proof = VanishingTerms(program, direction, found.point, getattr(found.proof, "z", np.zeros(0)))
            room = 1 - np.bincount(rest.owner, np.exp(rest.exponents @ u + rest.logs), program.owner.max(initial=0) + 1)
            if not is_endless and np.all(room[program.owner[gone]] > FAINT):
                yield replace(found, point=self._fade(u, gone, room[program.owner[gone]] / gone.sum()), proof=proof)
            elif is_endless:
                start = self._fade(u, gone, 1e-10)
                stride = direction / abs(program.cost @ direction)
                yield Finding(proof=proof, path=tuple(start + steps * stride for steps in (0, 4, 8)))
            else:
                yield Finding(proof=proof, path=self._approach(u, gone, context))

    def _fade(self, u: Array, gone: Array, share: Array | float) -> Array:
        """The first point along the direction at which each vanishing term is at most its share."""
        exponents, logs = self.arrays.exponents[gone], self.arrays.logs[gone]
        steps = (np.log(share) - exponents @ u - logs) / (exponents @ self._direction)
        return u + (steps.max() if len(steps) else 0.0) * self._direction

    def _approach(self, u: Array, gone: Array, context: Context) -> tuple[Array, ...]:
        """A feasible point, and then the optimum with the vanishing terms below any tolerance."""
        start = feasible_point(self.conic, context).point
        return () if start is None else (start, self._fade(u, gone, 1e-11))
