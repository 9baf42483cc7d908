"""Segments and clusters: pruning, huge entries and the clock."""

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.clusters import SeparatedClusters, best_clustering
from problems.counting import least_in_pieces
from reformulate.programs.contract import Context
from reformulate.transforms.segments.k_means_program import KMeans
from reformulate.transforms.segments.proof import Series
from reformulate.transforms.segments.segmentation_program import Segmentation

from ..support.solving import assert_proved, proved, solve


def least_by_quadratic_recursion(y, price, layers):
    sums, squares = np.append(0, np.cumsum(y)), np.append(0, np.cumsum(y**2))
    table = np.full((layers + 1, len(y) + 1), np.inf)
    table[:, 0] = -price
    for j in range(1, len(y) + 1):
        error = squares[j] - squares[:j] - (sums[j] - sums[:j]) ** 2 / np.arange(j, 0, -1)
        table[bool(layers) :, j] = np.min(table[: layers or 1, :j] + error, axis=1) + price
    return table[-1, -1]


@pytest.mark.parametrize("seed", range(6))
def test_pruning_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=20).repeat(50) * rng.choice([0.2, 3]) + np.round(rng.normal(size=1000), seed % 3)
    x, centres, price = cp.Variable(1000), cp.Variable(7), rng.choice([0.1, 5, 50])
    loss, jumps = cp.sum_squares(x - y), rf.card(cp.diff(x))
    assert solve(loss + price * jumps).value == pytest.approx(least_by_quadratic_recursion(y, price, 0), rel=1e-10)
    assert solve(loss, jumps <= 6).value == pytest.approx(least_by_quadratic_recursion(y, 0, 7), rel=1e-10)
    clustered = solve(cp.sum(rf.nearest_sq_dist(y, centres))).value
    assert clustered == pytest.approx(least_by_quadratic_recursion(np.sort(y), 0, 7), rel=1e-9, abs=1e-12)


def test_a_long_table_says_what_rests_on_the_algorithm():
    x = cp.Variable(3000)
    result = solve(cp.sum_squares(x - np.random.default_rng(0).normal(size=3000)) + 9 * rf.card(cp.diff(x)))
    assert "pruning" in str(result.certificate.verify())


def test_a_sentinel_blurs_no_other_segment():
    y, x = np.array([0.5, 0.75, 3.25, 3, 3.5]), cp.Variable(6)
    best = 0.4 + least_in_pieces(y, np.ones(5), np.full(4, 0.4), 5)
    proved(cp.sum_squares(x - np.append(y, 1e17)) + 0.4 * rf.card(cp.diff(x)), [], best)


def test_clusters_beside_a_missing_value_code():
    points = np.random.default_rng(1).normal(size=(8, 2)) + 9 * np.eye(2)[np.arange(8) % 2]
    cost = cp.sum(rf.nearest_sq_dist(np.vstack([points, [[-999999999, 0]]]), cp.Variable((3, 2))))
    assert_proved(cost, [], "k_means", best_clustering(points, np.ones(8), 2))


def test_k_means_with_no_time_left_still_places_every_centre():
    family = SeparatedClusters(np.random.default_rng(0))
    (finding,) = KMeans(family.points, family.weights, 3, is_last_word=True).direct(Context(deadline=0))
    assert finding.point.shape == (3, 2)
    assert finding.proof.bound().value <= family.optimum()


def test_a_sweep_resumes_between_looks_at_the_clock_and_stops_at_the_deadline(monkeypatch):
    monkeypatch.setattr("reformulate.transforms.segments.line_kernels.ROUND", 3)
    y = np.repeat([0.0, 5.0, -2.0], 10)
    program = Segmentation(Series(y, np.ones(30), np.append(0, np.ones(29)), most=None))
    (finding,) = program.direct(Context())
    assert finding.point == pytest.approx(y)
    assert finding.proof.bound().value == pytest.approx(2)
    assert not list(program.direct(Context(deadline=0)))
