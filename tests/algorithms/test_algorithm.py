"""Behavior common to all algorithms: the batch size, validation before training, the report."""

import numpy as np
import pytest

import npgrad
from npgrad.training.resolve import flatten_keywords, resolve_config
from tests.strategies import sample_softmax_case


def test_default_batch_steps_increases_to_a_maximum():
    config = resolve_config({"steps": 10**6}, npgrad.Collector("CartPole-v1"))
    sizes = [config.get_algorithm(n).request(n)["steps"] for n in (0, 50_000, 10**6)]
    assert sizes == [1000, 2500, 4000]
    assert npgrad.TRPO(batch_steps=7).request(8000) == {"steps": 7}


def test_memory_limit_is_validated_for_the_largest_batch_before_training():
    policy, theta, batch, _ = sample_softmax_case()
    options = {"solver": "gram", "memory_limit": 0.1}
    for reduction in ({"batch_steps": 50}, {"fisher_states": 50}):
        npgrad.NPG(**options, **reduction).filled().validate(policy, theta, batch.obs[:1])
    with pytest.raises(npgrad.MemoryLimitError):
        npgrad.train("CartPole-v1", "npg", callback=pytest.fail, **options)


def test_fisher_states_requires_rng():
    with pytest.raises(npgrad.InputError, match="rng="):
        npgrad.trpo_step(*sample_softmax_case()[:3], fisher_states=5)


def test_report_describes_the_backtracked_step():
    policy, theta, batch, _ = case = sample_softmax_case()
    new_theta, report = npgrad.trpo_step(*case, kl_limit=1, damping=1e-4, cg_iterations=8)
    step, g = new_theta - theta, npgrad.policy_gradient(policy, theta, batch)
    assert report.accepted
    assert report.backtracks == len(report.trials) - 1 > 0
    assert report.predicted_gain == pytest.approx(g @ step)
    assert report.predicted_kl == pytest.approx(step @ case.fisher.dense() @ step / 2)
    assert set(report.seconds) == {"gradient", "solve", "step"}


@pytest.mark.parametrize("step", [npgrad.npg_step, npgrad.trpo_step])
def test_zero_curvature_leaves_theta_unchanged(step):
    policy = npgrad.Policy([npgrad.Dense(1, 1, bias=False)], npgrad.Bernoulli())
    batch = npgrad.Batch([[1.0], [1.0]], [0, 1], [1, -1])
    theta, report = step(policy, np.array([2000.0]), batch, damping=0)
    assert (theta, report.status, report.beta, report.trials) == (2000, "no_curvature", 0, ())


def test_npg_reports_true_kl_and_gain():
    policy, theta, batch, _ = case = sample_softmax_case()
    new_theta, report = npgrad.npg_step(*case)
    assert report.kl == pytest.approx(policy.kl(theta, new_theta, batch.obs).mean())
    start, end = (npgrad.surrogate(policy, theta, x, batch) for x in (theta, new_theta))
    assert report.gain == pytest.approx(end - start)


def test_underflowing_gradient_has_status_zero_gradient():
    policy, theta, batch, _ = sample_softmax_case()
    tiny = npgrad.Batch(batch.obs, batch.actions, 1e-310 * batch.advantages)
    assert npgrad.trpo_step(policy, theta, tiny)[1].status == "zero_gradient"


@pytest.mark.parametrize(
    ("algo", "name", "maximum"),
    [(npgrad.Reinforce, "episodes", 10**6), (npgrad.PPO, "batch_steps", 10**7)],
)
def test_batch_size_is_accepted_up_to_its_maximum(algo, name, maximum):
    assert [*algo(**{name: maximum}).request(0).values()] == [maximum]
    with pytest.raises(npgrad.InputError, match=name):
        algo(**{name: maximum + 1})


@pytest.mark.parametrize(
    ("algo", "expected"),
    [
        (npgrad.TRPO(batch_steps="10..70"), 70),
        (npgrad.TRPO(batch_steps=30), 30),
        (npgrad.Reinforce(), 0),
    ],
)
def test_max_batch_steps_is_resolved_before_training(algo, expected):
    config = resolve_config(flatten_keywords({"algo": algo}), npgrad.Collector("CartPole-v1"))
    assert config.max_batch_steps == expected
