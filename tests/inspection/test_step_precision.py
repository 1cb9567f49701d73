"""`given_step` on an ill-conditioned system, where rounding changes CG's result by degrees."""

from functools import cache

import numpy as np
import pytest

import npgrad

KL_LIMIT, DAMPING = 0.01, 1e-4


@cache
def collect_updates():
    """Return (policy, θ in float32, batch) for the first updates on Pendulum."""
    updates = []
    npgrad.train(
        "Pendulum-v1",
        batch_steps=200,
        eval_episodes=0,
        callback=lambda update: updates.append(update) or len(updates) == 3,
    )
    return [(update.policy, update.theta.astype(np.float32), update.batch) for update in updates]


def compute_direction(case, dtype, iterations=10, bug=None):
    """Return x, g and F + λI in `dtype`. `iterations=None` inverts the matrix."""
    policy, theta, batch = case
    g = npgrad.policy_gradient(policy, theta.astype(dtype), batch).astype(dtype)
    A = npgrad.Fisher(policy, theta.astype(dtype), batch.obs).dense()
    A += DAMPING * np.eye(len(g), dtype=dtype)
    if iterations is None:
        return np.linalg.inv(A) @ g, g, A
    x, r = 0 * g, g.copy()
    p = r if bug == "aliased" else r.copy()
    for _ in range(iterations):
        Ap, old_rr = A @ p, r @ r
        alpha = old_rr / (p @ Ap)
        x += alpha * p
        r -= alpha * Ap
        ratio = r @ r / old_rr
        p = r + {"steepest descent": 0, "inverted ratio": 1 / ratio}.get(bug, ratio) * p
    return x, g, A


def diagnose_npg_step(case, step, **options):
    options |= {"algo": "npg", "kl_limit": KL_LIMIT, "damping": DAMPING, "sections": []}
    return npgrad.inspect_update(*case, theta_new=case[1] + step, **options).given_step


def scale_to_boundary(x, A):
    return np.sqrt(2 * KL_LIMIT / (x @ A @ x)) * x


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("iterations", [7, 8, 12])
def test_float64_step_from_other_iterations_is_named_with_its_true_angle(index, iterations):
    case = collect_updates()[index]
    x, _, A = compute_direction(case, np.float64, iterations)
    expected = compute_direction(case, np.float64)[0]
    angle = np.degrees(np.arccos(x @ expected / np.linalg.norm(x) / np.linalg.norm(expected)))
    diagnosis = diagnose_npg_step(case, scale_to_boundary(x, A))
    assert diagnosis.departures == ("other CG iterations",)
    assert diagnosis.angle_to_solver == pytest.approx(angle, abs=diagnosis.angle_tolerance)


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize(
    ("dtype", "step_dtype"),
    [("float64", "float64"), ("float32", "float32"), ("float32", "float64")],
)
def test_correct_npg_step_matches_in_its_own_precision(index, dtype, step_dtype):
    case = collect_updates()[index]
    x, _, A = compute_direction(case, dtype)
    diagnosis = diagnose_npg_step(case, scale_to_boundary(x.astype(step_dtype), A))
    assert repr(diagnosis) == "<GivenStep: matches NPG>"
    assert diagnosis.precision == dtype
    assert diagnosis.search == "not judged"
    assert diagnosis.angle_to_solver <= diagnosis.angle_tolerance


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize(
    ("iterations", "options", "numerator", "departures"),
    [
        (10, {}, 2, ()),
        (20, {"cg_iterations": 20}, 2, ()),
        (None, {"solver": "inverse"}, 2, ()),
        (10, {}, 1, ("missing 2 in β",)),
    ],
)
def test_float32_beta_from_the_gradient_is_explained(
    index, iterations, options, numerator, departures
):
    case = collect_updates()[index]
    x, g, _ = compute_direction(case, np.float32, iterations)
    diagnosis = diagnose_npg_step(case, np.sqrt(numerator * KL_LIMIT / (g @ x)) * x, **options)
    assert diagnosis.departures == departures


@pytest.mark.parametrize("index", range(3))
def test_rounding_of_beta_does_not_hide_an_undamped_beta(index):
    case = collect_updates()[index]
    x, _, A = compute_direction(case, np.float32)
    step = scale_to_boundary(x, A - DAMPING * np.eye(len(x))).astype(np.float32)
    diagnosis = diagnose_npg_step(case, step)
    assert ("damping left out of β",) in (diagnosis.departures, *diagnosis.candidates)


def test_shortened_step_is_not_npg():
    case = collect_updates()[0]
    x, _, A = compute_direction(case, np.float64)
    diagnosis = diagnose_npg_step(case, 0.8 * scale_to_boundary(x, A))
    assert (diagnosis.direction, diagnosis.length) == ("matches", "unexplained")


@pytest.mark.parametrize("bug", ["aliased", "steepest descent", "inverted ratio"])
def test_faulty_float64_cg_is_unexplained(bug):
    case = collect_updates()[0]
    x, _, A = compute_direction(case, np.float64, bug=bug)
    assert diagnose_npg_step(case, scale_to_boundary(x, A)).direction == "unexplained"
