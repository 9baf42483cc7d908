"""Proximal steps for a quadratic plus weighted absolute values of differences, as in a fused regression."""

import numpy as np
import scipy.linalg as sla

from ..arrays import Array, Sparse
from ..certificates.quadric import Quadric
from ..forms.affine import as_quadric
from ..graph.model import Model
from ..graph.nodes import Kind, Nodes
from ..graph.quadratic import is_quadratic
from ..programs.contract import Context

MOST_VARIABLES = 3000  # as a dense inverse is kept
LONGEST_DIFFERENCE = 5
MOST_STEPS = 3000
CHECK_EVERY = 25
STRIDE = 1.7  # each step overshoots by this factor
IMBALANCE = 10  # of the two residuals, at which the stiffness is changed


class Splitting:
    """Minimise quadric(x) + slope'x + Σ price |Dx + d| by ADMM. Each solve starts where the last one ended.

    The kinks that the caller prices come first, and then those that have a `fixed` price.
    """

    def __init__(self, quadric: Quadric, D: Sparse, d: Array, fixed: Array, context: Context) -> None:
        self._hessian = 2 * quadric.A
        self._slope = 2 * quadric.b
        self._fixed = fixed
        self._context = context
        # In these units, each difference is about as stiff as the quadratic is in its variables.
        self._unit = np.sqrt(D.power(2) @ (1 / self._hessian.diagonal()))
        self._D = (D / self._unit[:, None]).tocsr()
        self._flipped = self._D.T.tocsr()
        self._d = d / self._unit
        self._levels = np.zeros(len(d))
        self._forces = np.zeros(len(d))
        self._stiffness = 0.1
        self._inverse = self._inverted()

    @classmethod
    def of(cls, model: Model, convex: Nodes, kinks: Nodes, context: Context) -> "Splitting | None":
        """None unless nothing is constrained, and the convex part is a quadratic and absolute values."""
        is_constrained = len(model.rows) or len(model.limits) or model.memberships or len(model.open_domains)
        if is_constrained or len(model.variables) > MOST_VARIABLES or np.any(kinks.kind != Kind.ABS):
            return None
        terms = convex.terms()
        is_size = model.graph.kind[terms.node] == Kind.ABS
        smooth = model.graph.add(Kind.SUM, terms[~is_size])
        inner = model.graph.concatenate([kinks, kinks.at(terms.node[is_size])]).inner()
        if not (inner.is_affine().all() and is_quadratic(smooth)):
            return None
        D, d = inner.affine(model.variables)
        if not 1 < np.diff(D.indptr).max(initial=0) <= LONGEST_DIFFERENCE:  # single entries suit a working set
            return None
        quadric = as_quadric(smooth, model.variables)
        if not np.all(quadric.A.diagonal() > 0):
            return None
        return cls(quadric, D, d, terms.weight[is_size], context)

    def minimiser(self, slope: Array, prices: Array, accuracy: float) -> Array | None:
        """None if the steps do not get there."""
        prices = np.append(prices, self._fixed) * self._unit
        slope = self._slope + slope
        for _ in range(MOST_STEPS // CHECK_EVERY):
            if self._inverse is None or self._context.remaining <= 0:
                return None
            for _ in range(CHECK_EVERY):
                before = self._levels
                x, differences = self._step(self._inverse, slope, prices)
            miss = float(np.linalg.norm(differences - self._levels))
            move = float(np.linalg.norm(self._levels - before))
            size = np.sqrt(self._hessian.diagonal() @ x**2)
            if max(miss, move) <= accuracy * size:
                return x
            self._balance(miss, move)
        return None

    def _step(self, inverse: Array, slope: Array, prices: Array) -> tuple[Array, Array]:
        stiffness = self._stiffness
        x = inverse @ (self._flipped @ (stiffness * (self._levels - self._d) - self._forces) - slope)
        differences = self._D @ x + self._d
        pulled = self._forces + stiffness * (STRIDE * differences + (1 - STRIDE) * self._levels)
        self._forces = np.clip(pulled, -prices, prices)
        self._levels = (pulled - self._forces) / stiffness
        return x, differences

    def _balance(self, miss: float, move: float) -> None:
        if max(miss, move) > IMBALANCE * min(miss, move):
            self._stiffness *= 4 if miss > move else 1 / 4
            self._inverse = self._inverted()

    def _inverted(self) -> Array | None:
        matrix = self._hessian + self._stiffness * (self._flipped @ self._D).toarray()
        triangle, failure = sla.lapack.dpotrf(matrix)
        if failure:
            return None
        upper, _ = sla.lapack.dpotri(triangle)
        return upper + np.triu(upper, 1).T
