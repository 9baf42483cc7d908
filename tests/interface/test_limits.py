"""Problems too large or too deep, interruptions, threads, and the cost of importing."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf

CAPPED = """
import resource, sys, warnings
import cvxpy as cp, numpy as np, reformulate as rf

resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (100, 100))
warnings.simplefilter("ignore")
x, y = cp.Variable(100_000), cp.Variable(2, bounds=[0.1, 0.9])

def repeated(step, count):
    sys.setrecursionlimit(100_000)  # CVXPY's own limit comes first otherwise
    e = y[0]
    for _ in range(count):
        e = step(e)
    problem = cp.Problem(cp.Minimize(e))
    sys.setrecursionlimit(1000)
    return problem

for problem in [
    cp.Problem(cp.Minimize(cp.sum(cp.outer(x, x)))),
    cp.Problem(cp.Minimize(cp.Variable((40_000, 40_000))[0, 0] ** 3)),
    cp.Problem(cp.Minimize(cp.sum_squares(x) - cp.sum(x) ** 2), [x >= 0, x <= 1]),
    repeated(lambda e: cp.exp(-e) + y[1], 600),
    repeated(lambda e: e * (1 - e) + y[1] * e, 9),
]:
    try:
        print(rf.reformulate(problem).solve(time_limit=1).status)
    except rf.NoReformulation as refusal:
        print(str(refusal).splitlines()[0])
"""


def printed_by(code):
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=200)
    return run.stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="it caps the address space")
def test_huge_and_deep_problems_end_within_a_cap_on_memory_and_time():
    outer, huge, gram, deep, shared = printed_by(CAPPED)
    assert "10,000,000,000 entries" in outer
    assert "1,600,000,000 entries" in huge
    assert "nested too deeply" in deep
    assert {gram, shared} <= {"optimal", "feasible"}


def test_importing_loads_nothing_until_a_name_is_used():
    code = """
import sys, cvxpy as cp
before = set(sys.modules)
from reformulate import reformulate
print(*set(sys.modules) - before)
x = cp.Variable(nonneg=True)
print(round(cp.Problem(cp.Minimize(x + 1 / x)).solve(method="reformulate"), 4), "numba" in sys.modules)
"""
    assert printed_by(code) == ["reformulate", "2.0 False"]


def test_every_public_name_is_there():
    names = {}
    exec("from reformulate import *", names)
    assert {"reformulate", "sweep", "card", "Result", "registry"} <= names.keys() & set(dir(rf))
    assert not hasattr(rf, "nothing")


def interrupted(function, calls):
    """Whether Ctrl-C came, after so many of the library's own calls."""

    def count(frame, event, _):
        nonlocal calls
        if event == "call" and frame.f_globals["__name__"].startswith("reformulate.") and frame.f_lineno:
            calls -= not frame.f_code.co_flags & 0x20  # a generator may be closing, where errors are ignored
            if calls == 0:
                sys.setprofile(None)
                raise KeyboardInterrupt

    sys.setprofile(count)
    with suppress(KeyboardInterrupt):
        function()
    sys.setprofile(None)
    return calls <= 0


def test_ctrl_c_leaves_the_problem_usable():
    x, top = cp.Variable(name="x"), cp.Parameter(value=1.0)
    problem = cp.Problem(cp.Minimize((x + top) / (x + 2)), [x >= 0, x <= 3])
    reformulation, interruptions = rf.reformulate(problem), 0
    for calls in np.geomspace(3, 3000, 30).astype(int):
        reformulation.solve()
        top.value, x.value = 1 + 1 / calls, 2.5
        if interrupted(reformulation.solve, calls):
            interruptions += 1
            assert x.value == 2.5 or x.value == pytest.approx(0, abs=1e-6)
        assert reformulation.solve().value == pytest.approx(top.value / 2)
    assert interruptions > 15


INTERRUPTED = """
import os, signal, subprocess, cvxpy as cp, numpy as np, reformulate as rf

signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
X, x, A = cp.Variable((90, 90), PSD=True), cp.Variable(50, boolean=True), rng.integers(0, 100, (6, 50))
semidefinite = cp.Problem(cp.Minimize(cp.vdot(rng.normal(size=X.shape), X)), [cp.diag(X) == 1, X >= -0.05])
endless = {"solver": "SCS", "eps_abs": 0, "eps_rel": 0, "max_iters": 10**9}
for problem, options in [(semidefinite, endless), (cp.Problem(cp.Minimize(cp.norm1(A @ x - A.sum(1) // 2))), {})]:
    reformulation = rf.reformulate(problem)
    subprocess.Popen(f"sleep 4; kill -INT {os.getpid()}", shell=True)
    try:
        reformulation.solve(time_limit=1e4, **options)
    except KeyboardInterrupt:
        print("interrupted", problem.status)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_gets_through_solvers_that_would_run_for_hours():
    assert printed_by(INTERRUPTED).count("interrupted None") == 2


def test_solves_in_threads_leave_other_warnings_alone():
    def solved(size):
        x = cp.Variable(2, pos=True)
        return rf.reformulate(cp.Problem(cp.Minimize(cp.sum(x)), [x[0] * x[1] >= size**2])).solve(cp.SCS).value

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solved, range(1, 13))) == pytest.approx(range(2, 26, 2), rel=1e-5)
    with warnings.catch_warnings(record=True) as caught:
        warnings.warn("Solution may be inaccurate", stacklevel=1)
    assert len(caught) == 1
