"""The sections of an inspection, against per-sample scores and dense linear algebra."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npgrad
from npgrad.inspection.inspect_update import inspect_update

SEEDS = st.integers(0, 2**32 - 1)
DISTRIBUTIONS = [
    npgrad.Categorical(3),
    npgrad.MultiCategorical([2, 3]),
    npgrad.Bernoulli(),
    npgrad.Bernoulli(3),
    npgrad.Gaussian(1),
    npgrad.Gaussian(5),
]


def make_problem(seed=0, states=40, hidden=(4,), distribution=DISTRIBUTIONS[0], dtype=np.float64):
    rng = np.random.default_rng(seed)
    policy = npgrad.Policy(npgrad.mlp(3, hidden, distribution.size, last_gain=1), distribution)
    theta, obs = policy.init(rng, dtype), rng.standard_normal((states, 3))
    weights = rng.dirichlet(np.full(states, 5))
    actions, advantages = policy.sample(theta, obs, rng), rng.standard_normal(states)
    return policy, theta, npgrad.Batch(obs, actions, advantages, weights, scale=3)


def compute_fisher_and_gradient(policy, theta, batch):
    """Return F and g of a softmax policy from each sample's score."""
    F = 0
    for action, p in enumerate(policy.probabilities(theta, batch.obs).T):
        score = policy.score(theta, batch.obs, np.full(len(batch), action))
        F = F + (score.T * p * batch.weights) @ score
    weighted_advantages = batch.scale * batch.weights * batch.advantages
    return F, weighted_advantages @ policy.score(theta, batch.obs, batch.actions)


@settings(max_examples=8)
@given(SEEDS, st.sampled_from([5, 40]))  # fewer rows of B than parameters, and more
def test_solver_rows_match_the_dense_system(seed, states):
    policy, theta, batch = case = make_problem(seed, states)
    inspection = inspect_update(
        *case, sections="solvers", damping=0.1, kl_limit=0.03, cg_iterations=7
    )
    rows = {row.solver: row for row in inspection.solvers}
    F, g = compute_fisher_and_gradient(*case)
    A = F + 0.1 * np.eye(len(g))
    exact = np.linalg.solve(A, g)
    directions = dict.fromkeys(["inverse", "cholesky", "pinv", "gram", "cg 50"], exact)
    for name, x in (directions | {"gradient": g, "diagonal": g / np.diag(A)}).items():
        step, row = x * math.sqrt(0.06 / (x @ A @ x)), rows[name]
        cosine = x @ exact / np.linalg.norm(x) / np.linalg.norm(exact)
        old, new = (npgrad.surrogate(policy, theta, t, batch) for t in (theta, theta + step))
        assert math.cos(math.radians(row.angle)) == pytest.approx(cosine)
        assert row.residual == pytest.approx(
            np.linalg.norm(g - A @ x) / np.linalg.norm(g), abs=1e-9
        )
        assert row.predicted_kl == pytest.approx(step @ F @ step / 2)
        assert row.predicted_gain == pytest.approx(g @ step)
        assert row.kl == pytest.approx(batch.weights @ policy.kl(theta, theta + step, batch.obs))
        assert row.gain == pytest.approx(new - old)
    assert rows["cg 7"].kl == pytest.approx(inspection.report.trials[0].kl)
    assert rows["inverse"].peak_bytes > F.nbytes


