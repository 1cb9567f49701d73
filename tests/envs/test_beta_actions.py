"""Training, saving and inspecting a policy with distribution="beta"."""

import shutil
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

import npgrad
from npgrad.algorithms.regularizer import Regularizer
from npgrad.cli.main import main
from npgrad.fisher.solvers import SOLVER_TABLE

UNIT_BOX = Box(0, 1, (1,))
NESTED_SPACE = Dict(
    order=Tuple([Box(-3, 7, (2,), np.int32), Discrete(3), MultiBinary(2)]),
    valves=Box(np.array([[0.1, 4]]), np.array([[0.3, 4]]), dtype=np.float64),
)
SHORT_RUN = {
    "distribution": "beta",
    "steps": 60,
    "num_envs": 2,
    "warmup_steps": 10,
    "hidden": (3,),
    "batch_steps": 30,
    "eval_episodes": 0,
}


class RandomRewardEnv(gymnasium.Env):
    """Asserts that each action is in its space."""

    observation_space = UNIT_BOX

    def __init__(self, action_space=NESTED_SPACE):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        obs = self.np_random.random(1, np.float32)
        return obs, float(obs[0]), bool(obs[0] < 0.3), False, {}


class MaskedOrderEnv(gymnasium.Env):
    """One step, in which item 1 is masked and the optimal action is item 2 with the amount 130."""

    observation_space, action_space = UNIT_BOX, Tuple([Box(100, 200, (1,)), Discrete(3)])

    def action_masks(self):
        return np.array([True, False, True])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        (amount,), item = action
        assert item != 1
        return np.zeros(1, np.float32), float((item == 2) - abs(amount - 130) / 20), True, False, {}


@pytest.mark.parametrize("space", [Box(-0.1, 0.3, (2, 1)), NESTED_SPACE], ids=["box", "nested"])
@pytest.mark.parametrize(
    "options",
    [
        *({"algo": algo} for algo in ("npg", "penalty", "ppo")),
        {"algo": "reinforce", "batch_steps": None, "episodes": 4},
        *({"solver": solver} for solver in SOLVER_TABLE),
        *({"critic": critic} for critic in ("none", "mlp", "q")),
        {"fisher": "sampled"},
        {"preset": "spinningup", "critic_epochs": 1, "warmup_steps": None},
        {"dtype": "float32", "entropy_bonus": 0.1},
    ],
    ids=str,
)
def test_every_on_policy_method_updates_beta_policy_without_clipping(space, options):
    run = npgrad.train(partial(RandomRewardEnv, space), **SHORT_RUN | options)
    assert run.theta.dtype == options.get("dtype", "float64")
    assert np.isfinite(run.history["kl"]).all()
    assert run.history["kl"].max() > 0
    assert not run.history["clipped_actions"].any()
    assert space.contains(run.act([0.5], np.random.default_rng(0)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_trpo_with_beta_policy_solves_pendulum(seed):
    run = npgrad.train("Pendulum-v1", distribution="beta", seed=seed, target_return=-200)
    assert run.reached_target
    assert npgrad.evaluate(run, episodes=100, seed=1).mean_return > -200


def test_masked_product_learns_optimal_item_and_amount():
    options = SHORT_RUN | {"steps": 4000, "batch_steps": 200, "eval_episodes": 20}
    run = npgrad.train(MaskedOrderEnv, action_mask=True, log_barrier=0.02, **options)
    (amount,), item = run.act([0.0], action_mask=[True, False, True])
    assert item == 2
    assert amount == pytest.approx(130, abs=5)


def test_log_barrier_covers_only_discrete_part():
    regularizer, choice = Regularizer(log_barrier=1.0), npgrad.Categorical(2)
    product, z = npgrad.Product([choice, npgrad.Beta(0, 1)]), np.array([[1.0, -1.0, 3.0, 0.5]])
    assert regularizer.value(product, z) == pytest.approx(-np.log(np.cosh(1)))
    assert regularizer.gradient(product, z)[0, 2:].tolist() == [0, 0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_saved_run_loads_and_resumes(tmp_path, dtype):
    run = npgrad.train(RandomRewardEnv, out=tmp_path, dtype=dtype, **SHORT_RUN)
    assert run.options["distribution"] == "beta"
    assert "initial_std" not in run.options
    for loaded in npgrad.load(tmp_path), npgrad.load(tmp_path, policy=run.policy):
        actual, expected = (x.act([0.5], np.random.default_rng(0)) for x in (loaded, run))
        assert repr(actual) == repr(expected)
    resume = partial(npgrad.train, RandomRewardEnv, out=tmp_path, resume=True, steps=200)
    with pytest.raises(npgrad.InputError, match="the run has distribution=beta, not gaussian"):
        resume(distribution="gaussian")
    assert resume(distribution="beta").steps >= 200


def test_run_of_earlier_format_cannot_resume_as_beta(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "storage/version3/ddpg.npz", tmp_path / "run.npz")
    with pytest.raises(npgrad.InputError, match="the run has distribution=gaussian, not beta"):
        npgrad.train("Pendulum-v1", out=tmp_path, resume=True, distribution="beta")


def test_loading_rejects_policy_with_other_bounds(tmp_path):
    run = npgrad.train(RandomRewardEnv, out=tmp_path, **SHORT_RUN)
    *discrete_parts, beta = run.policy.distribution.parts
    distribution = npgrad.Product([*discrete_parts, npgrad.Beta(beta.low - 1, beta.high - 1)])
    with pytest.raises(npgrad.InputError, match=r"its Beta has (low|high)="):
        npgrad.load(tmp_path, policy=npgrad.Policy(run.policy.network.layers, distribution))


@pytest.mark.usefixtures("no_figure_layout")
@pytest.mark.parametrize("command", ["eval", "check", "inspect", "show"])
def test_commands_accept_saved_beta_run(tmp_path, command):
    npgrad.train(RandomRewardEnv, out=tmp_path, **SHORT_RUN)
    assert main([command, str(tmp_path), "--env", f"{__name__}:RandomRewardEnv"]) == 0


def test_compare_trains_both_distributions():
    options = {name: value for name, value in SHORT_RUN.items() if name != "distribution"}
    grid = {"distribution": ["gaussian", "beta"]}
    comparison = npgrad.compare("Pendulum-v1", "trpo", grid=grid, seeds=1, workers=1, **options)
    stored = [record["policy"][-1]["type"] for record in comparison.records.values()]
    assert stored == ["Gaussian", "Beta"]


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (Box(0, np.inf, (1,)), {}, "distribution=beta needs bounded actions"),
        (Tuple([UNIT_BOX, Box(-3e38, 0, (1,))]), {}, "distribution=beta needs bounded actions"),
        (Box(1, 1, (1,)), {}, "only one action"),
        (Discrete(2), {}, r"distribution needs continuous \(Box\) actions"),
        (UNIT_BOX, {"distribution": "gamma"}, "distribution must be one of gaussian, beta"),
        (UNIT_BOX, {"algo": "ddpg"}, "ddpg needs .* distribution=gaussian"),
        (UNIT_BOX, {"log_barrier": 0.1}, "needs discrete actions, but the policy's Beta"),
        (UNIT_BOX, {"initial_std": 0.5}, "initial_std needs distribution=gaussian"),
        (UNIT_BOX, {"log_std": "network"}, "log_std needs distribution=gaussian"),
        (UNIT_BOX, {"squash": False}, "squash needs distribution=gaussian"),
    ],
)
def test_incompatible_spaces_and_options_raise_input_error(space, options, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.train(partial(RandomRewardEnv, space), **SHORT_RUN | options)
