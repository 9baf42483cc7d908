"""The script: its names, its data, and the printing of every kind of tree."""

import ast
import builtins
import inspect
import sys

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import reformulate as rf
from reformulate.arrays import dense
from reformulate.writing.identifiers import Identifiers

from ..support.scripts import run_script

NAMES = {
    "w": "w",
    "σ": "σ",
    "ﬁt": "fit",
    "net flow [kg]": "net_flow__kg",
    "2x": "x_2x",
    "lambda": "lambda_",
    "value": "value_",
    "np": "np_",
    "__builtins__": "builtins__",
    "!": "x",
    'a"); print("run")\n1 / 0 #\0': "a____print__run___1___0",
}


@pytest.mark.parametrize(("name", "identifier"), NAMES.items())
def test_a_name_never_becomes_code(name, identifier, capsys):
    x = cp.Variable(name=name)
    rate = cp.Parameter(name=name, value=2.0)
    reformulation = rf.reformulate(cp.Problem(cp.Maximize(x * cp.exp(-x)), [x >= rate - 2]))
    space = run_script(reformulation)
    assert (space["value"], space[identifier]) == (pytest.approx(1 / np.e), pytest.approx(1, rel=1e-3))
    assert not capsys.readouterr().out


def test_equal_names_are_kept_apart():
    first, second, third = cp.Variable(name="c"), cp.Variable(name="c"), cp.Variable(2, name="scale")
    ratio = (np.array([1, 2]) @ third + second) / first
    space = run_script(rf.reformulate(cp.Problem(cp.Maximize(ratio), [first >= 2, second <= 3, third <= [4, 5]])))
    assert [*sorted([space["c"], space["c2"]]), *space["scale"]] == pytest.approx([2, 3, 4, 5], rel=1e-5)


def test_small_data_are_written_out_and_large_data_are_read_by_name():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(30, 4))
    b = rng.normal(size=30)
    c = rng.normal(size=4)
    x = cp.Variable(4, name="x")
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + c @ x)))
    assert sorted(array.shape for array in reformulation.data.values()) == [(30,), (30, 4)]
    assert repr(c[0].item()) in reformulation.code()
    assert run_script(reformulation)["x"] == pytest.approx(np.linalg.solve(A.T @ A, A.T @ b - c / 2), rel=1e-5)


def test_a_long_sum_and_a_deep_recursion_compile():
    x = cp.Variable(4000, name="x")
    level = cp.Variable(name="start")
    for step in range(12):
        level = cp.maximum(0.5 * level + x[step], 0.25 * level)
    terms = cp.AddExpression([x[k] for k in range(4000)])
    code = rf.reformulate(cp.Problem(cp.Minimize(terms), [x >= 1, level <= 100])).code()
    assert ast.parse(code)
    assert len(code) < 30 * 4000


ATOMS = [
    lambda X: cp.norm(X, "fro") + cp.norm(X, 2) + cp.norm(X, "nuc") + cp.norm(X[0], 3) + cp.norm(X, 1),
    lambda X: cp.sum(cp.norm(X, axis=0)) + cp.sum(cp.max(X, axis=1, keepdims=True)) + cp.norm_inf(X[:, -1]),
    lambda X: cp.sum(cp.huber(X, 0.3)) - cp.sum(cp.entr(X)) + cp.sum(cp.kl_div(X, X.T + 1)),
    lambda X: cp.sum(X**1.7) + cp.sum(cp.power(X, -0.3, approx=False)) + cp.sum(cp.inv_pos(X)) - cp.sum(X**0.5),
    lambda X: -cp.geo_mean(X[0], [1, 2, 3]) + cp.sum_largest(X, 2) + cp.sum(cp.log_sum_exp(X, axis=0)),
    lambda X: cp.quad_form(X[1], np.eye(3) + 0.2) + cp.quad_over_lin(X[0], X[1, 1]) + cp.trace(X),
    lambda X: cp.sum_squares(cp.cumsum(X, axis=1)[::-1, 1:] - cp.reshape(X[:2], (3, 2), order="F")),
    lambda X: cp.sum_squares(cp.hstack([X[0, 0], X[[0, 2], [1, 1]], X[np.eye(3) > 0], cp.diag(X, 1)]) - 2),
    lambda X: cp.sum_squares(cp.vstack([X, cp.diag(X[0])]) @ sp.csr_array(np.tri(3))) + cp.tv(X),
    lambda X: cp.sum_squares(cp.kron(np.tri(2), X)) + cp.sum_squares(cp.convolve([1, -2], X[2])),
    lambda X: cp.sum(cp.abs((1 + 2j) * X - 1j)) + cp.lambda_max(X + X.T) + cp.sum(cp.maximum(X, 1.5, -X)),
    lambda X: cp.sum_squares(cp.concatenate([X, -(0 - X)], axis=1) / 3 - -1) + cp.sum_squares(X - X[0] - X[:, :1]),
]


