"""The lifting: its symmetries and cliques, its sizes, and the traps in multiplying out."""

import warnings
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import reformulate as rf
from problems.beams import PhaseRetrieval, Precoder, complex_normal
from problems.family import symmetric
from problems.filters import Lowpass
from problems.lifting import BallWithACut, PoseGraph
from problems.power_flow import PowerFlow
from reformulate.transforms.lifting.chordal import cliques_of
from reformulate.transforms.lifting.determinants import with_determinants_turned
from reformulate.transforms.lifting.recovery import of_lower_rank, spectral_factor

from ..support.models import model_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def lifted(problem, time_limit=20):
    with warnings.catch_warnings(action="ignore", category=rf.GapWarning):
        return rf.reformulate(problem, transforms=["lift"]).solve(time_limit=time_limit)


def proved(problem):
    result = lifted(problem)
    assert result.status == "optimal"
    assert result.certificate.verify()
    return result


def test_power_flow_on_thirty_buses(rng):
    result = proved(PowerFlow(rng, 30).typed_in_real_numbers())
    assert "Hermitian matrix of order 30" in result.steps[0].summary
    assert "cliques" in result.steps[0].summary


def test_a_pose_graph_on_which_the_solver_stalls(rng):
    graph = PoseGraph(rng, 40)
    result = proved(graph.problem())
    assert "order 159" in result.steps[0].summary
    assert result.value <= graph.optimum() * (1 + 1e-6)


def test_a_filter_sixty_decibels_down(rng):
    assert proved(Lowpass(rng, 40, 0.1).problem()).value < 1e-3


@pytest.mark.parametrize(("taps", "transition", "limit"), [(16, 0.17, 0.003), (20, 0.17, 0.01), (32, 0.12, 0.005)])
def test_a_filter_with_the_least_ripple(rng, taps, transition, limit):
    data = Lowpass(rng, taps, transition)
    h = cp.Variable(taps)
    ripple = cp.max(cp.abs(cp.abs(data.response(data.passband) @ h) ** 2 - 1))
    result = proved(cp.Problem(cp.Minimize(ripple), [cp.abs(data.response(data.stopband) @ h) <= limit]))

    r, worst = cp.Variable(taps), cp.Variable()
    miss = data.spectrum(data.passband) @ r - 1
    stopped, every = (data.spectrum(w) @ r / limit**2 for w in (data.stopband, np.linspace(0, np.pi, 5000)))
    on_a_grid = cp.Problem(cp.Minimize(worst), [miss <= worst, -miss <= worst, stopped <= 1, every >= 0])
    assert result.value == pytest.approx(on_a_grid.solve(solver=cp.HIGHS), rel=1e-3)


def gains(data, h):
    return (cp.abs(data.response(w) @ h) for w in (data.passband, data.stopband))


def test_a_filter_in_decibels(rng):
    data = Lowpass(rng)
    passing, stopped = (20 * cp.log(each) / np.log(10) for each in gains(data, cp.Variable(8)))
    result = proved(cp.Problem(cp.Minimize(cp.max(stopped)), [cp.abs(passing) <= 20 * np.log10(1.05)]))
    assert result.value == pytest.approx(20 * np.log10(data.optimum()), abs=1e-4)


def test_the_ripple_that_a_stopband_costs(rng):
    """The best filter of ripple 1.05 either way, scaled so that its passband is centred on 1."""
    data = Lowpass(rng)
    passing, stopped = gains(data, cp.Variable(8))
    least = data.optimum()
    middle = (1.05 + 1 / 1.05) / 2
    ripple = 1.05 / middle - 1
    in_logarithms = cp.Problem(cp.Minimize(cp.max(cp.abs(cp.log(passing)))), [stopped <= least])
    assert proved(in_logarithms).value == pytest.approx(np.log(1.05), rel=1e-5)
    weighted = cp.maximum(cp.max(cp.abs(passing - 1)), cp.max(stopped) * ripple * middle / least)
    assert proved(cp.Problem(cp.Minimize(weighted))).value == pytest.approx(ripple, rel=1e-5)


