"""A product of two matrices as the new variable."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import cvxpy as cp

from ...certificates.walking import replaced
from ...graph.model import Model
from ...writing.derived import Computed
from ...writing.trees import Tree, attributes_of, shaped
from ..contract import Cost, Refusal, Step, transform
from .algebra import Algebra
from .definiteness import Definiteness, Sign
from .lifts import Lift, above_quotient, are_tight, constraints_of, symmetric_variable
from .needs import real_trees, semidefinite_and_not_dcp
from .offsets import common_offsets
from .products import Products
from .restating import Restatement, solved
from .words import Letter, Product, Word, as_matrix

MOST_NAMED = 3


@transform(Cost.REWRITE, needs=[semidefinite_and_not_dcp, real_trees])
def matrix_product(model: Model) -> Step | Refusal:
    """Where a free K appears only beside one square matrix P, Y = K P takes its place; and likewise for P K.

    K P K' becomes a variable Z with [[Z, Y], [Y', P]] >> 0, for which P has to be semidefinite. Every point has such
    a Y and Z, so the optimum is a bound. It is exact if P is definite, so that K = Y inv(P), and a smaller Z never
    does harm.
    """
    algebra = Algebra(model.statement)
    free = {each.id: each for each in model.statement.variables if not attributes_of(each) and each.ndim <= 2}
    products = Products(algebra, algebra.parts, free)
    gains = list(_gains(algebra, products, free))
    if not any(algebra.variables(gain.partner.tree) for gain in gains):
        return Refusal("no variable appears only in its product with one square matrix")

    signs = Definiteness(algebra)
    gains = [each for each in gains if algebra.variables(each.partner.tree) or signs.of(each.partner.tree)]
    change = _Change(gains, products)
    for gain in change.squared:
        if not signs.of(gain.partner.tree):
            name = gain.variable.name()
            reason = f"the matrix between {name} and its transpose is not known to be symmetric and semidefinite"
            return Refusal(reason, near=True)

    meanings = {gain.variable: gain.meaning() for gain in gains}
    if offsets := common_offsets(algebra, [gain.variable for gain in change.squared]):
        centred = replaced(algebra.parts, {id(variable): variable + offset for variable, offset in offsets.items()})
        products = Products(algebra, centred, free)
        meanings |= {variable: meanings[variable] + offset for variable, offset in offsets.items()}

    lifts = change.lifts()
    parts = [*products.rewritten(change.words), *constraints_of(lifts)]
    added = [*(gain.product for gain in gains), *(lift.variable for lift in lifts)]
    is_invertible = all(signs.of(gain.partner.tree) == Sign.DEFINITE for gain in gains)
    restated = Restatement(model, parts, added, meanings, keeps_prices=is_invertible)
    is_exact = is_invertible and are_tight(restated.statement, lifts)
    names = ", ".join(gain.variable.name() for gain in gains[:MOST_NAMED]) + ", ..." * (len(gains) > MOST_NAMED)
    summary = f"a product with a square matrix takes the place of {names}"
    conditions = [f"{names} appears in no other way", *["the square matrix is semidefinite"] * bool(lifts)]
    return restated.step(summary, is_exact, *conditions)


@dataclass(frozen=True, eq=False)
class Gain:
    """A variable, or its transpose, that always has its partner on its right."""

    letter: Letter
    partner: Letter

    @property
    def variable(self) -> cp.Variable:
        return self.letter.tree

    @cached_property
    def product(self) -> cp.Variable:
        """It has the shape of the old variable."""
        own = self.variable.name()
        other = self.partner.tree.name() if isinstance(self.partner.tree, cp.Variable) else "times"
        is_on_left = self.letter.is_transposed and other != "times"
        return cp.Variable(self.variable.shape, name=f"{other}_{own}" if is_on_left else f"{own}_{other}")

    @property
    def new_letter(self) -> Letter:
        return Letter(self.product, self.letter.is_transposed)

    def meaning(self) -> Tree:
        """From V P = Y, that is P' V' = Y'."""
        matrix = self.partner.T.matrix()
        if self.letter.is_transposed and self.product.ndim:
            return Computed(solved, self.product.shape, matrix, self.product)
        right = self.new_letter.T.matrix()
        return shaped(Computed(solved, right.shape, matrix, right).T, self.variable.shape)


