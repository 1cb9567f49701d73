"""The return that a run reports is that of the policy that it returns."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import npgrad
from npgrad.envs.classic_control import CartPole
from tests.envs.fake_envs import Counter


def test_final_return_agrees_with_an_independent_evaluation(tmp_path):
    npgrad.train("Pendulum-v1", steps=20_000, out=tmp_path)
    run = npgrad.load(tmp_path)
    reference = npgrad.evaluate(run, seed=1)
    error = np.hypot(run.evaluation.standard_error, reference.standard_error)
    assert abs(run.final_return - reference.mean_return) < 3 * error
    assert run.evaluation.standard_error == pytest.approx(run.evaluation.returns.std(ddof=1) / 10)


@pytest.mark.parametrize(("steps", "expected_count"), [(1500, 10), (20_000, 50)])
def test_evaluation_of_unbatched_environment_follows_the_step_budget(steps, expected_count):
    run = npgrad.train(
        lambda: Counter(length=50), steps=steps, batch_steps=500, num_envs=10, critic="none"
    )
    assert len(run.evaluation.returns) == expected_count
    assert run.test_steps == 2 * 50 * expected_count <= max(run.steps / 4, 2 * 10 * 50)
    assert run.final_return == 50 * 51 / 2


def test_eval_episodes_sets_the_count_and_zero_skips_the_evaluation():
    skipped = npgrad.train("CartPole-v1", steps=1, eval_episodes=0)
    assert (skipped.evaluation, skipped.test_steps) == (None, 0)
    assert np.isnan(skipped.final_return)
    assert "training average" in repr(skipped)
    evaluated = npgrad.train("CartPole-v1", resume=skipped, eval_episodes="7")
    assert len(evaluated.evaluation.returns) == 7
    assert np.array_equal(evaluated.theta, skipped.theta)


def test_interrupted_run_is_not_taken_as_deterministic(tmp_path):
    def interrupt(update):
        if update.run.steps > 8000:
            raise KeyboardInterrupt

    env = npgrad.exact.short_corridor().env(20)
    with pytest.raises(npgrad.Interrupted):
        npgrad.train(env, callback=interrupt, out=tmp_path)
    run = npgrad.load(tmp_path)
    assert run.evaluation is None
    assert run.needs_sampling
    assert npgrad.evaluate(run, env, 500).mean_return > -16  # the optimum is −11.7


def test_resumed_training_discards_the_previous_evaluation():
    first, updates = npgrad.train("CartPole-v1", steps=1), []
    second = npgrad.train("CartPole-v1", resume=first, steps=4000, callback=updates.append)
    assert all(update.run.evaluation is None for update in updates)
    assert second.final_return != first.final_return


def test_final_return_is_not_a_stale_training_average():
    run = npgrad.train("CartPole-v1", steps=5000)
    collector = npgrad.Collector(CartPole(200), 1)
    returns = collector.play(run.policy, run.theta, 200, run.needs_sampling).returns
    assert abs(run.final_return - returns.mean()) < max(returns.std(), 0.2 * returns.mean())


class HiddenGoalGrid(npgrad.BatchedEnv):
    """A 4 × 4 grid with a goal that is not observed, so that a deterministic policy can miss it."""

    def __init__(self, num_envs=30):
        super().__init__(num_envs, 100, Discrete(16), Discrete(4))

    def start(self, count):
        return np.array([np.zeros(count, int), self.np_random.integers(1, 16, count)])

    def advance(self, state, actions):
        moves = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])[actions].T
        row, column = np.clip(np.divmod(state[0], 4) + moves, 0, 3)
        is_at_goal = 4 * row + column == state[1]
        return np.array([4 * row + column, state[1]]), np.where(is_at_goal, 1, -0.1), is_at_goal

    def observe(self, state):
        return state[0].copy()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target_return": -14, "stop_at_target": False},
        {"callback": lambda u: u.run.updates == 5},
    ],
    ids=["finished", "past its target", "stopped"],
)
def test_needs_sampling_is_set_when_deterministic_policy_cycles(options, tmp_path):
    env = npgrad.exact.short_corridor().env(20)
    npgrad.train(env, steps=10_000, out=tmp_path, **options)
    run = npgrad.load(tmp_path)
    assert run.needs_sampling
    assert npgrad.evaluate(run, env, 500).mean_return > -16
    with pytest.warns(UserWarning, match="pass rng="):
        run.act(env.reset()[0][0])


def test_default_action_mode_is_no_worse_than_stochastic_when_the_goal_is_hidden():
    run = npgrad.train(HiddenGoalGrid(), steps=20_000)
    stochastic_return = npgrad.evaluate(run, HiddenGoalGrid(500), 500, stochastic=True).mean_return
    assert npgrad.evaluate(run, HiddenGoalGrid(500), 500).mean_return >= stochastic_return


def test_reevaluation_keeps_the_action_mode_that_confirmed_the_target():
    env = npgrad.exact.short_corridor().env(20)
    run = npgrad.train(env, target_return=-14)
    assert run.history["reached"][-1] == "sampled"
    resumed = npgrad.train(env, resume=run, eval_episodes=1)  # too few to compare the modes
    assert resumed.reached_target
    assert resumed.needs_sampling
    assert resumed.test_steps == run.test_steps + resumed.evaluation.lengths.item()


@pytest.mark.parametrize(
    ("options", "status"), [({"steps": 1}, "finished"), ({"target_return": 15}, "target_reached")]
)
def test_interrupted_final_evaluation_is_completed_on_resume(options, status, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(npgrad.Interrupted):
        patch.setattr("npgrad.training.evaluator.Evaluator.run_final_evaluation", interrupt)
        npgrad.train("CartPole-v1", eval_episodes=7, out=tmp_path, **options)
    saved = npgrad.load(tmp_path)
    assert (saved.status, saved.evaluation) == (status, None)
    assert saved.needs_sampling == (status == "finished")  # a confirmed target has its mode
    resumed = npgrad.train("CartPole-v1", out=tmp_path, resume=True)
    assert (resumed.status, len(resumed.evaluation.returns)) == (status, 7)
    assert np.array_equal(resumed.theta, saved.theta)


def test_run_that_reached_its_target_without_evaluation_can_be_evaluated_later():
    run = npgrad.train("CartPole-v1", target_return=15, eval_episodes=0)
    assert (run.reached_target, run.evaluation) == (True, None)
    assert len(npgrad.train("CartPole-v1", resume=run, eval_episodes="none").evaluation.returns)
