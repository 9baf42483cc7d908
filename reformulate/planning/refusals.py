"""Which of a plan's many refusals the user is shown, and in what words."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Sparse
from ..atoms.functions import Handle
from ..certificates.walking import subtrees
from ..clock import OutOfTime, check_clock, interrupting_at
from ..forms.big_m import loosened
from ..graph.model import Model
from ..graph.nodes import Nodes
from ..graph.phrases import Phrasebook
from ..graph.text import DERIVED
from ..reading.source import Source
from ..transforms.contract import Cost, Refusal, Transform, traits_of
from .chain import Chain

MOST_REASONS = 3
# Refusals are made again in the user's words, if the problem is no larger than this and it takes no longer.
MOST_SUBTREES = 5000
MOST_NODES = 200_000
MOST_DATA = 100_000  # nonzero numbers
SECONDS = 0.7


@dataclass(frozen=True, eq=False)
class Answer:
    """What a transform made of the end of a chain."""

    chain: Chain
    name: str
    outcome: Chain | Refusal


def explain_refusals(answers: Sequence[Answer], transforms: Mapping[str, Transform]) -> str:
    """A line for the obstacle, and then one for each of the nearest transforms."""
    if not answers:
        return ""
    model = answers[0].chain.start
    chosen = _near_misses(answers, transforms) or [each for each in answers if isinstance(each.outcome, Refusal)][:1]
    named = list(zip((each.name for each in chosen), _reworded(chosen, model, transforms)))
    telling = [(name, refusal) for name, refusal in named if refusal.near and DERIVED not in refusal.reason]
    leading = [refusal.reason for _, refusal in (*telling, *named) if refusal.leads]
    lines = {reason: reason for reason in leading[:1]}
    for name, refusal in telling or named[:1]:
        if refusal.reason not in leading:
            lines.setdefault(refusal.reason, f"{name}: {refusal.reason}")
    return "\n".join(f"  - {line}" for line in list(lines.values())[:MOST_REASONS])


def _near_misses(answers: Sequence[Answer], transforms: Mapping[str, Transform]) -> list[Answer]:
    """Each transform's last word, the one that matters most first. An obstacle that a step removes does not matter."""
    last: dict[str, Answer] = {}
    for answer in sorted(answers, key=lambda each: -len(each.chain.steps)):
        if _is_recognisable(answer.chain) and _speaks_of_the_problem(answer.outcome):
            last.setdefault(answer.name, answer)
    refused = [each for each in last.values() if isinstance(each.outcome, Refusal)]

    # Of those that lead after the most steps, the dearer transform has looked further.
    leading = [each for each in refused if _leads(each.outcome)]
    deepest = [each for each in leading if len(each.chain.steps) == len(leading[0].chain.steps)]
    # With integers none leads, and the search is the general method.
    others = [each for each in refused if each not in leading]
    others.sort(key=lambda each: traits_of(transforms[each.name]).cost != Cost.SEARCH)
    return [*reversed(deepest), *others]


def _leads(outcome: Chain | Refusal) -> bool:
    return isinstance(outcome, Refusal) and outcome.leads


def _is_recognisable(chain: Chain) -> bool:
    """Whether it ends in the user's own variables, and has left out none of their constraints."""
    start = chain.start
    model = chain.last_model
    has_same_variables = model.graph is start.graph and np.array_equal(model.variables.ids, start.variables.ids)
    has_every_constraint = chain.is_exact or np.isin(start.origin, model.origin).all()
    return bool(has_same_variables and has_every_constraint and np.array_equal(model.integer, start.integer))


def _speaks_of_the_problem(outcome: Chain | Refusal) -> bool:
    """A step of a relaxation says nothing of what keeps the problem itself from being solved."""
    return outcome.is_exact if isinstance(outcome, Chain) else outcome.near


def _reworded(answers: Sequence[Answer], model: Model, transforms: Mapping[str, Transform]) -> list[Refusal]:
    """The refusals again, on a copy of the problem that remembers what was typed. No solve pays for that.

    Where that is too much work, the first stands alone, as it is.
    """
    refusals = [each.outcome for each in answers if isinstance(each.outcome, Refusal)]
    reworded = []
    with suppress(OutOfTime), interrupting_at(time.monotonic() + SECONDS):
        if copy := _with_phrasebook(model):
            for answer, refusal in zip(answers, refusals):
                reworded.append(_refusal_of((*answer.chain.names, answer.name), copy, transforms) or refusal)
    return reworded or refusals[:1]


def _refusal_of(names: Sequence[str], model: Model, transforms: Mapping[str, Transform]) -> Refusal | None:
    chain = Chain(model)
    for name in names:
        check_clock()
        outcome = chain.extended(name, transforms[name])
        if isinstance(outcome, Refusal):
            return outcome
        chain = outcome
    return None


def _with_phrasebook(model: Model) -> Model | None:
    statement = model.statement
    trees = subtrees(statement.roots)
    has_functions = any(isinstance(variable, Handle) for variable in statement.variables)  # read from other trees
    if has_functions or len(trees) > MOST_SUBTREES or model.size > MOST_NODES:
        return None
    if sum(_nonzeros(tree.value) for tree in trees if isinstance(tree, cp.Constant)) > MOST_DATA:
        return None
    source = Source(statement, keeps_trees=True)
    trees = [tree for tree in trees if isinstance(source.reader.read(tree), Nodes)]
    if not trees:  # every one is complex, or constant
        return None
    source.model.graph.phrasebook = Phrasebook(trees, [source.reader.read(tree) for tree in trees])
    return loosened(source.model)


def _nonzeros(data: Array | Sparse) -> int:
    return int(data.size if sp.issparse(data) else np.count_nonzero(data))
