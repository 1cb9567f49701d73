"""Every option changes the run, and those with a closed form match it."""

from functools import cache

import numpy as np
import pytest

import npgrad
from npgrad.cli.arguments import list_declared_options
from tests.strategies import assert_close, sample_softmax_case

# An option, a non-default value, and the other options that it requires to have an effect.
OPTION_CHANGES = [
    ("algo", "ppo", {}),
    ("steps", 400, {}),
    ("seed", 1, {}),
    ("num_envs", 3, {}),
    ("batched", False, {}),
    ("episode_cap", 50, {"algo": "reinforce"}),
    ("normalize", "frozen", {}),
    ("normalize", "off", {}),
    ("warmup_steps", 40, {}),
    ("dtype", "float32", {}),
    ("hidden", 5, {}),
    ("activation", "relu", {}),
    ("bias", False, {}),
    ("layer_norm", True, {}),
    ("one_logit", True, {"env": "CartPole-v1"}),
    ("distribution", "beta", {}),
    ("log_std", "network", {}),
    ("initial_std", 0.3, {}),
    ("squash", False, {}),
    ("rescale_actions", False, {}),
    *[("gamma", 0.5, {"algo": algo}) for algo in ("trpo", "reinforce", "ddpg")],
    *[("critic", critic, {}) for critic in ("none", "mlp", "q")],
    *[("gae_lambda", 0.2, {"critic": critic}) for critic in ("none", "linear", "mlp", "q")],
    ("standardize", False, {}),
    ("critic_features", 7, {}),
    *[
        (name, value, required_options)
        for name, value in (("critic_hidden", 3), ("critic_rate", 0.1))
        for required_options in ({"critic": "mlp"}, {"critic": "q"}, {"algo": "ddpg"})
    ],
    ("critic_epochs", 1, {"critic": "mlp"}),
    ("critic_minibatch", 9, {"critic": "mlp"}),
    *[("critic_target", "reward_to_go", {"critic": critic}) for critic in ("mlp", "q")],
    *[("critic_standardize", False, {"critic": critic}) for critic in ("mlp", "q")],
    *[("learning_rate", 0.1, {"algo": algo}) for algo in ("reinforce", "ppo", "ddpg")],
    ("episodes", 3, {"algo": "reinforce"}),
    ("returns", "whole", {"algo": "reinforce"}),
    ("optimizer", "plain", {"algo": "reinforce"}),
    ("batch_steps", 70, {}),
    *[
        (name, value, {"algo": algo})
        for algo in ("npg", "trpo", "penalty")
        for name, value in {
            "solver": "diagonal",
            "damping": 3,
            "cg_iterations": 1,
            "cg_tolerance": 0.9,
            "fisher": "sampled",
            "fisher_states": 9,
        }.items()
    ],
    *[("kl_limit", 1e-4, {"algo": algo}) for algo in ("npg", "trpo")],
    ("step_size", 0.01, {"algo": "npg"}),
    ("shrink", 0.1, {"kl_limit": 100, "damping": 1e-4}),
    ("max_trials", 1, {"kl_limit": 100, "damping": 1e-4}),
    ("penalty", 30, {"algo": "penalty"}),
    ("penalty_kl", "max", {"algo": "penalty"}),
    ("penalty_steps", 1, {"algo": "penalty"}),
    *[("minibatch", 9, {"algo": algo}) for algo in ("ppo", "ddpg")],
    ("epochs", 1, {"algo": "ppo"}),
    ("clip", 0.001, {"algo": "ppo"}),
    ("kl_target", 0.01, {"algo": "ppo"}),
    *[
        (name, 0.5, {"algo": algo, "env": "CartPole-v1"})
        for name in ("entropy_bonus", "log_barrier")
        for algo in ("reinforce", "npg", "trpo", "penalty", "ppo")
    ],
    *[
        ("throttle_kl", 1e-6, {"algo": algo, "steps": 900})
        for algo in ("reinforce", "ppo", "penalty")
    ],
    ("novelty", 0, {}),
    ("novelty", 0, {"env": "CliffWalking-v1"}),
    ("stagger", False, {"steps": 900}),
    ("preset", "textbook", {"normalize": "frozen"}),
    ("replay_steps", 60, {"algo": "ddpg"}),
    ("target_rate", 0.5, {"algo": "ddpg"}),
]
# These affect masking, logging, stopping, saving or validation, and are tested with those.
OPTIONS_TESTED_ELSEWHERE = {
    "action_mask",
    "info_keys",
    "target_return",
    "stop_at_target",
    "eval_episodes",
    "save_every",
    "memory_limit",
}


@cache
def train_theta(env="Pendulum-v1", **options):
    size = {"episodes": 2} if options.get("algo") == "reinforce" else {"batch_steps": 50}
    base_options = {"steps": 120, "warmup_steps": 20, "num_envs": 2}
    if options.get("normalize") == "off":
        del base_options["warmup_steps"]
    return npgrad.train(env, **base_options | size | options).theta


@pytest.mark.parametrize(("name", "value", "required_options"), OPTION_CHANGES, ids=str)
@pytest.mark.usefixtures("no_final_evaluation")
def test_option_changes_theta(name, value, required_options):
    assert not np.array_equal(
        train_theta(**required_options), train_theta(**required_options, **{name: value})
    )


def test_every_declared_option_is_covered():
    declared = set(list_declared_options())
    assert declared == OPTIONS_TESTED_ELSEWHERE | {name for name, *_ in OPTION_CHANGES}


def test_sampled_fisher_sets_direction_and_exact_fisher_sets_step_length():
    policy, theta, batch, _ = case = sample_softmax_case()
    scores, ridge = policy.score(theta, batch.obs, batch.actions), 0.1 * np.eye(len(theta))
    x = np.linalg.solve(scores.T @ scores / 40 + ridge, batch.advantages @ scores / 40)
    beta = np.sqrt(2 * 0.03 / (x @ (case.fisher.dense() + ridge) @ x))
    options = {"fisher": "sampled", "solver": "cholesky", "damping": 0.1, "kl_limit": 0.03}
    new_theta, report = npgrad.npg_step(*case, **options)
    assert_close(new_theta, theta + beta * x)
    assert report.beta == pytest.approx(beta)


def test_line_search_uses_shrink_and_max_trials():
    report = npgrad.trpo_step(
        *sample_softmax_case(), kl_limit=1e4, damping=0.01, shrink=0.9, max_trials=4
    )[1]
    assert [trial.fraction for trial in report.trials] == pytest.approx([1, 0.9, 0.81, 0.729])
