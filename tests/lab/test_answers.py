"""The lab's reference implementations against finite differences and the library."""

from statistics import NormalDist

import gymnasium
import numpy as np
import pytest

import npgrad
from npgrad.check import check_gradient, check_hessian
from npgrad.lab import answers

rng = np.random.default_rng(0)
THETA, OBS, ADVANTAGES = rng.normal(0, 0.3, 114), rng.normal(size=(7, 4)), rng.normal(size=7)
DISCRETE_ACTIONS, CONTINUOUS_ACTIONS = rng.integers(2, size=7), rng.normal(size=7)
Z, Z_NEW = rng.normal(0, 0.5, (2, 7, 2))


def test_policy_gradient_is_gradient_of_surrogate_gain():
    def compute_gain(theta):
        z_old, z_new = answers.logits(THETA, OBS), answers.logits(theta, OBS)
        return answers.surrogate_gain(z_old, z_new, DISCRETE_ACTIONS, ADVANTAGES)

    assert compute_gain(THETA) == 0
    assert check_gradient(
        compute_gain, answers.policy_gradient(THETA, OBS, DISCRETE_ACTIONS, ADVANTAGES), THETA
    )


def test_fisher_matrix_is_hessian_of_mean_kl():
    z, F = answers.logits(THETA, OBS), answers.fisher_matrix(THETA, OBS)
    assert check_hessian(lambda theta: answers.mean_kl(z, answers.logits(theta, OBS)), F.dot, THETA)


def test_mean_kl_and_surrogate_gain_match_definitions():
    p, q = (np.exp(z) / np.exp(z).sum(axis=1, keepdims=True) for z in (Z, Z_NEW))
    gains = [(q[n, a] / p[n, a] - 1) * ADVANTAGES[n] for n, a in enumerate(DISCRETE_ACTIONS)]
    assert answers.mean_kl(Z, Z_NEW) == pytest.approx((p * np.log(p / q)).sum() / 7)
    assert answers.surrogate_gain(Z, Z_NEW, DISCRETE_ACTIONS, ADVANTAGES) == pytest.approx(
        np.mean(gains)
    )


def test_gae_is_discounted_sum_of_td_errors_per_episode():
    rewards, values, next_values = np.random.default_rng(1).normal(size=(3, 7))
    terminated, ended = np.arange(7) == 1, np.isin(np.arange(7), [1, 4, 6])
    errors = rewards + 0.9 * next_values * ~terminated - values
    stops = [2, 2, 5, 5, 5, 7, 7]
    sums = [errors[t:stop] @ 0.63 ** np.arange(stop - t) for t, stop in enumerate(stops)]
    actual = answers.gae(rewards, values, next_values, terminated, ended, 0.9, 0.7)
    assert actual == pytest.approx(sums)


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_cg_minimizes_over_krylov_subspace(k):
    H, g = OBS @ OBS.T + np.eye(7), ADVANTAGES
    krylov = np.linalg.qr(np.transpose([np.linalg.matrix_power(H, i) @ g for i in range(k)]))[0]
    minimizer = krylov @ np.linalg.solve(krylov.T @ H @ krylov, g @ krylov)
    assert answers.conjugate_gradient(H.dot, g, k) == pytest.approx(minimizer)


@pytest.mark.parametrize(
    ("gains", "kls", "accepted_index"),
    [
        ([1], [0.5], 0),
        ([1, 1, 1], [0.9, 0.9, 0.1], 2),
        ([-1, 0, 1e-9], [0.1] * 3, 2),
        ([np.nan, 1, 1], [0.1, np.nan, 0.1], 2),
        ([-1, -1, -1, 1], [0.1] * 4, None),
    ],
)
def test_line_search_returns_first_acceptable_trial(gains, kls, accepted_index):
    def make_stub(values):
        return lambda trial: values[round(-np.log2(trial[0] - 5))]

    actual = answers.line_search(make_stub(gains), make_stub(kls), np.full(1, 5), 1.0, 0.5, 0.5, 3)
    assert actual == (5 if accepted_index is None else 5 + 0.5**accepted_index)


def test_gaussian_functions_match_normal_dist_and_finite_differences():
    def log_pdf(z, actions):
        pairs = zip(z, actions, strict=True)
        return np.log([NormalDist(mean, np.exp(log)).pdf(a) for (mean, log), a in pairs])

    # The log ratio is quadratic in the action, so its mean at μ ± σ is its expectation.
    points = [Z[:, 0] + sign * np.exp(Z[:, 1]) for sign in (-1, 1)]
    kl = np.mean([log_pdf(Z, actions) - log_pdf(Z_NEW, actions) for actions in points])
    assert answers.gaussian_log_prob(Z, CONTINUOUS_ACTIONS) == pytest.approx(
        log_pdf(Z, CONTINUOUS_ACTIONS)
    )
    assert answers.gaussian_kl(Z, Z_NEW) == pytest.approx(kl)
    score = answers.gaussian_score(Z, CONTINUOUS_ACTIONS)
    assert check_gradient(
        lambda z: answers.gaussian_log_prob(z, CONTINUOUS_ACTIONS).sum(), score, Z
    )
    assert check_hessian(
        lambda z: 7 * answers.gaussian_kl(Z, z), lambda v: answers.gaussian_fisher_product(Z, v), Z
    )


def test_gaussian_act_applies_clipped_force():
    env = gymnasium.make("CartPole-v1")

    def measure_velocity(action):
        env.reset(seed=0)
        return answers.gaussian_act(env, np.array([action, -50]), rng)[1][0][1]

    velocity_changes = np.array(
        [measure_velocity(action) - measure_velocity(0) for action in (-3, -0.25, 0.5, 1)]
    )
    assert velocity_changes / velocity_changes[-1] == pytest.approx([-1, -0.25, 0.5, 1], rel=1e-4)


def test_trpo_step_matches_library(monkeypatch):
    rng = np.random.default_rng(0)
    policy = npgrad.Policy(npgrad.mlp(4, [16], 2), npgrad.Categorical(2))
    theta, obs = rng.normal(size=policy.size), rng.normal(size=(200, 4))
    samples = obs, policy.sample(theta, obs, rng), rng.normal(size=200)
    new, _ = npgrad.trpo_step(
        policy, theta, npgrad.Batch(*samples), kl_limit=answers.DELTA, damping=answers.DAMPING
    )
    assert answers.trpo_step(theta, *samples) - theta == pytest.approx(new - theta, abs=1e-7)
    explicit = answers.trpo_step(theta, *samples, explicit=True)
    monkeypatch.setattr(answers, "CG_ITERATIONS", 200)
    assert answers.trpo_step(theta, *samples) - theta == pytest.approx(explicit - theta, abs=1e-7)