def _gains(algebra: Algebra, products: Products, free: dict[int, cp.Variable]) -> Iterator[Gain]:
    """The variables that have one partner throughout. No partner holds another of them."""
    uses = defaultdict(list)
    for product in products:
        for word in product.words:
            for place, letter in enumerate(word.letters):
                if isinstance(letter.tree, cp.Variable):
                    uses[letter.tree.id].append((word, place, product.is_trace))
    taken: set[int] = set()
    held = products.outside()
    for key, variable in free.items():
        if key in held or key not in uses:
            continue
        options = [_with_its_partner(algebra, Letter(variable, side), uses[key]) for side in (False, True)]
        found = [gain for gain in options if gain and algebra.variables(gain.partner.tree).isdisjoint({key, *taken})]
        if found:
            gain = max(found, key=lambda each: bool(algebra.variables(each.partner.tree)))
            taken.add(key)
            held |= algebra.variables(gain.partner.tree)
            yield gain


def _with_its_partner(algebra: Algebra, letter: Letter, uses: Sequence[tuple[Word, int, bool]]) -> Gain | None:
    partners = []
    for word, place, is_cyclic in uses:
        is_as_given = word.letters[place].is_transposed == letter.is_transposed
        beside = place + 1 if is_as_given else place - 1
        if not (is_cyclic or 0 <= beside < len(word.letters)):
            return None
        neighbour = word.letters[beside % len(word.letters)]
        partners.append(neighbour if is_as_given else neighbour.T)
    first = partners[0]
    is_square = first.shape[0] == first.shape[1]
    return Gain(letter, first) if is_square and all(algebra.are_equal((first,), (p,)) for p in partners) else None


class _Change:
    """Puts the new variables into words. Gains that meet across their partner share one Z."""

    def __init__(self, gains: Sequence[Gain], products: Products) -> None:
        self._gains = {id(gain.variable): gain for gain in gains}
        self._groups: dict[Gain, list[Gain]] = {}
        self._blocks: dict[Gain, tuple[cp.Variable, slice]] = {}
        for product in products:
            self._note_squares(product)

    @property
    def squared(self) -> list[Gain]:
        return list(self._groups)

    def _note_squares(self, product: Product) -> None:
        for word in product.words:
            letters = self._reading(product, word).letters
            for first, last in zip(letters, letters[2:]):
                left, right = self._leading(first), self._leading(last.T)
                if left and right:
                    joined = [*self._groups.get(left, [left]), *self._groups.get(right, [right])]
                    group = list(dict.fromkeys(joined))
                    self._groups |= dict.fromkeys(group, group)

    def lifts(self) -> list[Lift]:
        lifts = []
        for group in {id(group): group for group in self._groups.values()}.values():
            ends = list(accumulate(gain.letter.shape[0] for gain in group))
            Z = symmetric_variable(ends[-1], f"{group[0].product.name()}_{group[0].variable.name()}")
            self._blocks |= {gain: (Z, slice(end - gain.letter.shape[0], end)) for gain, end in zip(group, ends)}
            rows = [as_matrix((gain.new_letter,)) for gain in group]
            lifts.append(above_quotient(Z, cp.vstack(rows) if rows[1:] else rows[0], group[0].partner.matrix()))
        return lifts

    def words(self, product: Product) -> list[Word]:
        has_gain = [any(id(letter.tree) in self._gains for letter in word.letters) for word in product.words]
        return [self._changed(self._reading(product, w)) if has else w for w, has in zip(product.words, has_gain)]

    def _leading(self, letter: Letter) -> Gain | None:
        """The gain that this letter is, if its partner comes next."""
        gain = self._gains.get(id(letter.tree))
        return gain if gain and gain.letter.is_transposed == letter.is_transposed else None

    def _reading(self, product: Product, word: Word) -> Word:
        """One in which no gain is parted from its partner."""
        readings = product.readings(word)
        return next(w for w in readings if not (self._leading(w.letters[-1]) or self._leading(w.letters[0].T)))

    def _changed(self, word: Word) -> Word:
        letters = list(word.letters)
        changed: list[Letter] = []
        while letters:
            left = self._leading(letters[0])
            across = self._leading(letters[2].T) if letters[2:] else None
            right = self._leading(letters[1].T) if letters[1:] else None
            if left and across:
                new, length = self._square(left, across), 3
            elif left:
                new, length = left.new_letter, 2
            elif right:
                new, length = right.new_letter.T, 2
            else:
                new, length = letters[0], 1
            changed.append(new)
            del letters[:length]
        return Word(word.weight, tuple(changed))

    def _square(self, left: Gain, right: Gain) -> Letter:
        Z, rows = self._blocks[left]
        _, columns = self._blocks[right]
        return Letter(Z if len(self._groups[left]) == 1 else Z[rows, columns])
