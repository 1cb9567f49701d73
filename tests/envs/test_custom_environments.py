"""Custom environments: their seeding, their names and their errors."""

import random
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AsyncVectorEnv

import npgrad
from npgrad.cli.main import main
from tests.envs.fake_envs import SHORT_RUN, Counter, GlobalRandomEnv, Noise, collect

MODULE = "tests.envs.test_custom_environments"


class Taxi(Counter):
    """Has the same name as a registered Gymnasium environment."""


class Broken(gymnasium.Env):
    def __init__(self):
        [][0]


@pytest.mark.parametrize("reseeds", [False, True])
def test_seed_covers_global_generators_and_spaces_and_restores_their_states(reseeds):
    def get_states():
        spaces = GlobalRandomEnv.action_space.np_random.bit_generator.state
        return str(np.random.get_state()), random.getstate(), spaces  # noqa: NPY002

    def get_observations(seed):
        updates, before = [], get_states()
        run = npgrad.train(
            partial(GlobalRandomEnv, reseeds), seed=seed, callback=updates.append, **SHORT_RUN
        )
        evaluation = npgrad.evaluate(run, GlobalRandomEnv, episodes=3, seed=5)
        assert get_states() == before
        assert (
            np.ptp([*updates[0].rollout.rewards, *evaluation.returns]) == 0
        )  # the same task everywhere
        return np.r_[
            updates[-1].rollout.obs, updates[-1].rollout.next_obs, [evaluation.returns[:1]]
        ]

    first = get_observations(0)
    GlobalRandomEnv().step(0)
    assert np.array_equal(first, get_observations(0))
    assert first[-1] != get_observations(1)[-1]


def test_pending_autoreset_without_shared_memory_is_not_a_transition():
    env = AsyncVectorEnv([partial(Counter, 1), partial(Counter, 3)], shared_memory=False)
    try:
        for _ in range(2):
            rollout = collect(env, episodes=4)
            assert rollout.rewards.tolist() == [1, 1, 2, 3] * 2
            assert rollout.episodes.returns.tolist() == [1, 6] * 2
    finally:
        env.close()


def test_batched_cartpole_without_time_limit_is_not_truncated(monkeypatch):
    spec = gymnasium.spec("CartPole-v1")
    unlimited_spec = type(spec)("Unlimited-v0", spec.entry_point)
    monkeypatch.setitem(gymnasium.registry, unlimited_spec.id, unlimited_spec)
    collector = npgrad.Collector(unlimited_spec.id, episode_cap=700)
    policy = npgrad.make_policy(collector.observation_space, collector.action_space, hidden=())
    theta = np.array(
        [0, 0.1, 0, 0.5, 0, 10, 0, 2, 0, 0.0]
    )  # push in the direction of the pole's angle
    assert collector.play(policy, theta, 1, False).lengths.tolist() == [700]


@pytest.mark.parametrize("name", ["FrozenLake", "gymnasium:FrozenLake-v1"])
def test_every_spelling_of_an_id_reuses_saved_env_args(name, tmp_path):
    flags = f"--out {tmp_path} --env-arg is_slippery=no --steps 8000".split()
    assert main(["train", name, *flags]) == 0
    for env in (None, "FrozenLake", "FrozenLake-v1", "gymnasium:FrozenLake-v1"):
        assert npgrad.evaluate(tmp_path, env, 20).lengths.tolist() == [6] * 20
    for command in (
        "check",
        "inspect --sections line_search",
        "train FrozenLake-v1 --resume --out",
    ):
        assert main([*command.split(), str(tmp_path)]) == 0


@pytest.mark.filterwarnings("ignore:.*share an object")  # Counter reuses its buffer on purpose
def test_module_and_class_name_resolves_to_the_class(tmp_path):
    assert (
        npgrad.train(f"{MODULE}:Taxi", **SHORT_RUN).observation_space == Counter.observation_space
    )
    flags = f"--out {tmp_path} --steps 300 --env-arg length=2 --env-arg terminates=off".split()
    assert main(["train", "tests.envs.fake_envs:Counter", *flags]) == 0
    assert not npgrad.load(tmp_path).history["terminations"].any()
    assert npgrad.evaluate(tmp_path, "tests.envs.fake_envs:Counter", 1).mean_return == 1 + 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"train {MODULE}:Broken", "IndexError: list index"),
        ("train FrozenLake-v1 --env-arg is_slippery=nope", "is_slippery must be true or false"),
        ("eval ~run", "No such file"),
        ("train CartPole-v1 --critic mlp --critic-hidden 100000,100000", "exceeds the limit"),
        ("train Pendulum-v1 --algo ddpg --critic-hidden 100000,100000", "exceeds the limit"),
        ("train CartPole-v1 --hidden 100000", "batch_steps of at most 999"),
    ],
)
def test_invalid_command_reports_its_cause(command, message, capsys):
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("solver", ["cg", "diagonal", "kfac"])
@pytest.mark.usefixtures("no_final_evaluation")
@pytest.mark.slow
def test_maximum_action_count_has_bounded_peak_memory(solver):
    import tracemalloc

    env = partial(Noise, Box(0, 1, (1,)), Discrete(256))
    tracemalloc.start()
    try:
        npgrad.train(env, solver=solver, steps=1, batch_steps=400)
        assert tracemalloc.get_traced_memory()[1] < 400 * 256 * 255 * 8 * (
            0.1 if solver == "cg" else 2
        )
    finally:
        tracemalloc.stop()


def test_constructor_annotations_are_not_evaluated(monkeypatch, tmp_path):
    # Python 3.14 evaluates annotations lazily; earlier versions need them quoted.
    annotation = "Undefined" if sys.version_info >= (3, 14) else '"Undefined"'
    source = f"""
from tests.envs.fake_envs import Noise, spaces

class Annotated(Noise):
    def __init__(self, config: {annotation} = None, verbose: bool = None):
        assert verbose is False
        super().__init__(spaces.Discrete(2), spaces.Discrete(2))
"""
    (tmp_path / "annotated_env.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    run = npgrad.train("annotated_env:Annotated", env_args={"verbose": "no"}, **SHORT_RUN)
    assert run.steps >= SHORT_RUN["steps"]
