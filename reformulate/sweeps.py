"""One problem, solved at many values of its Parameters."""

import pickle
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias
from uuid import UUID, uuid4

import cvxpy as cp
from cvxpy.lin_ops.lin_utils import ID_COUNTER

from .certificates.expansion import expanded
from .certificates.walking import nodes_of, parameters_of, variables_of, without_caches
from .errors import GapWarning
from .reformulation import Reformulation, checked_context
from .result import Result
from .transforms.contract import Transform
from .transforms.registry import chosen_transforms

Setting: TypeAlias = dict[int, Any]  # one value for each swept Parameter, by its id

_worker = threading.local()  # each thread's last job and its reformulation, which the job's next value reuses


def sweep(
    problem: cp.Problem,
    values: Mapping[cp.Parameter, Iterable[Any]],
    executor: Executor | None = None,
    *,
    transforms: Iterable[str] | None = None,
    **solve_options: Any,
) -> list[Result | Exception]:
    """Solve a problem at each value of its Parameters. Nothing in `problem` changes.

    values         Each Parameter's values. Several Parameters advance together, as in `zip`.
    executor       Any `concurrent.futures.Executor`; it is left open. Without one, the solves run here in turn.
    transforms     As for `reformulate`.
    solve_options  As for `Reformulation.solve`. A time limit is for each value.

    Returns a `Result` for each value, in order. Where a solve raised, its exception stands in that place, and a
    warning says so.
    """
    from tqdm import tqdm

    if not isinstance(problem, cp.Problem):
        raise TypeError(f"sweep needs a cvxpy.Problem, not {type(problem).__name__}.")
    if executor is not None and not isinstance(executor, Executor):
        hint = " For Dask, pass client.get_executor()." * hasattr(executor, "get_executor")
        raise TypeError(f"executor must be an instance of concurrent.futures.Executor, not {executor!r}.{hint}")
    verbose = solve_options.pop("verbose", False)
    solve_options.pop("warm_start", None)  # a result must not depend on which worker had which value before
    checked_context(**solve_options)
    typed = without_caches(problem)
    problem = expanded(typed)
    settings = _settings(problem, values)
    job = _Job(_pickled(problem), _unused_id(problem), chosen_transforms(transforms), solve_options, verbose)

    found: dict[int, Result | Exception] = {}
    with tqdm(total=len(settings), desc="sweep", unit="solve", disable=None) as bar:
        for index, fetch in _finished(job, settings, executor):
            try:
                found[index] = _attached(fetch(), problem, typed)
            except Exception as error:
                found[index] = error
            bar.update()
    vars(_worker).clear()
    outcomes = [found[index] for index in range(len(settings))]
    _warn(outcomes)
    return outcomes


@dataclass(frozen=True, eq=False, repr=False)
class _Job:
    """All that a worker needs. Each thread unpickles a problem of its own, so threads share no variable."""

    pickled: bytes
    unused_id: int
    transforms: Mapping[str, Transform]
    options: Mapping[str, Any]
    verbose: bool
    key: UUID = field(default_factory=uuid4)

    def solve(self, setting: Setting) -> Result:
        # CVXPY tells variables apart by id. Unpickled ones keep theirs, and a fresh process counts from 1 again.
        if ID_COUNTER.count < self.unused_id:
            ID_COUNTER.count = self.unused_id
        reformulation = _worker.reformulation if getattr(_worker, "key", None) == self.key else None
        problem = reformulation.problem if reformulation else cp.Problem(*pickle.loads(self.pickled)[1:])
        for parameter in parameters_of(problem):
            if parameter.id in setting:
                parameter.save_value(setting[parameter.id])
        _worker.reformulation, _worker.key = reformulation or Reformulation(problem, self.transforms), self.key
        report = print if self.verbose else None
        result, _ = _worker.reformulation._solve(checked_context(**self.options), report, is_warm=False)
        empty = cp.Problem(cp.Minimize(0))
        return _attached(result, empty, empty)  # the caller has the trees, so they need not travel back


def _finished(
    job: _Job, settings: Sequence[Setting], executor: Executor | None
) -> Iterator[tuple[int, Callable[[], Result]]]:
    """Each setting's position, with a call that returns its result or raises its error."""
    if executor is None:
        yield from enumerate(partial(job.solve, setting) for setting in settings)
        return
    futures = {}
    try:
        for index, setting in enumerate(settings):
            futures[executor.submit(job.solve, setting)] = index
        for future in as_completed(futures):
            yield futures[future], future.result
    finally:  # after an interrupt, leave no queue behind
        for future in futures:
            future.cancel()


