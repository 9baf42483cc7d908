"""Runs a solver on conic arrays, in given units."""

import os
from dataclasses import replace
from typing import Any

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array, rescaled
from ..certificates.cones import Cones, unfolding
from ..certificates.conic import Conic
from ..certificates.units import Units
from .contract import Context
from .solution import Iterate

# The last digits cost half the time and are seldom needed, so the first attempt goes without.
QUICK = {"tol_gap_rel": 1e-9, "tol_feas": 1e-10, "iterative_refinement_enable": False}
# Among many exponential cones, long steps often stall. So later attempts take short ones.
CAREFUL = {"max_step_fraction": 0.8}

# A forked process inherits Clarabel's pool of threads, but not the threads, and would wait for them for ever.
_FIRST_PROCESS = os.getpid()


class Standardised:
    """A conic program as solvers take it: in the given units, with ordinary second-order cones."""

    def __init__(self, conic: Conic, units: Units) -> None:
        self.units, self.rows = units, conic.cones.standardiser(units.rows)
        self.P = rescaled(conic.P, units.columns / units.cost, units.columns)
        self.q = conic.q * units.columns / units.cost
        self.A, self.b = self.rows @ rescaled(conic.A, 1.0, units.columns), self.rows @ conic.b

    def iterate(self, x: Array, z: Array) -> Iterate:
        return Iterate(x * self.units.columns, self.rows.T @ z * self.units.cost)


class ConicProblem:
    """A conic program as a CVXPY problem. Its objective is in the program's units unless `normalise`."""

    def __init__(self, conic: Conic, units: Units, normalise: bool = False) -> None:
        self.conic, cones = conic, conic.cones
        self.data = data = Standardised(conic, units if normalise else replace(units, cost=1.0))
        self.x = x = cp.Variable(len(conic.q), name="x")
        self.blocks: list[tuple[cp.Constraint, list[Array]]] = []

        def slack(rows: Array) -> cp.Expression:
            return cp.reshape(data.b[rows.ravel()] - data.A[rows.ravel()] @ x, rows.shape, order="C")

        # CVXPY cannot read SCIP's duals where a row is empty.
        zero, nonneg = (np.setdiff1d(cones.rows[kind], conic.idle_rows) for kind in ("zero", "nonneg"))
        if len(zero):
            self.blocks.append((-slack(zero) == 0, [zero]))
        if len(nonneg):
            self.blocks.append((slack(nonneg) >= 0, [nonneg]))
        for length in np.unique(cones.soc):
            heads = cones.heads[cones.soc == length]
            tails = heads + np.arange(1, length)[:, None]
            self.blocks.append((cp.SOC(slack(heads), slack(tails)), [heads, tails]))
        for order, block in cones.blocks:
            self.blocks.append((cp.reshape(unfolding(order) @ slack(block), (order, order), order="C") >> 0, [block]))
        if cones.exp:
            self.blocks.append((cp.ExpCone(*map(slack, cones.triples("exp"))), list(cones.triples("exp"))))
        if len(cones.power):
            triples = cones.triples("power")
            self.blocks.append((cp.PowCone3D(*map(slack, triples), cones.power), list(triples)))
        limits = [constraint for constraint, _ in self.blocks] or [0 * cp.sum(x) <= 1]  # SCS wants a row
        cost = data.q @ x + (0 if normalise else conic.c)
        if data.P.nnz:
            cost = cost + cp.quad_form(x, data.P, assume_PSD=True) / 2
        self.problem = cp.Problem(cp.Minimize(cost), limits)

    def iterate(self, context: Context) -> Iterate:
        if self.x.value is None:  # CVXPY passes on no witness of infeasibility, so fetch one
            return _clarabel(self.conic, self.conic.units, context)
        z = np.zeros(len(self.conic.b))
        for constraint, places in self.blocks:
            for dual, place in zip(constraint.dual_variables, places):
                value = np.full(dual.shape, np.nan) if dual.value is None else np.asarray(dual.value)
                is_matrix = isinstance(constraint, cp.PSD)
                z[place] = unfolding(len(value)).T @ value.ravel() if is_matrix else value.reshape(place.shape)
        return self.data.iterate(self.x.value, z)


def attempt(conic: Conic, units: Units, solver: str, context: Context, quick: bool = False) -> Iterate:
    if solver == "CLARABEL":
        return _clarabel(conic, units, context, quick)
    written = ConicProblem(conic, units, normalise=True)
    context.solve(written.problem, solver)
    return written.iterate(context)


def _clarabel_options(cones: Cones, context: Context, quick: bool) -> dict[str, Any]:
    options = {"verbose": False, **context.settings("CLARABEL")}
    if os.getpid() != _FIRST_PROCESS:
        options = {"max_threads": 1} | options
    if quick:
        return options | QUICK if context.solver is None else options
    return CAREFUL | options if cones.exp else options


def _clarabel(conic: Conic, units: Units, context: Context, quick: bool = False) -> Iterate:
    data = Standardised(conic, units)
    cones = conic.cones
    settings = clarabel.DefaultSettings()
    for name, value in _clarabel_options(cones, context, quick).items():
        if not hasattr(settings, name):
            raise TypeError(f"Clarabel has no option {name!r}.")
        setattr(settings, name, value)
    listed = [
        clarabel.ZeroConeT(cones.zero),
        clarabel.NonnegativeConeT(cones.nonneg),
        *map(clarabel.SecondOrderConeT, cones.soc),
        *map(clarabel.PSDTriangleConeT, cones.psd),
        *(clarabel.ExponentialConeT() for _ in range(cones.exp)),
        *map(clarabel.PowerConeT, cones.power),
    ]
    P = sp.triu(data.P, format="csc") if data.P.nnz else data.P.T
    try:
        found = clarabel.DefaultSolver(P, data.q, data.A.tocsc(), data.b, listed, settings).solve()
    except BaseException as error:  # a Rust panic is not an Exception, and its class cannot be imported
        if type(error).__name__ != "PanicException":
            raise
        raise cp.SolverError(f"Clarabel failed: {error}") from error
    status = str(found.status)
    iterate = data.iterate(np.array(found.x), np.array(found.z))
    if "Infeasible" in status:
        return replace(iterate, hint="infeasible" if "Primal" in status else "unbounded")
    return iterate
