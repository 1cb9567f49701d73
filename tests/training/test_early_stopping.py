"""Early stopping: evaluation episodes of the returned policy must confirm `target_return`."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import npgrad
from npgrad.training.early_stopping import count_required_episodes
from npgrad.training.episode_window import EpisodeWindow
from npgrad.training.state import ReturnSummary, StoppingState
from tests.envs.fake_envs import Counter, Task

FAST_OPTIONS = {
    "critic": "none",
    "hidden": (),
    "normalize": "off",
    "batch_steps": 100,
    "steps": 2000,
}


def train_on_random_returns(seed, sample_returns, **options):
    """Train on returns from `sample_returns(rng, count)`, which do not depend on the actions."""
    env = Task(Discrete(2), lambda x, a: x, sample_returns, num_envs=50)
    return npgrad.train(env, seed=seed, **FAST_OPTIONS | options)


@pytest.mark.parametrize(
    "sample_returns",
    [lambda rng, n: rng.normal(-0.001, 1, n), lambda rng, n: 1 - 20.1 * (rng.random(n) < 0.05)],
    ids=["normal", "rare failures"],
)
@pytest.mark.usefixtures("no_final_evaluation")
@pytest.mark.slow
def test_false_positive_rate_is_low_for_mean_just_below_target(sample_returns, monkeypatch):
    rng = np.random.default_rng(0)

    def evaluate(evaluator, run, count, stochastic, max_episode_steps=None):
        """Sample the returns directly, without stepping the environment."""
        lengths, capped = np.ones(count, int), np.zeros(count, bool)
        return npgrad.Episodes(sample_returns(rng, count), lengths, np.arange(count) % 50, capped)

    monkeypatch.setattr("npgrad.training.evaluator.Evaluator.evaluate", evaluate)
    options = {"target_return": 0, "algo": "npg", "cg_iterations": 1}  # the cheapest update
    runs = (train_on_random_returns(seed, sample_returns, **options) for seed in range(60))
    assert sum(run.reached_target for run in runs) <= 3


def test_target_equal_to_maximum_return_is_reached():
    run = train_on_random_returns(0, lambda rng, n: np.full(n, 0.1), target_return=0.1)
    assert run.reached_target


def test_evaluation_does_not_change_training_and_counts_its_steps_separately():
    without_target = npgrad.train("CartPole-v1", steps=8000)
    with_target = npgrad.train("CartPole-v1", steps=8000, target_return=50, stop_at_target=False)
    assert np.array_equal(without_target.theta, with_target.theta)
    assert without_target.steps == with_target.steps
    assert with_target.status == "finished"
    assert list(with_target.history["reached"]).count("likeliest") == 1
    assert with_target.test_steps >= 60 * 50


def test_needs_sampling_is_set_when_only_stochastic_actions_reach_target():
    corridor = npgrad.exact.short_corridor()
    run = npgrad.train(corridor.env(20), target_return=-14, episode_cap=500)
    assert run.needs_sampling
    assert "with stochastic actions" in repr(run)
    assert corridor.policy_return(run.policy, run.theta) >= -14
    assert npgrad.evaluate(run, corridor.env(20), 1000).mean_return > -15


def test_episode_window_requires_recent_episodes_from_most_sub_environments():
    window = EpisodeWindow(16)  # ⌈20/16⌉ = 2 episodes per sub-environment
    window.add_episodes(npgrad.Episodes(np.full(40, 500.0), envs=np.arange(40) % 15), 100)
    assert not window.is_full
    window.add_episodes(npgrad.Episodes(np.array([0.0, 500.0, 100.0]), envs=np.full(3, 15)), 120)
    assert window.is_full
    assert window.get_returns(120).mean() == (31 * 500 + 100) / 32
    assert len(window.get_returns(150)) == 0


def test_evaluation_episode_count_increases_with_return_variance():
    def measure_median_episode_count(std):
        runs = [
            train_on_random_returns(s, lambda rng, n: rng.normal(1, std, n), target_return=0)
            for s in range(5)
        ]
        assert all(run.reached_target for run in runs)
        return np.median([run.history["test_episodes"][-1] for run in runs])

    counts = {std: measure_median_episode_count(std) for std in (0, 1, 8)}
    assert counts[0] == counts[1] < counts[8]
    assert 80 <= counts[0] <= 90


@pytest.mark.usefixtures("no_final_evaluation")
@pytest.mark.slow
def test_rare_low_return_in_training_prevents_confirmation():
    def sample_returns(rng, count):
        return np.where(rng.random(count) < 0.01, -200.0, 1.0)

    options = {"target_return": 0.9, "batch_steps": 1000, "steps": 10_000}
    runs = (train_on_random_returns(seed, sample_returns, **options) for seed in range(20))
    assert not any(run.reached_target for run in runs)


@pytest.mark.parametrize(("std", "min_return"), [(0, -99), (3, -20), (3, 5)])
def test_required_episode_count_is_where_the_lower_bound_crosses_the_target(std, min_return):
    def create_returns(count):
        return 1 + std * np.resize([1.0, -1.0], count)

    def compute_lower_bound(count):
        returns = np.append(create_returns(count), [min_return] * (min_return < 1))
        return returns.mean() - 3.5 * returns.std(ddof=1) / np.sqrt(len(returns))

    state = StoppingState(recent_returns=(ReturnSummary(1, 10**6, min_return),))
    count = count_required_episodes(npgrad.Episodes(create_returns(1000)), state, 0.5, 80)
    assert compute_lower_bound(2 * round(0.49 * count)) < 0.5
    assert compute_lower_bound(2 * round(0.51 * count)) > 0.5


def test_lowest_return_is_ignored_once_it_would_have_recurred_three_times():
    state = StoppingState(recent_returns=(ReturnSummary(1, 20, -99),))
    assert count_required_episodes(npgrad.Episodes(np.ones(10)), state, 1, 80) == 80 + 3 * 20


class RareLoss(npgrad.BatchedEnv):
    """Episodes of 200 steps that return 1, or −100 with probability 1/50."""

    def __init__(self):
        super().__init__(10, None, Box(0, 1, (1,), float), Discrete(2))

    def start(self, count):
        return np.zeros((1, count))

    def advance(self, state, actions):
        is_last = state[0] == 199
        rewards = np.where(self.np_random.random(len(is_last)) < 0.02, -100.0, 1.0)
        return state + 1, is_last * rewards, is_last

    def observe(self, state):
        return state.T / 200


@pytest.mark.slow
def test_false_positive_rate_with_rare_loss_is_at_most_one_in_four():
    options = {"target_return": 0.9, "critic": "none", "hidden": (), "eval_episodes": 0}
    runs = [npgrad.train(RareLoss(), seed=seed, **options) for seed in range(30)]
    assert sum(run.reached_target for run in runs) <= 30 / 4


def test_truncated_episodes_do_not_confirm_a_target():
    options = {"steps": 2000, "target_return": 0, "episode_cap": 5, "critic": "none"}
    assert not npgrad.train(lambda: Counter(length=6), **options).reached_target
    assert npgrad.train(lambda: Counter(length=5), **options).reached_target


def test_deterministic_optimum_is_confirmed_despite_lower_training_returns():
    env = Task(Discrete(2), lambda x, a: a, num_envs=50)
    assert npgrad.train(env, target_return=1, **FAST_OPTIONS).reached_target