def _attached(result: Result, problem: cp.Problem, typed: cp.Problem) -> Result:
    """The result with this problem's trees in its certificate, so that all of a sweep's results share one set."""
    statement = replace(
        result.certificate.statement,
        objective=problem.objective.expr,
        constraints=tuple(problem.constraints),
        variables=tuple(variables_of(problem)),
    )
    search = result._conflict_search and replace(result._conflict_search, typed=typed)
    return replace(result, certificate=replace(result.certificate, statement=statement), _conflict_search=search)


def _pickled(problem: cp.Problem) -> bytes:
    """The trees without CVXPY's solver caches, which do not pickle. Leaves go first, so depth costs no recursion."""
    try:
        return pickle.dumps((nodes_of(problem), problem.objective, problem.constraints), pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(f"sweep solves copies of the problem, but this one does not pickle: {error}") from error


def _unused_id(problem: cp.Problem) -> int:
    """An id above all of the problem's, even if it was itself unpickled."""
    parts = (*variables_of(problem), *parameters_of(problem), *problem.constraints)
    return max([ID_COUNTER.count, *(part.id + 1 for part in parts)])


def _settings(problem: cp.Problem, values: Mapping[cp.Parameter, Iterable[Any]]) -> list[Setting]:
    if not isinstance(values, Mapping):
        raise TypeError(f"sweep needs a dict such as {{parameter: [1, 2, 3]}}, not {type(values).__name__}.")
    if not values:
        raise ValueError("sweep needs at least one Parameter with its values.")
    own = {parameter.id: parameter for parameter in parameters_of(problem)}
    columns = {}
    for parameter, column in values.items():
        if not isinstance(parameter, cp.Parameter):
            raise TypeError(f"Only a cvxpy.Parameter can be swept, not {type(parameter).__name__}.")
        if parameter.id not in own:
            raise ValueError(f"{parameter.name()} is not a Parameter of this problem.")
        columns[parameter.id] = _checked(parameter, column)
    for parameter in own.values():
        if isinstance(parameter, cp.CallbackParam):
            raise TypeError(f"The CallbackParam {parameter.name()} cannot follow a sweep. Use a plain Parameter.")
        if parameter.id not in columns and parameter.value is None:
            raise ValueError(f"The Parameter {parameter.name()} has no value, and is not swept.")
    if len({len(column) for column in columns.values()}) > 1:
        counts = ", ".join(f"{own[key].name()} has {len(column)}" for key, column in columns.items())
        raise ValueError(f"Parameters advance together, so they need equally many values: {counts}.")
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def _checked(parameter: cp.Parameter, column: Any) -> list[Any]:
    """Copies of the values, converted as assigning them to the Parameter would."""
    name, checked = parameter.name(), []
    if isinstance(column, str | Mapping | set) or not isinstance(column, Iterable) or getattr(column, "ndim", 1) == 0:
        raise TypeError(f"The values of {name} must be a sequence, not {type(column).__name__}.")
    for index, value in enumerate(column):
        try:
            if value is None:
                raise ValueError("It is None.")
            checked.append(deepcopy(parameter._validate_value(value)))
        except (TypeError, ValueError) as error:
            raise ValueError(f"The value at position {index} does not fit the Parameter {name}. {error}") from None
    return checked


def _warn(outcomes: Sequence[Result | Exception]) -> None:
    def count(positions: list[int]) -> str:
        listed = ", ".join(map(str, positions[:10])) + ", …" * (len(positions) > 10)
        return f"{len(positions)} of {len(outcomes)} solves (at {listed})"

    if failed := [i for i, each in enumerate(outcomes) if isinstance(each, Exception)]:
        first = f"{type(outcomes[failed[0]]).__name__}: {outcomes[failed[0]]}"
        warnings.warn(f"{count(failed)} failed, and the list holds their exceptions. The first:\n{first}", stacklevel=3)
    if gaps := [i for i, r in enumerate(outcomes) if isinstance(r, Result) and not r.certificate.claim.is_final]:
        warnings.warn(f"Not proved optimal: {count(gaps)}. See their `value` and `bound`.", GapWarning, stacklevel=3)
