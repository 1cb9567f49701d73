from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation, TransformReward

import npgrad
from npgrad.base.errors import MemoryLimitError
from tests.envs.fake_envs import Counter, collect


@pytest.mark.parametrize("steps", [1, 2, 3, 7, 50])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_collect_returns_valid_transitions_across_batches_in_every_autoreset_mode(mode, steps):
    envs = [Counter(2), Counter(3, terminates=False)]
    collector = npgrad.Collector(
        SyncVectorEnv([lambda e=e: e for e in envs], False, autoreset_mode=mode)
    )
    policy = npgrad.make_policy(Counter.observation_space, Counter.action_space)
    rollouts = [collector.collect(policy, np.zeros(policy.size), steps=steps) for _ in range(12)]

    assert sum(map(len, rollouts)) == collector.steps == sum(len(env.received) for env in envs)
    for rollout in rollouts:
        assert steps <= len(rollout) <= steps + 1
        assert rollout.ends[-1]
        assert np.array_equal(rollout.next_obs, rollout.obs + 1)
        assert np.array_equal(rollout.rewards, rollout.next_obs[:, 0])
        continues = ~rollout.ends[:-1]
        assert np.array_equal(rollout.obs[1:][continues], rollout.next_obs[:-1][continues])
        assert (rollout.rewards[rollout.terminated] == 2).all()
        assert rollout.truncated[rollout.rewards == 3].all()
        assert np.array_equal(rollout.episodes.lengths, np.array([2, 3])[rollout.episodes.envs])
        assert np.array_equal(rollout.episodes.returns, np.array([3, 6])[rollout.episodes.envs])
    finished = sum(len(rollout.episodes.returns) for rollout in rollouts)
    assert finished == sum(len(env.received) // env.length for env in envs)


@pytest.mark.parametrize(
    "source",
    [
        "CartPole-v1",
        gymnasium.make("CartPole-v1"),
        partial(gymnasium.make, "CartPole-v1"),
        gymnasium.make_vec("CartPole-v1", 1),
    ],
)
def test_collect_accepts_every_source_type(source):
    rollout = collect(source, seed=np.int64(1), steps=100)
    assert len(rollout) == 100
    assert (rollout.rewards == 1).all()
    assert np.array_equal(rollout.episodes.returns, rollout.episodes.lengths)


def test_actions_are_clipped_only_for_the_environment():
    env = Counter()
    actions = collect(env, policy_options={"initial_std": 5}, steps=200).actions
    assert 4 < actions.std() < 6
    assert np.array_equal(env.received, actions.clip(-1, 1).astype(np.float32))


def test_mean_return_is_nan_without_finished_episodes():
    assert np.isnan(collect(Counter(100), steps=10).episodes.mean_return)


def test_episodes_are_divided_equally_among_sub_environments():
    env = SyncVectorEnv([partial(Counter, 1), partial(Counter, 9)])
    rollout = collect(env, episodes=6)
    assert sorted(rollout.episodes.lengths) == [1, 1, 1, 9, 9, 9]
    assert len(rollout) == 30


def test_infinite_episodes_are_truncated_at_episode_cap():
    rollout = collect(Counter(np.inf), collector_options={"episode_cap": 7}, episodes=2)
    assert rollout.episodes.lengths.tolist() == [7, 7]
    assert rollout.episodes.capped.all()
    assert rollout.truncated.sum() == 2
    assert not rollout.terminated.any()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_value_error_names_environment_and_step(value, mode):
    faulty_envs = {
        "reward": TransformReward(Counter(), lambda r: value if r == 3 else r),
        "observation": TransformObservation(
            Counter(), lambda o: o + (value if o == 3 else 0), None
        ),
    }
    for quantity, env in faulty_envs.items():
        with pytest.raises(npgrad.RunError, match=f"Counter .* {quantity} at step 3"):
            collect(SyncVectorEnv([lambda env=env: env], autoreset_mode=mode), steps=10)


def test_consecutive_seeds_give_disjoint_streams():
    collector_options = {"num_envs": 4, "batched": False}
    first, second = (
        collect("Pendulum-v1", seed, collector_options=collector_options, steps=4).obs
        for seed in (0, 1)
    )
    assert len({*first[:, 0], *second[:, 0]}) == 8


def test_factory_returning_one_instance_is_rejected():
    env = Counter()
    with pytest.raises(npgrad.InputError, match="must create a new Env"):
        npgrad.Collector(lambda: env, num_envs=2)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_stagger_desynchronizes_sub_environments_and_reports_only_complete_episodes(mode):
    env = SyncVectorEnv([lambda: Counter(20, terminates=False)] * 4, autoreset_mode=mode)
    collector = npgrad.Collector(env, stagger=True)
    policy = npgrad.make_policy(collector.observation_space, collector.action_space)
    rollout = collector.collect(policy, np.zeros(policy.size), steps=400)
    assert set(rollout.episodes.returns) == {210}
    assert set(rollout.episodes.lengths) == {20}
    assert np.array_equal(rollout.next_obs, rollout.obs + 1)
    assert not rollout.obs[1:][rollout.ends[:-1]].any()  # each end is followed by a new episode
    episode_steps = np.sort([sub_env.count[0] for sub_env in env.envs])
    assert np.diff(episode_steps).min() >= 2


def create_wide_policy(collector):
    """Return a policy and θ with over 100,000 units, whose memory limit is 999 steps."""
    policy = npgrad.make_policy(collector.observation_space, collector.action_space, hidden=[10**5])
    return policy, np.zeros(policy.size)


@pytest.mark.parametrize("collect_options", [{"steps": 1000}, {"episodes": 1000}])
def test_count_past_memory_limit_is_rejected_before_any_step(collect_options):
    collector = npgrad.Collector(Counter)
    with pytest.raises(MemoryLimitError, match="999 steps"):
        collector.collect(*create_wide_policy(collector), **collect_options)
    assert collector.steps == 0


@pytest.mark.parametrize(("length", "episodes"), [(np.inf, 2), (100, 12)])
def test_episode_collection_stops_before_memory_limit(length, episodes):
    collector = npgrad.Collector(partial(Counter, length), num_envs=2)
    with pytest.raises(MemoryLimitError, match="lower episodes or episode_cap"):
        collector.collect(*create_wide_policy(collector), episodes=episodes)
    assert collector.steps == 998


def test_warmup_steps_past_memory_limit_is_rejected():
    with pytest.raises(MemoryLimitError, match="warmup_steps"):
        npgrad.train("CartPole-v1", warmup_steps=10**7)


def test_memory_and_policy_errors_are_not_attributed_to_the_environment():
    class OutOfMemory(Counter):
        def step(self, action):
            raise MemoryError

    class FailingGaussian(npgrad.Gaussian):
        def sample(self, z, rng):
            raise ZeroDivisionError

    with pytest.raises(MemoryError):
        collect(OutOfMemory, steps=1)
    policy = npgrad.Policy(npgrad.mlp(1, (), 2), FailingGaussian(1))
    with pytest.raises(ZeroDivisionError):
        npgrad.Collector(Counter).collect(policy, np.zeros(policy.size), steps=1)


@pytest.mark.parametrize("method", ["reset", "step"])
def test_api_error_hint_names_the_failing_method(method):
    env = Counter()
    setattr(env, method, lambda *args, **kwargs: (1, 2, 3))
    with pytest.raises(npgrad.RunError, match=f"{method} must return"):
        collect(env, steps=1)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1"])
def test_play_function_runs_the_same_episodes_as_the_equivalent_policy(name, mode):
    def create_collector():
        env = partial(gymnasium.make, name, max_episode_steps=15)
        return npgrad.Collector(
            SyncVectorEnv([env] * 3, autoreset_mode=mode) if mode else env, seed=4, num_envs=3
        )

    collector = create_collector()
    space = collector.observation_space
    policy = npgrad.make_policy(space, collector.action_space)
    theta = policy.init(np.random.default_rng(0))

    def act(observation):
        assert space.contains(observation)
        return policy.mode(theta, gymnasium.spaces.flatten(space, observation)[None])[0]

    expected = collector.play(policy, theta, 8, stochastic=False)
    actual = create_collector().play_function(act, 8)
    assert actual.returns == pytest.approx(expected.returns, rel=1e-5)
    assert np.array_equal(actual.lengths, expected.lengths)


def test_play_does_not_step_finished_or_unused_sub_environments():
    envs = [Counter(2), Counter(9), Counter(4)]
    collector = npgrad.Collector(iter(envs).__next__, num_envs=3)
    policy = npgrad.make_policy(Counter.observation_space, Counter.action_space)
    episodes = collector.play(policy, np.zeros(policy.size), 5)
    assert episodes.returns.tolist() == [3, 45, 10, 3, 45]
    assert [len(env.received) for env in envs] == [4, 18, 4]
    assert len(collector.collect(policy, np.zeros(policy.size), steps=3)) == 3
    assert [len(env.received) for env in envs] == [5, 19, 5]
