"""Each batched environment compared with Gymnasium's step, from injected states."""

from collections import Counter
from math import pi

import gymnasium
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from npgrad.envs.env_factory import create_vector_env

CLASSIC_CONTROL_IDS = [
    "CartPole-v1",
    "Pendulum-v1",
    "Acrobot-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
]
TABULAR_IDS = [
    "FrozenLake-v1",
    "FrozenLake8x8-v1",
    "CliffWalking-v1",
    "CliffWalkingSlippery-v1",
    "Taxi-v4",
]
many_examples = settings(max_examples=300)


def bounded_floats(limit):
    return st.floats(-limit, limit) | st.sampled_from([-limit, limit])


car_states = st.tuples(
    st.floats(-1.2, 0.6) | st.sampled_from([-1.2, 0.45, 0.5, 0.6]), bounded_floats(0.07)
)
forces = st.floats(-4, 4, width=32).map(lambda force: np.array([force], np.float32))


def assert_same_step(name, state, action, tolerance):
    env, reference = create_vector_env(name, 1).env, gymnasium.make(name).unwrapped
    env.reset(seed=0)
    reference.reset(seed=0)
    env.state, reference.state = np.array(state)[:, None], np.array(state)
    obs, reward, terminated, truncated, _ = env.step(np.array([action]))
    expected = reference.step(action)
    np.testing.assert_allclose(obs[0], expected[0], rtol=2e-7, atol=tolerance)
    assert reward[0] == pytest.approx(expected[1], abs=tolerance)
    assert (terminated[0], truncated[0], obs.dtype) == (*expected[2:4], expected[0].dtype)


@many_examples
@given(
    st.tuples(bounded_floats(2.5), bounded_floats(3), bounded_floats(0.25), bounded_floats(3)),
    st.integers(0, 1),
)
def test_cartpole_step_matches_gymnasium(state, action):
    assert_same_step("CartPole-v1", state, action, 1e-12)


@pytest.mark.slow
def test_blackjack_transition_frequencies_match_gymnasium():
    def count_transitions(batched, num_envs, rounds):
        env, counts = create_vector_env("Blackjack-v1", num_envs, batched).env, Counter()
        obs, rng = env.reset(seed=num_envs)[0], np.random.default_rng(0)
        for _ in range(rounds):
            actions = (rng.random(num_envs) < 0.4).astype(int)
            next_obs, rewards, ended, *_ = env.step(actions)
            counts.update(zip(obs[0], obs[2], actions, rewards, ended, strict=True))
            counts.update(zip(obs[1], actions, rewards, strict=True))
            counts.update(zip(next_obs[0], next_obs[2], strict=True))
            obs = next_obs
        return env, counts

    (env, actual), (reference, expected) = (
        count_transitions(True, 1500, 20),
        count_transitions(False, 1501, 20),
    )
    assert env.single_observation_space == reference.single_observation_space
    scores = [(actual[k] - expected[k]) ** 2 / (actual[k] + expected[k]) for k in actual | expected]
    assert max(scores) < 4.5**2
    assert np.mean(scores) < 1.3


@many_examples
@given(st.tuples(bounded_floats(20) | bounded_floats(pi), bounded_floats(8)), forces)
def test_pendulum_step_matches_gymnasium(state, action):
    assert_same_step("Pendulum-v1", state, action, 1e-7)  # Gymnasium's torque terms are float32


@many_examples
@given(
    st.tuples(
        bounded_floats(pi), bounded_floats(pi), bounded_floats(4 * pi), bounded_floats(9 * pi)
    ),
    st.integers(0, 2),
)
@example((pi, 0.0, 0.0, 0.0), 1)
def test_acrobot_step_matches_gymnasium(state, action):
    assert_same_step("Acrobot-v1", state, action, 1e-7)


@many_examples
@given(car_states, st.integers(0, 2))
def test_mountain_car_step_matches_gymnasium(state, action):
    assert_same_step("MountainCar-v0", state, action, 1e-12)


@many_examples
@given(car_states, forces)
def test_continuous_mountain_car_step_matches_gymnasium(state, action):
    assert_same_step("MountainCarContinuous-v0", state, action, 2e-7)  # Gymnasium uses float32


@pytest.mark.parametrize("name", CLASSIC_CONTROL_IDS + TABULAR_IDS)
def test_spaces_time_limits_and_initial_states_match_gymnasium(name):
    (env, _, dynamics, _), reference = create_vector_env(name, 2000), gymnasium.make(name)
    assert dynamics == "npgrad batched"
    assert env.max_episode_steps == reference.spec.max_episode_steps
    assert env.single_observation_space == reference.observation_space
    assert env.single_action_space == reference.action_space
    reference.reset(seed=0)
    expected, obs = (
        np.array([reference.reset()[0] for _ in range(2000)], float),
        env.reset(seed=1)[0],
    )
    assert env.observation_space.contains(obs)
    for power in (1, 2):
        error = np.abs((obs**power).mean(0, float) - (expected**power).mean(0))
        assert (error <= 4 * (expected**power).std(0) * np.sqrt(2 / 2000)).all()


@pytest.mark.parametrize("name", TABULAR_IDS)
def test_tabular_steps_follow_gymnasium_transition_table(name):
    table, draws = gymnasium.make(name).unwrapped.P, 300
    pairs = [(state, action) for state in table for action in table[state]]
    env = create_vector_env(name, len(pairs) * draws).env
    env.reset(seed=0)
    env.state, actions = np.repeat(pairs, draws, axis=0).T
    actual = np.stack(env.step(actions)[:3], axis=1).reshape(len(pairs), draws, 3)
    for (state, action), outcomes in zip(pairs, actual, strict=True):
        table_entries, matched = table[state][action], 0
        for outcome in {entry[1:] for entry in table_entries}:
            p = min(sum(entry[0] for entry in table_entries if entry[1:] == outcome), 1)
            count = (outcomes == outcome).all(axis=1).sum()
            assert abs(count - draws * p) <= 5 * np.sqrt(draws * p * (1 - p)) + 1e-9
            matched += count
        assert matched == draws


def test_time_limit_and_autoreset_match_gymnasium():
    env, reference = (
        create_vector_env("MountainCar-v0", 2).env,
        gymnasium.make_vec("MountainCar-v0", 2),
    )
    env.reset(seed=0)
    reference.reset(seed=0)
    for _ in range(450):
        assert np.array_equal(env.step([1, 1])[1:4], reference.step([1, 1])[1:4])


def test_batched_dynamics_replace_only_unmodified_ids(monkeypatch):
    assert create_vector_env("Pendulum-v1", 2, batched=False).dynamics == "gymnasium"
    assert create_vector_env("Pendulum-v1", 2, env_args={"g": 3}).dynamics == "gymnasium"
    assert create_vector_env(gymnasium.make("Pendulum-v1"), 2).dynamics == "given"
    monkeypatch.setattr(gymnasium.spec("Pendulum-v1"), "kwargs", {"g": 3})
    assert create_vector_env("Pendulum-v1", 2).dynamics == "gymnasium"
