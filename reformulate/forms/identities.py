"""Recognises polynomials, whatever their spelling.

Two polynomials that agree at a random point agree everywhere, with probability one. That costs one evaluation, where
expanding a product of matrices would cost n³ terms. But rounding hides a small term beside a large one. So degrees
come from the structure, and whatever a sample may have missed is charged to the bound.
"""

from dataclasses import dataclass, field

import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression

from ..arrays import EPS, Array, largest
from ..certificates.quadric import Factors
from ..certificates.rounding import Size, is_rounding
from ..graph.calls import Call
from ..graph.folding import Layer, fold, largest_child
from ..graph.model import Model
from ..graph.nodes import ONE, Kind, Nodes
from ..graph.normal import is_natural, simplify
from ..programs.elimination import balanced_solution, balancing

# A random sample sees less than a hundredth of its usual share of a linear term about once in a hundred times, so
# three samples all do about once in a million.
SAMPLES = 3
MARGIN = 100
# Values this near to each other propose an identity. That decides nothing: their difference is charged.
RESEMBLANCE = 1e-9
# On a sphere, a term of higher degree is too small at a random point to be seen.
HIGHEST_DEGREE = 4


def is_polynomial(nodes: Nodes) -> Array:
    rules = {Kind.SUM: _all_are, Kind.OUTPUT: _all_are, Kind.PRODUCT: _are_monomials, Kind.CALL: _are_multilinear}
    return fold(nodes, np.ones(nodes.graph.size, bool), rules, otherwise=lambda layer, inner: False)


def _all_are(layer: Layer, inner: Array) -> Array:
    return layer.children.all(inner)


def _are_monomials(products: Layer, inner: Array) -> Array:
    return products.children.all(inner & is_natural(products.children.weight))


def _are_multilinear(calls: Layer, inner: Array) -> Array:
    atoms = (calls.graph.calls[node].template for node in calls.ids)
    is_multilinear = [isinstance(atom, AffAtom) and not isinstance(atom, DivExpression) for atom in atoms]
    return calls.children.all(inner) & is_multilinear


@np.errstate(invalid="ignore")
def degrees(nodes: Nodes, variables: Nodes, side: int = 1) -> Array:
    """The highest degree in these variables, or with side -1 the lowest, as typed. NaN unless it is a polynomial."""
    signed = np.zeros(nodes.graph.size)
    signed[variables.ids] = side
    rules = {
        Kind.SUM: largest_child,
        Kind.OUTPUT: largest_child,
        Kind.PRODUCT: degrees_of_products,
        Kind.CALL: _degrees_of_calls,
    }
    return side * fold(nodes, signed, rules, otherwise=lambda layer, inner: np.nan)


def degrees_of_products(products: Layer, inner: Array) -> Array:
    exponents = products.children.weight
    return products.children.total(np.where(is_natural(exponents), inner * exponents, np.nan))


def _degrees_of_calls(calls: Layer, inner: Array) -> Array:
    inputs = np.split(inner, calls.children.counts.cumsum()[:-1])
    return np.array([_degree_of_call(calls.graph.calls[node], own) for node, own in zip(calls.ids, inputs)])


def _degree_of_call(call: Call, inner: Array) -> float:
    if type(call.template) is MulExpression:
        return sum(factor.max() for factor in call.by_argument(inner) if len(factor))
    is_linear = isinstance(call.template, AffAtom) and call.template.is_atom_affine() and len(call.data) == 1
    return inner.max() if is_linear else np.nan


def unseen(seen: Size, order: int, degree: Size) -> Size:
    """How large a polynomial may be on unit vectors of this order, if it was at most `seen` at a few random ones."""
    return MARGIN * order ** (degree / 2) * seen