def test_a_fixed_gain_at_rest_keeps_the_autocorrelation(rng):
    h = cp.Variable(8)
    passing, stopped = gains(Lowpass(rng), h)
    result = proved(cp.Problem(cp.Minimize(cp.max(stopped)), [passing >= 1.9, cp.sum(h) == -2]))
    assert "autocorrelation" in result.steps[0].summary


def test_limits_on_the_parts_of_the_voltages(rng):
    data = PowerFlow(rng)
    problem = data.typed_in_real_numbers()
    boxes = [each <= 1.1 for each in problem.variables() if each.name() in "ef"]
    boxes += [each >= -1.1 for each in problem.variables() if each.name() in "ef"]
    result = proved(cp.Problem(problem.objective, problem.constraints + boxes))
    assert result.value == pytest.approx(data.optimum(), rel=2e-6)


def test_relative_rotations(rng):
    data = PoseGraph(rng, 4)
    R, _ = data.unknowns()
    limits = [each.T @ each == np.eye(3) for each in R]
    edges = list(zip(data.edges, data.turns))
    quadratic = sum(cp.sum_squares(R[j] - R[i] @ turn) for (i, j), turn in edges)
    quartic = sum(cp.sum_squares(R[i].T @ R[j] - turn) for (i, j), turn in edges)
    first, second = (proved(cp.Problem(cp.Minimize(each), limits)).value for each in (quadratic, quartic))
    assert second == pytest.approx(first, rel=2e-6)


def test_unequal_weights_on_a_relative_rotation_are_not_constant():
    G, H = cp.Variable((2, 2)), cp.Variable((2, 2))
    cost = cp.sum_squares(cp.multiply(np.array([[1, 0], [0, 1]]), G.T @ H))
    assert lifted(cp.Problem(cp.Minimize(cost), [np.eye(2) == G.T @ G, np.eye(2) == H.T @ H]), 1).bound <= 0


def test_cosines_and_sines_beside_an_array_of_places():
    c, s, places = cp.Variable(3), cp.Variable(3), cp.Variable((3, 2))
    ahead, aside = cp.vstack([c, s]).T, cp.vstack([-s, c]).T
    steps = places[[1, 2, 0]] - places - np.diag([1, 1, 3]) @ ahead - np.diag([0, 0, 4]) @ aside
    result = proved(cp.Problem(cp.Minimize(cp.sum_squares(steps)), [c**2 + s**2 == 1]))
    assert result.value == pytest.approx(3)
    assert "Hermitian" in result.steps[0].summary


def test_the_logarithm_of_a_determinant(rng):
    data = Precoder(rng)
    F = cp.Variable((3, 3))
    rate = cp.log(rf.det(np.eye(3) + data.H @ F @ F.T @ data.H.T))
    result = proved(cp.Problem(cp.Maximize(rate), [cp.sum_squares(F) <= 3, cp.sum(F**2, axis=1) <= 1.1]))
    assert result.value == pytest.approx(data.optimum(), rel=2e-6)


@pytest.mark.parametrize("is_complex", [False, True])
def test_a_capacity_typed_by_streams(rng, is_complex):
    """Water-filling over both modes."""
    H = complex_normal(rng, 2, 3) if is_complex else rng.normal(size=(2, 3))
    F = cp.Variable((3, 2), complex=is_complex)
    rate = cp.log_det(2 * np.eye(2) + F.H @ H.conj().T @ H @ F)
    strengths = np.linalg.svd(H, compute_uv=False) ** 2
    level = (100 + np.sum(2 / strengths)) / 2
    result = proved(cp.Problem(cp.Maximize(rate), [cp.sum_squares(F) <= 100]))
    assert result.value == pytest.approx(np.log(level * strengths).sum(), rel=2e-6)


def test_a_weak_mode_that_the_channels_gram_matrix_rounds_away():
    H = np.array([[1e9, 1e9], [5, -5]])
    F = cp.Variable((2, 2))
    problem = cp.Problem(cp.Maximize(cp.log_det(np.eye(2) + (H @ F).T @ (H @ F))), [cp.sum_squares(F) <= 2])
    model = model_of(problem).normal
    turned = with_determinants_turned(model)
    assert turned is not model
    assert -turned.at(turned.objective, np.eye(2).ravel()).value >= np.log(2e18) + np.log(51)


