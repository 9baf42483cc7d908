"""Makes a draft follow the DCP rules. Trees stay as they are typed, down to the smallest part that CVXPY rejects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.power import Power

from ..certificates.constraints import is_equality, sides
from ..certificates.walking import rebuilt, subtrees
from ..convexity.epigraph import is_convex
from ..errors import NoReformulation
from ..graph.nodes import Nodes
from ..graph.normal import proportional, simplify, unit_multiples
from ..graph.ranges import Ranges
from .convex_writer import ConvexWriter, NotConvex
from .draft import Draft, require_numbers
from .standins import openings, structure_of
from .trees import (
    Part,
    Tree,
    constant,
    domains_of,
    factors_of,
    has_curvature,
    linear,
    negated,
    parameters_in,
    product,
    shaped,
    size_of,
    times,
    total,
    variables_in,
    varying_and_data,
)
from .writer import FEW, as_entries, slope_of

# A spelling that is further from what was typed must have so many times fewer nodes.
SHORTER = 1.5

Write = Callable[[ConvexWriter, Nodes, int], Tree]


def respelled(draft: Draft) -> Draft:
    """The draft of a convex model, so that CVXPY accepts it."""
    respeller = Respeller(draft)
    return respeller.completed(respeller.expression(draft.objective, draft.sign))


class Respeller:
    """What its new variables need is collected in `added`."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.scope = draft.scope
        self.ranges = draft.model.ranges
        self.added: list[cp.Constraint] = []
        self._obstacles: list[Tree] = []  # the innermost first
        self._known: dict[tuple[int, int], tuple[Tree, Tree]] = {}  # shared subtrees, with their spellings

    def completed(self, objective: Tree) -> Draft:
        """The draft with this objective, which is respelled already, and with its constraints respelled too."""
        constraints = [self.constraint(each) for each in self.draft.constraints]
        is_as_typed = all(new is old for new, old in zip([objective, *constraints], self.draft.parts))
        if not (is_as_typed and self.draft.model.spelling):
            live = self._live_domains([objective, *constraints])
            constraints += [*map(self.constraint, live), *self._lost_domains([objective, *constraints], live)]
        return replace(self.draft, objective=objective, constraints=(*constraints, *self.added))

    def expression(self, tree: Tree, side: int) -> Tree:
        """Convex (1), concave (-1) or affine (0). Parameters stay live, unless they stand in the way."""
        self._obstacles = []
        found = self._spelled(tree, side)
        if found is None:
            for obstacle in self._obstacles:
                require_numbers([obstacle])
            raise NotConvex
        return found

    def constraint(self, constraint: cp.Constraint) -> cp.Constraint:
        pair = sides(constraint)
        side = 0 if pair is None or is_equality(constraint) else 1
        if constraint.is_dcp() and self._is_faithful(constraint):
            return constraint
        if pair is None:
            return rebuilt(constraint, [self.expression(arg, 0) for arg in constraint.args])
        count = len(self.added)
        left = self._spelled(pair[0], side)
        right = None if left is None else self._spelled(pair[1], -side)
        if left is None or right is None:
            self._forget_since(count)
            left = self.expression(pair[0] - pair[1], side)
            right = cp.Constant(0.0)
        return left <= right if side else left == right

    def _spelled(self, tree: Tree, side: int) -> Tree | None:
        if has_curvature(tree, side) and self._is_faithful(tree):
            return tree
        if (id(tree), side) in self._known:
            return self._known[id(tree), side][1]
        found = self._shortest(tree, side)
        if found is None:
            self._obstacles.append(tree)
        else:
            self._known[id(tree), side] = tree, found
        return found

    def _shortest(self, tree: Tree, side: int) -> Tree | None:
        """As near to what was typed as it can be, unless the graph's spelling is much shorter."""
        count = len(self.added)
        for attempt in (self._by_terms, self._by_arguments, self._by_factors, self._by_division):
            found = attempt(tree, side)
            if found is None or not has_curvature(found, side):
                self._forget_since(count)
                continue
            if not isinstance(tree, AddExpression) or parameters_in([tree]):
                return shaped(found, tree.shape)
            own_count = len(self.added)
            other = self.from_graph(tree, side)
            if other is not None and SHORTER * size_of([other, *self.added[own_count:]]) < size_of([found]):
                return other
            del self.added[own_count:]
            return shaped(found, tree.shape)
        return self.from_graph(tree, side)

    def _forget_since(self, count: int) -> None:
        """Drop what a failed attempt has added, and the spellings that may rest on that."""
        if len(self.added) > count:
            del self.added[count:]
            self._known.clear()

    def _is_faithful(self, part: Part) -> bool:
        """CVXPY's solvers read x**3 and x**6 as needing x >= 0."""
        for node in subtrees([part]):
            if isinstance(node, Power) and node.p.value > 1 and node.p.value % 1 == 0 and node._domain():
                base = node.args[0]
                if not base.is_nonneg() and np.any(self.ranges.sign(self.scope.read(base)) <= 0):
                    return False
        return True

    def _by_terms(self, tree: Tree, side: int) -> Tree | None:
        """Each term of a sum by itself. Those that need company get it: each other, and then all that has none."""
        if not isinstance(tree, AddExpression):
            return None
        faulty = [term for term in tree.args if not has_curvature(term, side)]
        is_long = len(faulty) > FEW and not parameters_in(faulty)  # typed in a loop, and better as vectors
        count = len(self.added)
        spelled = [
            None if is_long and not has_curvature(term, side) else self._spelled(term, side) for term in tree.args
        ]
        left_over = [term for term, found in zip(tree.args, spelled) if found is None]
        joined = self.from_graph(total(left_over), side) if left_over else cp.Constant(0.0)
        if joined is not None:
            return total([*(found for found in spelled if found is not None), joined])
        self._forget_since(count)
        plain = [term for term in tree.args if not parameters_in([term])]
        others = [self._spelled(term, side) for term in tree.args if parameters_in([term])]
        found = [self.from_graph(total(plain), side), *others] if plain and others else [None]
        return None if any(each is None for each in found) else total(found)

    def _by_arguments(self, tree: Tree, side: int) -> Tree | None:
        """By the composition rule, where the outermost atom is not at fault."""
        if not tree.args or isinstance(tree, AddExpression):
            return None
        if isinstance(tree, MulExpression | DivExpression):
            tree = tree.copy([self.scope.with_its_sign(arg) if arg.is_constant() else arg for arg in tree.args])
        fits = {1: tree.is_atom_convex(), -1: tree.is_atom_concave(), 0: tree.is_atom_affine()}[side]
        if not fits:
            return None
        args = [self._spelled(arg, side * slope_of(tree, place)) for place, arg in enumerate(tree.args)]
        if any(arg is None for arg in args):
            return None
        found = _with_arguments(tree, args)
        return found if self._is_faithful(found) else None

    def _by_factors(self, tree: Tree, side: int) -> Tree | None:
        """With the data drawn out of a product, as in gamma * x * log(x)."""
        factors = factors_of(tree)
        data = [factor for factor in factors if factor[0].is_constant()]
        rest = [factor for factor in factors if not factor[0].is_constant()]
        weight = self.scope.with_its_sign(product(data))
        if not parameters_in([weight]) and all(each.size == 1 and each.value == 1 for each, _ in data):
            return None
        if not (weight.is_nonneg() or weight.is_nonpos()):
            return None
        found = self._spelled(product(rest), side if weight.is_nonneg() else -side)
        return None if found is None else times(weight, found)

    def _by_division(self, tree: Tree, side: int) -> Tree | None:
        """(k y + a) / (y + b) is k + (a - k b) / (y + b). The graph has this rule too, but for numbers a and b."""
        if not isinstance(tree, DivExpression) or not parameters_in([tree]):
            return None
        (top, a), (bottom, b) = map(varying_and_data, tree.args)
        if parameters_in([top, bottom]) or top.shape != bottom.shape or top.is_constant():
            return None
        (top_scale, top_core, top_offset), (scale, core, offset) = (
            proportional(self.scope.read(each)) for each in (top, bottom)
        )
        if not np.array_equal(top_core.ids, core.ids) or not scale.all() or top_offset.any() or offset.any():
            return None
        k = constant((top_scale / scale).reshape(top.shape))
        remainder = self.scope.with_its_sign(total([a, negated(times(k, b))]))
        found = self._spelled(times(remainder, 1 / tree.args[1]), side)
        return None if found is None else total([k, found])

    def from_graph(self, tree: Tree, side: int, write: Write = ConvexWriter.expression) -> Tree | None:
        """By the library's own rules. Of the first two readings that work, the later has to be clearly shorter."""
        written = (
            self._written(nodes, ranges, tree, side, write) for nodes, ranges in openings(self.scope, self.ranges, tree)
        )
        spellings = list(islice(filter(None, written), 2))
        if not spellings:
            return None
        first = spellings[0]
        last = spellings[-1]
        found, *added = last if SHORTER * size_of(last) < size_of(first) else first
        self.added += added
        return found

    def _written(self, nodes: Nodes, ranges: Ranges, tree: Tree, side: int, write: Write) -> list[Part]:
        """The tree and then the constraints that it needs, or nothing."""
        writer = ConvexWriter(self.scope, ranges)
        try:
            found = as_entries(nodes, tree.shape, lambda part: write(writer, part, side))
        except NoReformulation:
            return []
        return [found, *writer.added] if has_curvature(found, side) else []

    def _live_domains(self, parts: Sequence[Part]) -> list[cp.Constraint]:
        """The typed atoms' domains that no written atom has, and that some values of the Parameters would need."""
        draft = self.draft
        if not draft.domains:
            return []
        written = [*domains_of([*parts, *self.added]), *draft.constraints]
        stated = {structure_of(each.expr) for each in written if sides(each) and parameters_in([each])}
        ranges = self._ranges_without_parameters(written)
        needed = unit_multiples(-draft.model.normal.domains)
        live = []
        for typed in draft.domains:
            if typed.expr.is_nonpos() or not set(draft.variables).issuperset(variables_in([typed])):
                continue
            rows = self.scope.rows(typed)
            is_implied = not parameters_in([typed]) and np.all(ranges.sign(-rows) > 0)
            if (
                is_implied
                or structure_of(typed.expr) in stated
                or len(needed.without(unit_multiples(rows))) == len(needed)
            ):
                continue
            if is_convex(rows, self.ranges).all():
                live.append(typed)
                stated.add(structure_of(typed.expr))
        return live

    def _ranges_without_parameters(self, constraints: Sequence[cp.Constraint]) -> Ranges:
        model = self.draft.model
        fixed = [each for each in constraints if sides(each) and not parameters_in([each])]
        facts = [*map(self.scope.rows, fixed), *(-self.scope.rows(each) for each in fixed if is_equality(each))]
        moving = model.graph.concatenate([self.scope.read(each) for each in self.draft.variables if each.parameters()])
        facts.append(model.limits_of(~np.isin(model.variables.ids, moving.ids)))
        return Ranges(simplify(model.graph.concatenate(facts)), model.domains[:0])

    def _lost_domains(self, parts: Sequence[Part], stated: Sequence[cp.Constraint]) -> list[cp.Constraint]:
        """What the typed atoms needed and no written one does, as for sqrt(x)**2. It stays as typed where it can."""
        model = self.draft.model
        needed = unit_multiples(-model.open_domains).distinct()
        if not len(needed):
            return []
        kept = [self.scope.rows(each) for each in (*domains_of([*parts, *self.added]), *stated)]
        missing = needed.without(unit_multiples(model.graph.concatenate([*kept, model.normal.constraints[0]])))
        missing = missing[is_convex(missing, self.ranges)]
        constraints = []
        for typed in domains_of(self.draft.parts) if len(missing) else ():
            rows = unit_multiples(self.scope.rows(typed))
            if len(missing.without(rows)) < len(missing) and is_convex(rows, self.ranges).all():
                constraints.append(self.constraint(typed))
                missing = missing.without(rows)
        writer = ConvexWriter(self.scope, self.ranges)
        return [*constraints, *writer.constraints(missing, is_equality=False), *writer.added]


def _with_arguments(atom: Tree, args: list[Any]) -> Tree:
    """Where the atom is linear, a sign that an argument has gained goes to the front."""
    if isinstance(atom, NegExpression):
        return negated(args[0])
    if isinstance(atom, cp.multiply):
        return times(*(arg.args[0] if isinstance(arg, Promote) else arg for arg in args))
    if isinstance(atom, MulExpression) and args[0].is_constant():
        return linear(args[0].__matmul__, args[1])
    return linear(lambda arg: atom.copy([arg]), args[0]) if isinstance(atom, Sum) else rebuilt(atom, args)