@dataclass
class SampledComparison:
    """An objective beside a guess at it, at random matrices with orthonormal columns."""

    excesses: list[float] = field(default_factory=list)
    value_size: float = 0.0
    slope_miss: float = 0.0
    slope_size: float = 0.0

    def add(self, value: float, guess: float, slope_miss: float, slope_size: float) -> None:
        """`slope_miss` is the length of the difference of the slopes, along the directions that are feasible."""
        self.excesses.append(value - guess)
        self.value_size = max(self.value_size, abs(value) + abs(guess))
        self.slope_miss = max(self.slope_miss, slope_miss)
        self.slope_size = max(self.slope_size, slope_size)

    def fit(self, order: int, width: int, degree: float, slack: float = 0.0) -> tuple[float, float] | None:
        """(offset, blur): the objective is the guess plus the offset, give or take the blur.

        `slack` is how far feasible matrices may be from orthonormal. None where the two do not even resemble.
        """
        spread = float(np.ptp(self.excesses))
        if not spread + self.slope_miss <= (RESEMBLANCE + slack) * self.slope_size + MARGIN * EPS * self.value_size:
            return None
        slope = unseen(self.slope_miss + EPS * self.slope_size, order, degree - 1) + slack * self.slope_size
        longest_path = np.pi * np.sqrt(2 * width + 1)
        return self.excesses[0], float(longest_path * slope + MARGIN * (spread + EPS * self.value_size))


def without_constant(node: Nodes) -> tuple[Nodes, float]:
    """An expression less its constant, whose rounding would hide the rest; and that. Nothing is simplified."""
    terms = node.terms()
    is_constant = terms.node == ONE
    return node.graph.add(Kind.SUM, terms[~is_constant]), float(terms.weight[is_constant].sum())


def floor_of(node: Nodes) -> float:
    """The constant term of a positive sum of even powers, and -inf for anything else."""
    terms = node.terms()
    powers = terms.varying()
    if np.any(powers.weight < 0) or np.any(node.at(powers.node).kind != Kind.PRODUCT):
        return -np.inf
    is_even = np.all(node.at(powers.node).children().weight % 2 == 0)
    return float(terms.weight[terms.node == ONE].sum()) if is_even else -np.inf


def vanishes_on_equalities(nodes: Nodes, model: Model) -> bool:
    """Whether these affine expressions are combinations of the linear equalities, each coefficient to its rounding.

    One random combination of them stands for all.
    """
    nodes = simplify(nodes.reshape(-1))
    if not nodes.is_affine().all():
        return False
    equalities = model.rows[model.equal & model.rows.is_affine()]
    given = Factors(*equalities.affine(model.variables)).whole.T.tocsr()
    wanted = Factors(*nodes.affine(model.variables)).whole.T.tocsr()
    weights = np.random.default_rng(0).uniform(1, 2, len(nodes))
    target = wanted @ weights
    size = abs(wanted) @ weights
    multipliers = balanced_solution(given, target)
    # A multiplier that should be zero has no terms to excuse its noise.
    units = balancing(given)[1]
    multipliers[np.abs(multipliers / units) < 1e-13 * largest(multipliers / units)] = 0
    return bool(is_rounding(given @ multipliers - target, abs(given) @ np.abs(multipliers) + size).all())


@np.errstate(all="ignore")
def match(values: Array, targets: Array, errors: Array | float) -> tuple[Array, Array]:
    """For each column of `values`, the column of `targets` that it is a multiple of, or -1; and the multiple.

    Each has two rows: the functions at two random points. `errors` says how far each target may be missed.
    """
    nearest = _nearest(np.arctan(values[0] / values[1]), np.arctan(targets[0] / targets[1]))
    target = targets.take(nearest, axis=1)
    multiple = np.sum(values * target, axis=0) / np.sum(target**2, axis=0)
    allowed = np.abs(multiple) * np.broadcast_to(errors, targets.shape[1])[nearest]
    fits = np.abs(values - multiple * target).max(axis=0) <= allowed
    return np.where(fits & (multiple != 0), nearest, -1), multiple


def _nearest(keys: Array, known: Array) -> Array:
    """For each key, the position of the nearest known number."""
    order = np.argsort(known)
    ordered = known[order]
    queries = np.argsort(keys)  # a search in order stays in the cache
    nearest = np.empty(len(keys), int)
    nearest[queries] = order[np.searchsorted((ordered[:-1] + ordered[1:]) / 2, keys[queries])]
    return nearest
