"""Linear programs whose vertices are whole, such as network flows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...certificates.duals import DualPoint
from ...programs.conic import Convex, findings
from ...programs.contract import Context, Finding
from .proof import Potentials


@dataclass(eq=False)
class WholeVertices(Convex):
    """An interior-point solver lands between tied vertices, so the simplex method has the last word."""

    def direct(self, context: Context) -> Iterator[Finding]:
        for found in findings(self.conic, replace(context, solver="HIGHS", options={})):
            proof = found.proof
            if isinstance(proof, DualPoint):
                proof = Potentials(proof.conic, proof.x, proof.z)
            yield replace(found, proof=proof)

    def recover(self, context: Context) -> Iterator[Finding]:
        yield from super().recover(context)
        yield from self.direct(context)

    def through(self, solver: str, context: Context) -> Iterator[Finding]:
        context.solve(self.convex, solver)
        yield from self.recover(context)
