"""A run uses one task, whatever its wrappers and whatever its constructor draws."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box
from gymnasium.utils import seeding
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import vector
from threadpoolctl import threadpool_info, threadpool_limits

import npgrad
from npgrad.base.blas_threads import limit_blas_threads
from npgrad.envs.registry import get_reward_threshold
from npgrad.training.evaluate import create_run_collector
from tests.envs.fake_envs import SHORT_RUN, Counter, GlobalRandomEnv, collect


def make_pendulum():
    return gymnasium.make("Pendulum-v1", max_episode_steps=12)


def make_normalized_env():
    return wrappers.NormalizeObservation(make_pendulum())


def freeze_statistics(env):
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    "make",
    [
        make_normalized_env,
        lambda: wrappers.ClipAction(make_normalized_env()),
        lambda: wrappers.NormalizeReward(make_pendulum()),
        lambda: freeze_statistics(wrappers.NormalizeReward(make_normalized_env())),
        lambda: vector.NormalizeObservation(SyncVectorEnv([make_pendulum])),
        lambda: vector.ClipAction(vector.NormalizeReward(SyncVectorEnv([make_pendulum]))),
        lambda: vector.RecordEpisodeStatistics(SyncVectorEnv([make_normalized_env])),
        lambda: AsyncVectorEnv([make_normalized_env]),
    ],
)
def test_running_statistics_are_rejected(make):
    with closing(make()) as instance:
        for env in (make, instance):
            with pytest.raises(npgrad.InputError, match=r"Normalize.* option normalize"):
                npgrad.Collector(env)


def test_frozen_statistics_are_accepted():
    npgrad.train(freeze_statistics(make_normalized_env()), **SHORT_RUN)
    npgrad.train(
        freeze_statistics(vector.NormalizeObservation(SyncVectorEnv([make_pendulum] * 3))),
        **SHORT_RUN,
    )


class PassiveWrapper(VectorWrapper):
    def reset(self, **kwargs):
        self.was_reset = True
        return super().reset(**kwargs)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "wrap", [vector.RecordEpisodeStatistics, vector.DictInfoToList, PassiveWrapper]
)
def test_passive_wrapper_does_not_change_training(wrap, mode):
    make = partial(SyncVectorEnv, [make_pendulum] * 3, autoreset_mode=mode)
    thetas = [npgrad.train(env, **SHORT_RUN).theta for env in (make(), wrap(make()))]
    assert np.array_equal(*thetas)


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_stagger_preserves_recorded_episode_statistics(kind):
    with closing(vector.RecordEpisodeStatistics(kind([make_pendulum] * 3))) as env:
        episodes = collect(env, collector_options={"stagger": True}, steps=150).episodes
        assert sorted(env.return_queue) == pytest.approx(sorted(episodes.returns))
        assert set(env.length_queue) == {12}
        assert len(set(env.episode_lengths)) == 3


class FullResetWrapper(VectorWrapper):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)


class NoOptionsWrapper(VectorWrapper):
    def reset(self, *, seed=None):
        return super().reset(seed=seed)


@pytest.mark.parametrize("wrap", [FullResetWrapper, NoOptionsWrapper])
def test_wrapper_without_partial_reset_produces_no_invalid_episode(wrap):
    env = wrap(SyncVectorEnv([partial(Counter, 9, False)] * 3))
    rollout = collect(env, collector_options={"stagger": True}, steps=150)
    assert set(rollout.episodes.returns) == {45}
    assert np.array_equal(rollout.obs + 1, rollout.next_obs)


def test_another_vector_environment_does_not_change_autoreset_mode():
    env = SyncVectorEnv([Counter], autoreset_mode=AutoresetMode.SAME_STEP)
    SyncVectorEnv([Counter])
    assert collect(env, steps=6).rewards.tolist() == [1, 2, 3] * 2


def test_random_map_is_shared_and_depends_on_seed():
    def get_maps(collector):
        return {env.unwrapped.desc.tobytes() for env in collector.env.envs}

    args = {"map_name": None}
    create_collector = partial(npgrad.Collector, "FrozenLake-v1", env_args=args, num_envs=3)
    run = npgrad.train("FrozenLake-v1", env_args=args, seed=3, **SHORT_RUN)
    (lake_map,) = get_maps(create_collector(3, batched=False))
    assert get_maps(create_run_collector(run, None, seed=8, batched=False)) == {lake_map}
    assert get_maps(create_collector(4, batched=False)) != {lake_map}
    table = npgrad.envs.tabular.TransitionTable.from_env(
        create_collector(3, batched=False).env.envs[0]
    )
    assert np.array_equal(create_collector(3).env.outcomes.terminated, table.terminated)


class RandomLayoutEnv(Counter):
    def __init__(self):
        super().__init__()
        self.noise, _ = seeding.np_random()
        self.layout = self.np_random.random(), self.noise.random(), Box(0, 1, ()).sample().item()

    def step(self, action):
        return self.count, self.noise.random(), True, False, {}


def test_sub_environments_share_layout_but_not_noise():
    before = seeding.np_random
    envs = npgrad.Collector(RandomLayoutEnv, num_envs=3).env.envs
    assert len({env.layout for env in envs}) == 1
    assert len(set(envs[0].layout)) == 3
    assert (
        len(set(collect(RandomLayoutEnv, collector_options={"num_envs": 3}, steps=3).rewards)) == 3
    )
    assert seeding.np_random is before


@pytest.mark.parametrize(
    ("name", "env_args", "threshold"),
    [
        ("CartPole", {}, 475),
        ("CartPole-v1", {"sutton_barto_reward": True}, None),
        ("CartPole-v1", {"sutton_barto_reward": "no", "render_mode": "rgb_array"}, 475),
        ("CartPole-v1", {"max_episode_steps": 100}, None),
        ("CartPole-v1", {"max_episode_steps": 500}, 475),
        ("FrozenLake-v1", {"map_name": "8x8"}, None),
        ("FrozenLake-v1", {"desc": ["SF", "FG"]}, None),
        ("FrozenLake-v1", {"map_name": "4x4", "is_slippery": True}, 0.7),
    ],
)
def test_threshold_applies_only_to_registered_arguments(name, env_args, threshold):
    assert get_reward_threshold(name, env_args) == threshold


def test_compare_has_no_target_when_env_args_change_the_task():
    args = {"sutton_barto_reward": True}
    with ThreadPoolExecutor(1) as pool:
        result = npgrad.compare(
            "CartPole-v1", ["npg"], seeds=1, steps=1, env_args=args, executor=pool
        )
    assert result.target is None


@pytest.mark.parametrize("reward", [[1.0, 2.0], [1.0], (1, 2), np.ones(2), {"speed": 1.0}])
def test_non_scalar_reward_raises_descriptive_error(reward):
    def make():
        return wrappers.TransformReward(Counter(), lambda _: reward)

    vector_envs = [] if isinstance(reward, dict) else [SyncVectorEnv([make] * 2)]
    for env in [make, make(), *vector_envs]:
        with pytest.raises(npgrad.RunError, match="reward must be one number"):
            npgrad.train(env, **SHORT_RUN)


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.Philox, np.random.SFC64])
def test_global_bit_generator_may_be_of_any_type(kind):
    original, theta = (
        np.random.get_bit_generator(),
        npgrad.train(GlobalRandomEnv, **SHORT_RUN).theta,
    )
    np.random.set_bit_generator(custom := kind(1))
    try:
        first = np.random.randn()  # noqa: NPY002
        assert np.array_equal(npgrad.train(GlobalRandomEnv, **SHORT_RUN).theta, theta)
        assert np.random.get_bit_generator() is custom
        expected = np.random.RandomState(kind(1)).randn(3).tolist()
        assert [first, *np.random.randn(2)] == expected  # noqa: NPY002
    finally:
        np.random.set_bit_generator(original)


def test_concurrent_runs_are_reproducible_and_restore_global_state():
    def get_states():
        threads = [library["num_threads"] for library in threadpool_info()]
        return str(np.random.get_state()), random.getstate(), threads  # noqa: NPY002

    def train_theta(seed):
        return npgrad.train(GlobalRandomEnv, seed=seed, steps=2000, batch_steps=500).theta

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = get_states()
        assert np.array_equal(
            list(pool.map(train_theta, range(4))), list(map(train_theta, range(4)))
        )
        assert get_states() == before


def test_thread_limit_is_restored_by_last_thread_to_exit():
    def get_thread_counts():
        return {
            library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
        }

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        later = limit_blas_threads(0)
        with limit_blas_threads(0):
            pool.submit(later.__enter__).result()
        assert get_thread_counts() == {1}
        pool.submit(later.__exit__, None, None, None).result()
        assert get_thread_counts() == {2}


def test_passive_wrapper_does_not_change_tabular_training():
    make = partial(gymnasium.make_vec, "CliffWalking-v1", 3, "sync", max_episode_steps=9)
    runs = [
        npgrad.train(env, **SHORT_RUN) for env in (make(), vector.RecordEpisodeStatistics(make()))
    ]
    assert np.array_equal(runs[0].theta, runs[1].theta)
