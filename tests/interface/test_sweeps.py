"""Sweeps over Parameter values: here, in threads, in spawned processes and on a Dask cluster."""

import io
import multiprocessing
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

MEAN, VARIANCE, RATES = np.array([0.08, 0.12]), np.array([0.01, 0.04]), [0.04, 0.0, 0.02, 0.0]


def sharpe():
    w, rate = cp.Variable(2, name="w"), cp.Parameter(name="rate", nonneg=True)
    ratio = (MEAN @ w - rate) / cp.sqrt(cp.quad_form(w, np.diag(VARIANCE)))
    return cp.Problem(cp.Maximize(ratio), [cp.sum(w) == 1, w >= 0]), w, rate


@pytest.fixture(scope="module", params=["here", "threads", "processes", "dask"])
def executor(request):
    if request.param == "here":
        yield None
    elif request.param == "threads":
        with ThreadPoolExecutor(4) as pool:
            yield pool
    elif request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        distributed = pytest.importorskip("distributed")
        local = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        }
        with (
            distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client.get_executor()


@pytest.mark.parametrize("options", [{}, {"solver": "CLARABEL"}], ids=["direct", "named"])
def test_results_come_in_order_and_the_problem_is_untouched(executor, options):
    problem, w, rate = sharpe()
    rate.value = 0.01
    value = problem.solve(method="reformulate")
    point = w.value.copy()
    results = rf.sweep(problem, {rate: RATES}, executor, **options)
    for r, result in zip(RATES, results, strict=True):
        weights = (MEAN - r) / VARIANCE
        assert result.status == "optimal" and result.certificate.verify()
        assert result.value == pytest.approx(np.sqrt(weights @ (MEAN - r)))
        assert result[w] == pytest.approx(weights / weights.sum(), abs=1e-4)
    assert rate.value == 0.01 and problem.value == value and np.array_equal(w.value, point)
    assert pickle.loads(pickle.dumps(results))[0].certificate.verify()


def test_a_failure_stands_in_its_place(executor):
    x, c = cp.Variable(), cp.Parameter()
    problem = cp.Problem(cp.Minimize(c * cp.exp(x)), [x >= 0, x <= 1])
    with pytest.warns(UserWarning, match=r"1 of 3 solves \(at 1\) failed") as caught:
        first, failure, last = rf.sweep(problem, {c: [1, np.inf, 2]}, executor)
    assert isinstance(failure, ValueError)
    assert [first.value, last.value] == pytest.approx([1, 2])
    assert c.value is None and x.value is None and problem.status is None
    assert [each.filename for each in caught if "failed" in str(each.message)] == [__file__]


def test_gaps_give_one_warning(executor):
    x, c = cp.Variable(2), cp.Parameter()
    problem = cp.Problem(cp.Minimize(x[0] * x[1] + c * cp.sum(x**3)), [x >= -1, x <= 1])
    with pytest.warns(rf.GapWarning, match="2 of 2") as caught:
        results = rf.sweep(problem, {c: [1, 2]}, executor, transforms=["local_search"], time_limit=20)
    assert [result.status for result in results] == ["feasible"] * 2
    assert sum(each.category is rf.GapWarning for each in caught) == 1


def test_a_function_comes_back(executor):
    f, weight, t = rf.Function(), cp.Parameter(nonneg=True), np.linspace(0, 1, 8)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(f(t) - t**2) + weight * rf.roughness(f)))
    loose, stiff = rf.sweep(problem, {weight: [1e-4, 1]}, executor)
    assert abs(loose[f](0.5) - 0.25) < abs(stiff[f](0.5) - 0.25)
    assert stiff.certificate.verify() and f.value is None


def test_a_deep_tree_travels(executor):
    x, c = cp.Variable(), cp.Parameter()
    state = x
    for _ in range(100):
        state = -(state + 1)
    (result,) = rf.sweep(cp.Problem(cp.Minimize(cp.square(state - c) + 1)), {c: [3]}, executor)
    assert result[x] == pytest.approx(3, abs=1e-3)


def test_a_fresh_process_gives_out_no_id_of_the_problem():
    class Fresh(Executor):
        def submit(self, *call):
            code = "import cvxpy, pickle, sys; f, x = pickle.load(sys.stdin.buffer); f(x); print(cvxpy.Variable().id)"
            self.id = int(subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(call)))
            future = Future()
            future.set_result(call[0](call[1]))
            return future

    x, c, fresh = cp.Variable(var_id=10**9), cp.Parameter(), Fresh()
    rf.sweep(cp.Problem(cp.Minimize(x), [x >= c]), {c: [1]}, fresh)
    assert fresh.id > x.id


