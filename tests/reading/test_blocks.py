"""Large array operations are stored as blocks. Nothing but the time and the memory may depend on that."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import maximum_flow

import reformulate as rf
from reformulate.arrays import CHUNK
from reformulate.graph import nodes
from reformulate.graph.dependence import support
from reformulate.graph.interning import Interned
from reformulate.graph.nodes import Graph, Kind, Nodes
from reformulate.graph.normal import simplify
from reformulate.graph.values import Values


def _mixture(seed: int) -> tuple[Nodes, Nodes]:
    """Variables, and random operations on slices, repeats and shuffles of what came before."""
    rng = np.random.default_rng(seed)
    graph = Graph()
    x = graph.variables(12)
    found = [x]
    for _ in range(25):
        a, b = (found[k] for k in rng.integers(len(found), size=2))
        pool = graph.concatenate(found)
        options = [
            lambda a=a, b=b: a - b[::-1],
            lambda a=a: a * rng.integers(-1, 2, 12) + 0.5,
            lambda a=a, b=b: a.apply(Kind.MAX, b[3]),
            lambda pool=pool: pool[rng.integers(len(pool), size=12)].apply(Kind.ABS),
            lambda a=a: a + a.reshape(3, 4).reduce(weights=np.arange(4.0))[np.arange(12) % 3],
            lambda a=a: a.updated(slice(2), a[:2] * x[5:7]),
        ]
        found.append(options[rng.integers(len(options))]())
    pool = graph.concatenate(found)
    return x, pool[rng.permutation(len(pool))[:100]]


def _answers(seed: int) -> list[np.ndarray]:
    x, roots = _mixture(seed)
    point = np.linspace(-1, 1.3, 12)
    values = Values(roots, x, point)
    children = roots.children()
    terms = roots.terms()
    lists = [children.counts, children.node, children.weight, terms.counts, terms.node, terms.weight]
    walks = [*support(roots), x.graph.below(roots.ids), roots[:].offset(), values.value, values.gradient()]
    return [*lists, *walks, Values(simplify(roots), x, point).value]


@pytest.mark.parametrize("seed", range(8))
def test_blocks_answer_as_rows_do(seed: int, monkeypatch: pytest.MonkeyPatch) -> None:
    in_rows = _answers(seed)
    monkeypatch.setattr(nodes, "SMALLEST_BLOCK", 3)
    for ours, theirs in zip(_answers(seed), in_rows):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)


def test_a_block_keeps_its_own_copy_of_the_data() -> None:
    x = Graph().variables(CHUNK)
    weights = np.arange(1.0, CHUNK + 1)
    scaled = x * weights
    weights[:] = 0
    assert np.array_equal(Values(scaled, x, np.ones(CHUNK)).value, np.arange(1.0, CHUNK + 1))


def test_hashes_are_found_in_batches_of_any_length() -> None:
    rng = np.random.default_rng(0)
    hashes = rng.integers(2**64, size=20_000, dtype=np.uint64)
    interned = Interned()
    done = 0
    for length in (3, 5000, 1, 1500, 700, 1500, 2, 9000):
        interned.record(hashes[done : done + length], np.arange(done, done + length))
        done += length
        for asked in (rng.integers(len(hashes), size=size) for size in (40, 4000)):
            assert np.array_equal(interned.find(hashes[asked]), np.where(asked < done, asked, -1))


@pytest.mark.parametrize("unit", [1.0, 1e-7])
@pytest.mark.parametrize("scale", [None, 3.0])
def test_a_squared_norm_is_a_separable_loss(unit: float, scale: float | None) -> None:
    y = unit * np.array([0, 0.2, 0.1, 5, 5.2, 5.1])
    x = cp.Variable(6)
    loss = cp.norm(x - y) ** 2 if scale is None else scale**2 * cp.square(cp.norm(x - y) / scale)
    result = rf.reformulate(cp.Problem(cp.Minimize(loss + unit**2 * rf.card(cp.diff(x))))).solve()
    assert (result.status, result.steps[-1].name) == ("optimal", "segmentation")
    assert result.value == pytest.approx(1.04 * unit**2, rel=1e-9, abs=0)


def test_a_cubed_norm_is_not() -> None:
    x = cp.Variable(6)
    problem = cp.Problem(cp.Minimize(cp.norm(x - np.arange(6)) ** 3 + rf.card(cp.diff(x))))
    with pytest.raises(rf.NoReformulation):
        rf.reformulate(problem, transforms=["segmentation"]).solve()


@pytest.mark.parametrize("unit", [1.0, 1e-7])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_long_steps(unit: float, is_shuffled: bool) -> None:
    """The noise is too slight to pay for a jump, so each step gets its mean."""
    rng = np.random.default_rng(0)
    steps = unit * (np.arange(8.0)[:, None] + rng.uniform(-0.01, 0.01, (8, 5000)))
    level = cp.Variable(steps.size)
    line = level[rng.permutation(steps.size)] if is_shuffled else level
    cost = cp.sum_squares(steps.ravel() - line) + unit**2 * rf.card(cp.diff(line))
    result = rf.reformulate(cp.Problem(cp.Minimize(cost))).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(5000 * steps.var(axis=1).sum() + 7 * unit**2, rel=1e-9, abs=0)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_cut_of_several_chunks(copies: int) -> None:
    """With two copies of each pair's term, those of one pair are in different chunks."""
    side = 190
    n = side**2
    at_one, at_zero = np.random.default_rng(0).integers(1, 9, (2, n))
    pixel = np.arange(n).reshape(side, side)
    tail = np.append(pixel[1:], pixel[:, 1:])
    head = np.append(pixel[:-1], pixel[:, :-1])
    starts = np.r_[tail, head, np.full(n, n), pixel.ravel()]
    ends = np.r_[head, tail, pixel.ravel(), np.full(n, n + 1)]
    capacities = np.r_[np.full(2 * len(tail), copies), at_one, at_zero].astype(np.int32)
    least = maximum_flow(sp.csr_matrix((capacities, (starts, ends)), (n + 2, n + 2)), n, n + 1).flow_value

    x = cp.Variable(n, boolean=True)
    jumps = [cp.norm1(x[tail] - x[head]), cp.sum_squares(x[head] - x[tail])][:copies]
    result = rf.reformulate(cp.Problem(cp.Minimize(at_one @ x + at_zero @ (1 - x) + sum(jumps)))).solve()
    assert result.status == "optimal"
    assert result.value == pytest.approx(least)