@pytest.mark.parametrize(
    "options",
    [
        {"cg_iterations": 2},
        {"solver": "diagonal"},
        {"solver": "cholesky", "fisher": "sampled"},
        {"solver": "cholesky"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("algo", "take_step"), [("trpo", npgrad.trpo_step), ("npg", npgrad.npg_step)]
)
def test_report_states_the_measured_angle_and_gain_fraction(algo, take_step, options):
    case = make_problem()
    inspection = inspect_update(*case, sections=[], algo=algo, damping=1e-3, **options)
    step = take_step(*case, damping=1e-3, **options)[0] - case[1]
    F, g = compute_fisher_and_gradient(*case)
    A = F + 1e-3 * np.eye(len(g))
    exact = np.linalg.solve(A, g)
    cosine = step @ exact / np.linalg.norm(step) / np.linalg.norm(exact)
    angle = math.degrees(math.acos(min(cosine, 1)))
    gain_fraction = g @ step / math.sqrt((step @ A @ step) * (g @ exact))
    assert inspection.angle == pytest.approx(angle, abs=1e-4)
    assert inspection.gain_fraction == pytest.approx(gain_fraction)
    text = " ".join(str(inspection).split())
    assert f"{angle:.1f}° from the exact" in text
    assert f"{gain_fraction:.1%} of the exact step's predicted gain" in text


@settings(max_examples=8)
@given(SEEDS)
def test_cg_error_is_the_krylov_minimum_and_below_its_bound_and_steepest_descent(seed):
    case = make_problem(seed)
    F, g = compute_fisher_and_gradient(*case)
    for curve in inspect_update(*case, sections="cg", damping=0.1).cg:
        A = F + curve.damping * np.eye(len(g))
        exact, krylov = np.linalg.solve(A, g), np.column_stack([g, A @ g])
        error_vector = exact - krylov @ np.linalg.solve(krylov.T @ A @ krylov, krylov.T @ g)
        assert curve.error[2] == pytest.approx(
            math.sqrt(error_vector @ A @ error_vector / (g @ exact)), rel=1e-5
        )
        assert curve.residual[2] == pytest.approx(
            np.linalg.norm(A @ error_vector) / np.linalg.norm(g), 1e-5
        )
        assert curve.condition == pytest.approx(np.linalg.cond(A))
        assert curve.descent_error[1] == pytest.approx(curve.error[1])
        for upper_bound in (curve.bound, curve.descent_error):
            assert (curve.error <= upper_bound[: len(curve.error)] + 1e-10).all()


@pytest.mark.parametrize(("states", "rank"), [(5, 10), (200, 26)])
def test_fisher_section_matches_the_dense_matrix_and_its_spectrum(states, rank):
    # Two rows of B for each state; shift invariance of the logits removes 5 dimensions.
    case = make_problem(states=states)
    F, matrix = (
        compute_fisher_and_gradient(*case)[0],
        inspect_update(*case, sections="fisher").fisher,
    )
    np.testing.assert_allclose(matrix.dense, F, atol=1e-14)
    np.testing.assert_allclose(matrix.heat, abs(F), atol=1e-14)
    np.testing.assert_allclose(matrix.eigenvalues, np.linalg.eigvalsh(F)[::-1], atol=1e-13)
    assert (matrix.rank, matrix.condition) == (rank, math.inf)
    assert [(block.name, block.size) for block in matrix.blocks][::3] == [
        ("dense0.weight", 12),
        ("dense1.bias", 3),
    ]
    assert matrix.blocks[0].trace == pytest.approx(np.trace(F[:12, :12]))


def test_heat_map_pools_a_large_block_into_tiles():
    matrix = inspect_update(*make_problem(hidden=(64,)), sections="fisher").fisher
    assert matrix.heat.shape == (3 * 64 + 3,) * 2
    assert matrix.heat[1, 64] == pytest.approx(np.sqrt(np.mean(matrix.dense[3:6, 192] ** 2)))


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_fisher_definitions_agree(distribution):
    inspection = inspect_update(*make_problem(distribution=distribution), sections="fisher")
    covariance, hessian = inspection.fisher.definitions
    assert covariance.difference < 1e-12
    assert hessian.difference < 1e-5


def test_incorrect_fisher_root_disagrees_with_both_other_definitions():
    class DoubledFisherCategorical(npgrad.Categorical):
        def fisher_root(self, z):
            return super().fisher_root(z) * math.sqrt(2)

    inspection = inspect_update(
        *make_problem(distribution=DoubledFisherCategorical(3)), sections="fisher"
    )
    assert [definition.difference for definition in inspection.fisher.definitions] == pytest.approx(
        [0.5, 0.5], 1e-5
    )


def test_definition_check_samples_actions_if_too_many_to_enumerate():
    inspection = inspect_update(*make_problem(distribution=npgrad.Bernoulli(11)), sections="fisher")
    assert "draws" in inspection.fisher.definitions[0].method
    assert inspection.fisher.definitions[0].difference < 5 * math.sqrt(2 / (40 * 1024)) * 2


def test_fisher_estimate_errors_decrease_with_the_sample_size():
    actions, states = inspect_update(*make_problem(states=640), sections="sampling").sampling
    assert (actions.samples[0], actions.samples[-1], states.samples[-1]) == (20, 5120, 320)
    for estimates in (actions, states):
        slope = np.polyfit(np.log(estimates.samples), np.log(estimates.error), 1)[0]
        assert -0.8 < slope < -0.3  # −½, and slightly steeper without replacement
        assert estimates.angle[-1] < estimates.angle[0] / 2


def assert_on_path(search):
    """Assert that each trial's KL and gain equal the path's at its fraction."""
    indices = np.searchsorted(search.path.fractions, [trial.fraction for trial in search.trials])
    np.testing.assert_allclose(search.path.kl[indices], [trial.kl for trial in search.trials], 1e-8)
    np.testing.assert_allclose(
        search.path.objective[indices], [t.gain for t in search.trials], 1e-8
    )


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"kl_limit": 20, "damping": 1e-4}, "accepted"),
        ({"kl_limit": 20, "damping": 1e-4, "max_trials": 1}, "line_search_failed"),
        ({"kl_limit": 20, "damping": 1e-4, "max_trials": 1, "fisher_states": 9}, None),
        ({"algo": "penalty", "penalty": 0.01, "penalty_steps": 2}, "accepted"),
    ],
)
def test_line_search_trials_lie_on_the_path(options, status):
    case = make_problem(distribution=npgrad.Gaussian(1))
    inspection = inspect_update(*case, sections="line_search", cg_iterations=10, **options)
    assert status in (None, inspection.report.status)
    assert inspection.report.backtracks
    assert_on_path(inspection.line_search)
    path = inspection.line_search.path
    assert path.linear_gain[-1] == pytest.approx(1.25 * npgrad.policy_gradient(*case) @ path.step)