@pytest.mark.parametrize("atoms", ATOMS)
def test_the_printed_tree_has_the_typed_ones_value(atoms):
    X = cp.Variable((3, 3), name="X")
    X.value = np.random.default_rng(0).uniform(1, 2, (3, 3))
    objective = atoms(X)
    reformulation = rf.reformulate(cp.Problem(cp.Minimize(objective), [X.value == X]))
    assert run_script(reformulation)["value"] == pytest.approx(objective.value, rel=1e-5)


@pytest.mark.parametrize("objective", [lambda x, y: x * y, lambda x, y: cp.exp(-(x**2)), lambda x, y: cp.sqrt(x) ** 3])
def test_an_infeasible_maximum_is_minus_infinity(objective):
    x, y = cp.Variable(name="x"), cp.Variable(name="y")
    problem = cp.Problem(cp.Maximize(objective(x, y)), [x >= 1, y >= 1, x + y <= 1])
    assert run_script(rf.reformulate(problem))["value"] == -np.inf


def test_a_root_of_an_optimum_of_zero_is_a_number():
    x, y = cp.Variable(name="x"), cp.Variable(name="y")
    problem = cp.Problem(cp.Minimize(cp.sqrt(cp.abs(x - 1) + y)), [y >= 0])
    assert run_script(rf.reformulate(problem))["value"] == pytest.approx(0, abs=1e-3)


def test_no_variable_hides_a_builtin_that_a_copied_function_uses():
    modules = [module for name, module in sys.modules.items() if name.startswith("reformulate.")]
    functions = {each for module in modules for each in vars(module).values() if inspect.isfunction(each)}
    sources = [inspect.getsource(each) for each in functions if getattr(each, "is_standalone", False)]
    bodies = [line for source in sources for line in ast.parse(source).body[0].body]
    used = {node.id for line in bodies for node in ast.walk(line) if isinstance(node, ast.Name)} & vars(builtins).keys()
    assert "len" in used
    assert {name for name in used if Identifiers().take(name) == name} == set()


@pytest.mark.parametrize(
    "function", [cp.exp, cp.sign, lambda A: A + 1, lambda A: cp.max(A, axis=0), lambda A: cp.hstack([A, A]).T]
)
def test_functions_of_sparse_data_keep_their_values(function):
    data = function(cp.Constant(sp.diags_array(np.arange(-2.0, 4.0)).tocsr()))
    x = cp.Variable(data.shape, name="x")
    space = run_script(rf.reformulate(cp.Problem(cp.Minimize(cp.sum_squares(x - data)))))
    assert space["x"] == pytest.approx(dense(data.value), abs=1e-6)


def test_the_sign_of_zero_is_cvxpys():
    x = cp.Variable(3, name="x")
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - cp.sign(np.array([-2.0, 0.0, 2.0])))))
    assert run_script(rf.reformulate(problem))["x"] == pytest.approx([-1, -1, 1])