def test_a_dual_without_room():
    """The largest small hexagon as Hock and Schittkowski state it, whose solutions are far from unique."""
    x = cp.Variable(9)
    corners = [x[0:2], x[2:4], x[4:6], x[6:8], cp.hstack([0, x[8]]), np.zeros(2)]
    pairs = [(1, 5), (4, 5), (2, 5), (0, 4), (0, 2), (0, 3), (1, 2), (1, 3), (3, 4)]
    areas = cp.hstack([x[0] * x[3] - x[1] * x[2], x[2] * x[8], -x[4] * x[8], x[4] * x[7] - x[5] * x[6]])
    limits = [cp.sum_squares(corners[i] - corners[j]) <= 1 for i, j in pairs]
    result = proved(cp.Problem(cp.Maximize(cp.sum(areas) / 2), [*limits, areas >= 0, x[8] >= 0]))
    assert result.value == pytest.approx(np.sqrt(3) / 2)


def test_a_slack_bus_keeps_the_matrix_hermitian(rng):
    """Its power is then affine, and the square of that must not be lifted."""
    data = PowerFlow(rng, 9)
    V = cp.Variable(9, complex=True)
    result = proved(data.dispatch(cp.multiply(V, cp.conj(data.Y @ V)), [cp.abs(V) <= 1.1, V[0] == 1.05]))
    assert "Hermitian matrix of order 9" in result.steps[0].summary


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_any_units(rng, unit):
    data = PhaseRetrieval(rng)
    x = cp.Variable(4, complex=True)
    result = proved(cp.Problem(cp.Minimize(cp.norm1(cp.abs(data.A @ x) ** 2 - unit**2 * data.b))))
    assert result.value == pytest.approx(unit**2 * data.optimum(), rel=2e-6)


def test_far_from_the_origin(rng):
    data = BallWithACut(rng)
    x = cp.Variable(5) - 1e6
    problem = cp.Problem(cp.Minimize(x @ data.Q @ x + 2 * data.g @ x), [cp.norm(x) <= 1, data.a @ x <= 0.1])
    assert proved(problem).value == pytest.approx(data.optimum(), rel=2e-6)


@pytest.mark.parametrize("faint", [1e-8, 1e-10])
def test_a_direction_that_the_products_round_away(faint):
    """At x[0] = -x[1] = -1 / faint both misses vanish, although the two squares have one matrix to rounding."""
    x = cp.Variable(2)
    misses = cp.hstack([(x[0] + x[1]) ** 2 - 1, (x[0] + (1 + faint) * x[1]) ** 2 - 4])
    assert lifted(cp.Problem(cp.Minimize(cp.norm1(misses)))).bound <= 0


def test_a_margin_that_does_not_cover_the_errors_fails(rng):
    proof = proved(PhaseRetrieval(rng).problem()).certificate.argument.proof
    assert proof.bound().value > 0
    assert replace(proof, margin=proof.margin / 2).bound().value == -np.inf


def test_a_slight_asymmetry_is_not_overlooked():
    """Only the imaginary part is rewarded, by far less than the terms beside it."""
    z = cp.Variable(complex=True)
    cost = cp.real(z) ** 2 + (1 - 1e-13) * cp.imag(z) ** 2 - 1
    result = lifted(cp.Problem(cp.Minimize(1e13 * cost), [cp.abs(z) >= 1, cp.abs(z) <= 2]), time_limit=1)
    assert result.bound <= -0.99


def test_the_rank_is_lowered_where_every_direction_is_optimal():
    x = cp.Variable(6)
    problem = cp.Problem(cp.Maximize(cp.minimum(cp.sum_squares(x[:3]), cp.sum_squares(x[3:]))), [cp.norm(x) <= 1])
    assert proved(problem).value == pytest.approx(0.5)


def test_lowering_the_rank_keeps_the_forms(rng):
    forms = np.array([symmetric(rng, 6) for _ in range(2)])
    V = rng.normal(size=(6, 5))
    narrow = of_lower_rank(V, 1, lambda A, B: np.tensordot(forms, A @ B.T))
    assert narrow.shape == (6, 1)
    assert np.tensordot(forms, narrow @ narrow.T) == pytest.approx(np.tensordot(forms, V @ V.T))


