import gymnasium
import numpy as np
import pytest
from PIL import Image

import npgrad
from tests.envs.fake_envs import Counter, GlobalRandomEnv
from tests.envs.maze import Maze, Painted


@pytest.fixture(scope="module")
def run():
    return npgrad.train("CartPole-v1", steps=1)


def test_return_equals_that_of_an_episode_stepped_with_act(run):
    def create_env_with_fixed_start():
        env = gymnasium.make("CartPole-v1")
        reset = env.reset
        env.reset = lambda **_: reset(seed=3)
        return env

    env, total, is_done = create_env_with_fixed_start(), 0, False
    observation, _ = env.reset()
    while not is_done:
        observation, reward, terminated, truncated, _ = env.step(run.act(observation))
        total, is_done = total + reward, terminated or truncated
    assert (
        npgrad.evaluate(run, create_env_with_fixed_start, episodes=3).returns.tolist()
        == [total] * 3
    )
    assert (
        len(set(npgrad.evaluate(run, create_env_with_fixed_start, 5, stochastic=True).returns)) > 1
    )


def test_seed_determines_the_episodes(run):
    first, repeated, other = (npgrad.evaluate(run, episodes=13, seed=s).returns for s in (0, 0, 1))
    assert len(first) == 13
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_each_sub_environment_runs_the_same_number_of_episodes():
    run, lengths = npgrad.train(Counter, steps=1, batch_steps=10), iter([2, 9])
    vector = gymnasium.vector.SyncVectorEnv([lambda: Counter(next(lengths))] * 2)
    assert sorted(npgrad.evaluate(run, vector, episodes=4).lengths) == [2, 2, 9, 9]


def test_non_terminating_episode_is_truncated_and_flagged():
    run = npgrad.train(Counter, steps=1, batch_steps=10)
    episodes = npgrad.evaluate(run, Counter(np.inf), episodes=1, episode_cap=4)
    assert (episodes.returns.tolist(), episodes.capped.tolist()) == ([1 + 2 + 3 + 4], [True])
    with pytest.raises(npgrad.InputError, match="pass it again"):
        npgrad.evaluate(run)


def test_saved_env_args_are_used(tmp_path):
    npgrad.train("CartPole-v1", steps=1, env_args={"sutton_barto_reward": True}, out=tmp_path)
    assert npgrad.evaluate(npgrad.load(tmp_path), episodes=2).returns.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "Acrobot-v1"}, "trained on CartPole-v1"),
        ({"episodes": 0}, "episodes must be"),
        ({"seed": -1}, "seed must be"),
        ({"video": "episode.mp4"}, "video must be a .gif file"),
        ({"video": "episode.gif", "render": True}, "mutually exclusive"),
        ({"episode_cap": 0}, "episode_cap must be"),
        ({"layout_seed": -1}, "layout_seed must be"),
    ],
)
def test_invalid_argument_is_rejected(run, arguments, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.evaluate(run, **arguments)


def balance_pole(observation):
    return int(observation[2] + observation[3] > 0)


def test_function_return_equals_that_of_gymnasium_episodes():
    seeds = []

    class SeedRecorder(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return self.env.reset(seed=seed)

    def get_balancing_action(observation):
        return int(observation[2] > 0)

    def compute_return(seed):
        env, total, is_done = gymnasium.make("CartPole-v1"), 0, False
        observation, _ = env.reset(seed=seed)
        while not is_done:
            observation, reward, terminated, truncated, _ = env.step(
                get_balancing_action(observation)
            )
            total, is_done = total + reward, terminated or truncated
        return total

    actual = npgrad.evaluate(
        get_balancing_action, lambda: SeedRecorder(gymnasium.make("CartPole-v1")), 6
    )
    assert sorted(actual.returns) == sorted(compute_return(x) for x in seeds if x is not None)


@pytest.mark.filterwarnings("ignore:this policy's deterministic actions")
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1"])
@pytest.mark.parametrize(("episodes", "seed"), [(3, 0), (23, 5)])
def test_function_gets_the_same_episodes_as_a_run(env, episodes, seed):
    run = npgrad.train(env, steps=1, eval_episodes=0)
    expected = npgrad.evaluate(run, None, episodes, seed, stochastic=False, episode_cap=30)
    actual = npgrad.evaluate(run.act, env, episodes, seed, episode_cap=30)
    np.testing.assert_allclose(actual.returns, expected.returns, rtol=1e-6)
    assert actual.lengths.tolist() == expected.lengths.tolist()


@pytest.mark.parametrize(("training_seed", "layout_seed"), [(0, None), (3, 3)])
def test_function_gets_the_same_random_layout_as_a_run(training_seed, layout_seed):
    run = npgrad.train(GlobalRandomEnv, seed=training_seed, steps=1, batch_steps=20)
    episodes = npgrad.evaluate(lambda _: 0, GlobalRandomEnv, 2, seed=7, layout_seed=layout_seed)
    assert episodes.mean_return == pytest.approx(run.final_return)  # drawn by the constructor


def test_function_is_evaluated_with_env_args_and_in_a_vector_environment():
    env_args = {"max_episode_steps": 4}
    assert npgrad.evaluate(balance_pole, "CartPole-v1", 2, env_args=env_args).mean_return == 4
    vector_env = gymnasium.make_vec("CartPole-v1", 3)
    assert npgrad.evaluate(balance_pole, vector_env, 5, episode_cap=6).returns.tolist() == [6] * 5


def test_function_is_rendered_as_text(capsys):
    npgrad.evaluate(lambda _: 3, Maze, render=True, episode_cap=2)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3 * (1 + 2)  # each episode's reset and steps
    assert all(line.endswith(", 0") for line in lines)  # action 3 stays in column 0


def test_function_is_recorded_as_a_video(tmp_path):
    path = tmp_path / "videos" / "maze.gif"
    assert npgrad.evaluate(lambda _: 1, Painted, video=path, episode_cap=4).lengths.tolist() == [4]
    with Image.open(path) as video:
        assert video.n_frames == 1 + 4


@pytest.mark.parametrize(
    ("subject", "arguments", "message"),
    [
        (balance_pole, {}, "requires env"),
        (balance_pole, {"env": "CartPole-v1", "stochastic": True}, "stochastic=True applies only"),
        (balance_pole, {"env": "CartPole-v1", "stochastic": False}, "stochastic=False applies"),
        (np.zeros(3), {"env": "CartPole-v1"}, "run must be a Run.*got a ndarray"),
    ],
)
def test_invalid_function_evaluation_is_rejected(subject, arguments, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.evaluate(subject, **arguments)