def test_report_explains_each_trial_verdict():
    case = make_problem(distribution=npgrad.Gaussian(1))
    inspection = inspect_update(*case, kl_limit=20, damping=1e-4, max_trials=1)
    trial = inspection.report.trials[0]
    assert f"the KL is {trial.kl / 20:.4g} × δ" in inspection.line_search.reasons[0]
    assert "Rejected (line_search_failed)" in str(inspection)
    assert f"1 {trial.verdict}" in str(inspection)


def test_zero_damping_skips_the_solvers_that_need_a_nonsingular_matrix():
    inspection = inspect_update(*make_problem(), damping=0)
    assert inspection.left_out.keys() == {"inverse", "cholesky", "gram", "kfac", "diagonal"}
    assert {row.solver: row for row in inspection.solvers}["pinv"].residual < 1e-9
    assert inspection.cg[0].damping == 0
    assert inspection.fisher.damped_condition == math.inf


def test_zero_damping_inverts_a_nonsingular_fisher():
    inspection = inspect_update(
        *make_problem(hidden=(), distribution=npgrad.Bernoulli()), damping=0
    )
    row = {row.solver: row for row in inspection.solvers}["inverse"]
    assert row.predicted_kl == pytest.approx(inspection.kl_limit)
    assert inspection.fisher.condition == pytest.approx(np.linalg.cond(inspection.fisher.dense))


@pytest.mark.parametrize("advantages", [(1.0, 1.0), (1.0, -1.0)])
def test_zero_gradient_skips_the_sections_that_need_g(advantages):
    policy, theta, _ = make_problem()
    inspection = inspect_update(policy, theta, npgrad.Batch(np.ones((2, 3)), [0, 0], advantages))
    assert inspection.left_out.keys() == {"solvers", "cg", "line_search", "turning", "geometry"}
    assert inspection.fisher.rank == 2
    assert "No step" in str(inspection)


def test_report_states_that_a_single_action_has_zero_fisher():
    assert "F is zero" in str(
        inspect_update(*make_problem(0, 1, distribution=npgrad.Categorical(1)))
    )


def test_float32_solvers_are_measured_in_float64():
    inspection = inspect_update(*make_problem(dtype=np.float32), damping=0.01)
    assert 1e-9 < {row.solver: row for row in inspection.solvers}["cholesky"].residual < 1e-4
    assert inspection.fisher.definitions[1].difference < 1e-5
    assert (inspection.dtype, inspection.left_out) == ("float32", {})


def test_items_above_the_memory_limit_are_skipped():
    case = make_problem(hidden=(64, 64))  # F alone takes 170 MB
    tracemalloc.start()
    inspection = inspect_update(*case, damping=0.01, memory_limit=0.02)
    assert tracemalloc.is_tracing()
    tracemalloc.stop()
    assert inspection.left_out.keys() == {"inverse", "cholesky", "pinv", "heat map"}
    assert all("memory_limit = 0.02 GB" in reason for reason in inspection.left_out.values())
    assert inspection.fisher.rank == 80
    assert {row.solver: row for row in inspection.solvers}["cg 50"].angle < 1e-3


def test_line_search_is_reported_under_any_memory_limit():
    inspection = inspect_update(*make_problem(), damping=0, memory_limit=1e-9)
    assert {"angles", "cg", "spectrum", "heat map"} <= inspection.left_out.keys()
    assert_on_path(inspection.line_search)
    assert "accepted" in str(inspection)
    assert math.isnan(inspection.gain_fraction)
    assert "accuracy is not measured" in str(inspection)


@pytest.mark.parametrize(("inputs", "hidden", "actions"), [(4, (200,), 2), (300, (), 4)])
def test_dense_fisher_of_a_wide_layer_stays_within_dense_bytes(inputs, hidden, actions):
    rng = np.random.default_rng(0)
    policy = npgrad.Policy(npgrad.mlp(inputs, hidden, actions), npgrad.Categorical(actions))
    fisher = npgrad.Fisher(policy, policy.init(rng), rng.standard_normal((300, inputs)))
    tracemalloc.start()
    F, peak = fisher.dense(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= fisher.estimate_dense_bytes()
    np.testing.assert_allclose(F @ fisher.theta, fisher @ fisher.theta, atol=1e-12)


@pytest.mark.parametrize(
    ("states", "hidden", "skipped"),
    [(2000, (4,), {"gram"}), (10, (200,), {"inverse", "cholesky", "pinv"}), (300, (), set())],
)
def test_solver_with_far_more_work_than_the_cheapest_is_skipped(states, hidden, skipped):
    inspection = inspect_update(*make_problem(states=states, hidden=hidden), sections="solvers")
    names = {row.solver for row in inspection.solvers}
    assert {"inverse", "cholesky", "pinv", "gram"} - names == skipped
    assert inspection.left_out.keys() == skipped
    for name in skipped:
        assert f"{name}: its factorization would take about" in str(inspection)