def test_a_spectral_factor_with_zeros_on_the_circle():
    h = np.convolve([1, 1, 1], [1, -0.5, 0.3])
    found = spectral_factor(np.correlate(h, h, "full")[4:])
    assert np.correlate(found, found, "full") == pytest.approx(np.correlate(h, h, "full"), abs=1e-12)


def test_cliques_cover_the_edges_and_form_a_tree(rng):
    first, second = rng.integers(40, size=(2, 60))
    cliques = [set(each) for each in cliques_of(first, second, 40, 40)]
    assert all(any({a, b} <= each for each in cliques) for a, b in zip(first, second))
    for place, clique in enumerate(cliques[1:], start=1):
        shared = clique & set().union(*cliques[:place])
        assert any(shared <= earlier for earlier in cliques[:place])


def test_a_tree_needs_only_second_order_cones(rng):
    z = cp.Variable(8, complex=True)
    pulls = complex_normal(rng, 7)
    problem = cp.Problem(cp.Maximize(cp.real(pulls @ cp.multiply(z[:-1], cp.conj(z[1:])))), [cp.abs(z) == 1])
    result = proved(problem)
    assert result.value == pytest.approx(np.abs(pulls).sum())
    assert not len(result.certificate.argument.proof.dual.conic.cones.psd)


def test_limits_that_contradict_each_other(rng):
    w = cp.Variable(3, complex=True)
    result = lifted(cp.Problem(cp.Minimize(cp.norm(w)), [cp.abs(complex_normal(rng, 4, 3) @ w) >= 10, cp.abs(w) <= 1]))
    assert result.status == "infeasible"
    assert result.certificate.verify()


def test_more_equalities_than_variables(rng):
    """From a start of the user's, local descent comes first, and SLSQP must not be handed these."""
    A = complex_normal(rng, 60, 6)
    x = cp.Variable(6, complex=True, value=complex_normal(rng, 6))
    proved(cp.Problem(cp.Minimize(0), [cp.abs(A @ x) == np.abs(A @ complex_normal(rng, 6))]))


def test_a_box_of_real_products_is_left_to_the_search(rng):
    x = cp.Variable(10, bounds=[0, 1])
    with pytest.raises(rf.NoReformulation):
        lifted(cp.Problem(cp.Minimize(x @ symmetric(rng, 10) @ x)))


@pytest.mark.parametrize("limits", [(0, 1e12), (-1e20, 0), (0, np.inf), (-np.inf, -10)])
def test_a_far_limit_on_an_angle_does_not_round_its_offsets_away(limits):
    """The difference is 2 sin(0.15) times a sine."""
    angle = cp.Variable(bounds=limits)
    difference = cp.nlp.cos(angle + 0.3) - cp.nlp.cos(angle)
    result = rf.reformulate(cp.Problem(cp.Maximize(difference)), ["polar", "lift"]).solve()
    assert result.status == "optimal"
    assert result.bound == pytest.approx(2 * np.sin(0.15), rel=1e-6)


@pytest.mark.filterwarnings("ignore::reformulate.GapWarning")
def test_nor_does_a_far_reference_angle():
    angle = cp.Variable(2)
    difference = cp.nlp.cos(angle[0] - angle[1] + 0.3) - cp.nlp.cos(angle[0] - angle[1])
    problem = cp.Problem(cp.Maximize(difference), [angle[0] == 1e14])
    assert rf.reformulate(problem, ["polar", "lift"]).solve().bound == pytest.approx(2 * np.sin(0.15), rel=1e-6)


@pytest.mark.parametrize(("shift", "wave"), [(-np.pi / 2, cp.nlp.sin), (2 * np.pi, cp.nlp.cos)])
def test_the_rounding_of_pi_is_no_constraint(shift, wave):
    """The equality holds at every angle."""
    angle = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.nlp.cos(angle + 1)), [cp.nlp.cos(angle + shift) == wave(angle)])
    assert rf.reformulate(problem, ["polar", "lift"]).solve().bound == pytest.approx(-1)
