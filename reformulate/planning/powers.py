"""CVXPY evaluates x**3 as the polynomial, but its solvers take it to imply x >= 0. The two must not be mixed up."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ..certificates.certificate import Certificate
from ..certificates.evaluation import Evaluation
from ..certificates.noise import Noise
from ..convexity.signs import sign_of
from ..errors import NoReformulation, SolverFailure
from ..graph.nodes import Nodes
from ..graph.text import show
from ..reading.source import Source

MOST_SOLVES = 20


class PowerReadings:
    """The whole powers on which the two readings may differ, in a problem that CVXPY itself accepts."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def powers(self) -> Nodes:
        """Those whose bases are not shown to be nonnegative."""
        powers = self.source.odd_powers
        model = self.source.model
        if not len(powers) or not self.source.is_dcp:
            return powers[:0]
        powers = powers[model.ranges.sign(powers.inner()) <= 0]
        if len(powers) > MOST_SOLVES:
            return powers
        bases = powers.inner()
        is_open = [sign_of(model, bases[[k]]).value <= 0 for k in range(len(bases))]
        return powers[np.array(is_open, dtype=bool)]

    @contextmanager
    def explaining_refusal(self) -> Iterator[None]:
        try:
            yield
        except SolverFailure:
            raise
        except NoReformulation:
            if len(self.powers):
                raise self._ambiguity() from None
            raise

    def require_agreement(self, certificate: Certificate) -> None:
        """The polynomial reading allows more points, so its optimum or its infeasibility settles both."""
        if not len(self.source.odd_powers) or certificate.claim.status == "infeasible":
            return
        if not self._is_optimal_for_both(certificate) and len(self.powers):
            raise self._ambiguity()

    def _is_optimal_for_both(self, certificate: Certificate) -> bool:
        if certificate.claim.status != "optimal" or certificate.point is None:
            return False
        tree = Evaluation({**certificate.statement.parameters, **certificate.point})
        noise = Noise(tree)
        return not any(np.any(tree.value(base) < -noise.of(base)) for base in self.source.odd_bases)

    def _ambiguity(self) -> NoReformulation:
        children = self.powers[:1].children()
        base, p = show(self.powers.at(children.node)), int(children.weight[0])
        power = show(self.powers[:1])
        return NoReformulation(
            f"{power} has two readings, and they may give different answers. CVXPY's solvers take it to imply "
            f"{base} >= 0; as an ordinary polynomial it also allows negative values.\n"
            f"  - For CVXPY's reading, add the constraint {base} >= 0.\n"
            f"  - For the polynomial, type it as cp.multiply(b, b**{p - 1}) with b = {base}"
            + (f", or as cp.abs(b)**{p}." if p % 2 == 0 else ".")
        )