def test_parameters_advance_together():
    x, low, high, cost = cp.Variable(2), cp.Parameter(2), cp.Parameter(), cp.Parameter(value=2.0)
    problem = cp.Problem(cp.Minimize(cost * cp.sum(x)), [x >= low, x <= high])
    first, second = rf.sweep(problem, {low: np.array([[1, 2], [3, 4]]), high: iter([5, 0])})
    assert first.value == pytest.approx(6) and second.status == "infeasible"
    assert rf.sweep(problem, {low: [], high: []}) == []


def test_a_problem_that_cvxpy_has_solved_can_be_swept():
    x, c = cp.Variable(), cp.Parameter(value=1.0)
    problem = cp.Problem(cp.Minimize(x), [x >= c])
    problem.solve(solver="CLARABEL")
    assert rf.sweep(problem, {c: [2]})[0].value == pytest.approx(2)
    assert problem.constraints[0].dual_value == pytest.approx(1)


def test_an_interrupt_cancels_the_queue():
    class Interrupted(Executor):
        futures = ()

        def submit(self, *call):
            self.futures += (Future(),)
            if len(self.futures) == 1:
                self.futures[0].set_exception(KeyboardInterrupt())
            return self.futures[-1]

    (problem, _, rate), pool = sharpe(), Interrupted()
    with pytest.raises(KeyboardInterrupt):
        rf.sweep(problem, {rate: RATES}, pool)
    assert all(future.cancelled() for future in pool.futures[1:])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_bar_shows_only_on_a_terminal(monkeypatch, is_terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(sys, "stderr", stream := Stream())
    problem, _, rate = sharpe()
    rf.sweep(problem, {rate: [0, 0.01]})
    assert "2/2" in stream.getvalue() if is_terminal else not stream.getvalue()


def test_bad_arguments():
    problem, w, rate = sharpe()
    other, callback = cp.Parameter(name="other"), cp.CallbackParam(lambda: rate.value)
    two = cp.Problem(problem.objective, [w <= other])
    for arguments, options, error, text in [
        ((w, {rate: [0]}), {}, TypeError, "cvxpy.Problem"),
        ((problem, [0]), {}, TypeError, "dict"),
        ((problem, {}), {}, ValueError, "at least one"),
        ((problem, {w: [0]}), {}, TypeError, "not Variable"),
        ((problem, {other: [0]}), {}, ValueError, "other is not a Parameter of"),
        ((problem, {rate: 0.1}), {}, TypeError, "sequence"),
        ((problem, {rate: np.array(0.1)}), {}, TypeError, "sequence"),
        *(((problem, {rate: [0, bad]}), {}, ValueError, "position 1") for bad in (-1, None, "a", [1, 2], np.nan)),
        ((two, {rate: [0]}), {}, ValueError, "other has no value"),
        ((two, {rate: [0], other: [1, 2]}), {}, ValueError, "rate has 1, other has 2"),
        ((cp.Problem(problem.objective, [w <= callback]), {rate: [0]}), {}, TypeError, "CallbackParam"),
        ((problem, {rate: [0]}, 4), {}, TypeError, "Executor"),
        ((problem, {rate: [0]}), {"tolerance": -1}, ValueError, "tolerance"),
        ((problem, {rate: [0]}), {"solver": "NONE"}, ValueError, "not installed"),
        ((problem, {rate: [0]}), {"transforms": ["none"]}, ValueError, "no transform"),
    ]:
        with pytest.raises(error, match=text):
            rf.sweep(*arguments, **options)


def various_problems():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        A, b = rng.normal(size=(5, 5)), rng.normal(size=5)
        x, y, z, s = cp.Variable(5), cp.Variable(2, pos=True), cp.Variable(5), cp.Variable(5, boolean=True)
        ratio, _, rate = sharpe()
        rate.value = 0.01 * seed
        yield ratio
        yield cp.Problem(cp.Minimize(cp.quad_form(x, A + A.T) + b @ x), [cp.sum_squares(x) <= 1])
        yield cp.Problem(cp.Maximize(y[0] * y[1]), [y[0] + 2 * y[1] <= 1 + seed])
        yield cp.Problem(cp.Minimize(cp.sum_squares(A @ z - b)), [rf.card(z) <= 2])
        yield cp.Problem(cp.Minimize(b @ s), [np.abs(A[0]) @ s <= 1])


def test_solves_of_different_problems_in_threads_do_not_disturb_each_other():
    def solve(problem):
        return rf.reformulate(problem).solve()

    alone, interval = [solve(problem) for problem in various_problems()], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with warnings.catch_warnings(), ThreadPoolExecutor(4) as pool:
            together = list(pool.map(solve, various_problems()))
    finally:
        sys.setswitchinterval(interval)
    for one, other in zip(alone, together, strict=True):
        assert other.status == one.status == "optimal" and other.certificate.verify()
        assert other.value == pytest.approx(one.value, rel=1e-6, abs=1e-9)
