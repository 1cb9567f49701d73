"""Deciding when a policy's mean return has reached `target_return`.

Whenever the steps have grown by 30%, a test runs 3 evaluation episodes, or up to 10% of the run's
steps if those are inconclusive, and adds more while their mean and variance predict that it can
pass within 3 times the run's steps. It passes once the mean of at least 80 complete episodes
exceeds the target by 3.5 standard errors, where the lowest return in the latest half of the run
counts as one more episode until it should have recurred 3 times. Each test that reaches the minimum
episode count and fails raises that minimum by 80.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from npgrad.envs.step_buffer import join_rollouts
from npgrad.estimation.rollout import Episodes
from npgrad.training.evaluator import Evaluation, Evaluator
from npgrad.training.run import Run
from npgrad.training.state import ReturnSummary, StoppingState

TEST_INTERVAL_FACTOR = 1.3  # of the run's steps, from one test to the next
SCREENING_EPISODES = 3
# A test that predicts no pass, but is within SCREENING_Z standard errors of the target, continues
# up to this fraction of the run's steps.
SCREENING_STEP_FRACTION, SCREENING_Z = 0.1, 2.0
# From one total of episodes to the next. Without the minimum, a mean near the bound would be
# checked after every episode.
MIN_GROWTH_FACTOR, MAX_GROWTH_FACTOR = 1.1, 3
MIN_EPISODES = 80  # a loss with probability 3/80 shows among so many in 95% of tests
BUDGET_FACTOR = 3.0  # the steps that one test may take, as a multiple of the run's steps
CONFIRMATION_Z = 3.5  # one normal sample in 4,000 exceeds it, and a run checks a few dozen
RECURRENCE_COUNT = 3  # a loss that was expected so many more times, and did not recur, is ignored
MIN_TRUNCATION_STEPS = 1000


class TargetTest(NamedTuple):
    """The episodes of one test, whether they confirm `target_return`, and their steps."""

    evaluation: Evaluation
    passed: bool
    step_count: int


@dataclass(frozen=True)
class EarlyStopping:
    """Tests the policy against `target_return` when a test is due."""

    target_return: float | None
    evaluator: Evaluator

    def test_if_due(
        self, run: Run, training_episodes: Episodes, recent_return: float
    ) -> tuple[StoppingState, TargetTest | None]:
        """Return the new state after an update that finished `training_episodes`, and any test."""
        state = _add_returns(run.stopping_state, run.steps, training_episodes)
        if self.target_return is None or state.is_confirmed:
            return state, None
        if run.status == "running" and run.steps < TEST_INTERVAL_FACTOR * state.last_test_steps:
            return state, None
        state, test = self._run_test(run, state, self.target_return, stochastic=False)
        # Where the observation hides part of the state, only stochastic actions may be good enough.
        mean_return = test.evaluation.episodes.mean_return
        if not test.passed and mean_return < self.target_return <= recent_return:
            state, second_test = self._run_test(run, state, self.target_return, stochastic=True)
            test = second_test._replace(step_count=test.step_count + second_test.step_count)
        return replace(state, last_test_steps=run.steps, is_confirmed=test.passed), test

    def _run_test(
        self, run: Run, state: StoppingState, target: float, stochastic: bool
    ) -> tuple[StoppingState, TargetTest]:
        min_count = MIN_EPISODES * (1 + state.failed_test_count)
        step_budget, is_last_test = BUDGET_FACTOR * run.steps, run.status != "running"
        # A policy whose episodes never end would otherwise spend episode_cap on each of them.
        step_limit = (
            None if is_last_test else max(int(step_budget / MIN_EPISODES), MIN_TRUNCATION_STEPS)
        )
        episodes = self.evaluator.evaluate(run, SCREENING_EPISODES, stochastic, step_limit)
        passed = False
        while not episodes.capped.any():
            count, mean_length = len(episodes.returns), episodes.lengths.mean()
            required_count = count_required_episodes(episodes, state, target, min_count)
            if passed := count >= required_count:
                break
            if required_count <= max(step_budget / mean_length, min_count * is_last_test):
                next_count = np.clip(
                    required_count, MIN_GROWTH_FACTOR * count, MAX_GROWTH_FACTOR * count
                )
            else:
                next_count = SCREENING_STEP_FRACTION * run.steps / mean_length
                upper_bound = episodes.mean_return + SCREENING_Z * episodes.standard_error
                if upper_bound < target or next_count < 2 * count:
                    break
            added = self.evaluator.evaluate(
                run, math.ceil(next_count) - count, stochastic, step_limit
            )
            episodes = join_rollouts([episodes, added])
        if not passed and len(episodes.returns) >= min_count:
            state = replace(state, failed_test_count=state.failed_test_count + 1)
        test = TargetTest(Evaluation(episodes, stochastic), passed, int(episodes.lengths.sum()))
        return _add_returns(state, run.steps, episodes), test


def count_required_episodes(
    episodes: Episodes, state: StoppingState, target: float, min_count: int
) -> float:
    """Return the episode count n at which returns with this mean and variance confirm `target`.

    That is the smallest n ≥ min_count with mean − z·σ/√n ≥ target. If the lowest recent return lies
    d below the mean, counting it as one more episode lowers the mean by d/n and raises the variance
    by d²/n, up to terms of higher order in 1/n.
    """
    margin = episodes.mean_return - target
    deviation = episodes.standard_error * math.sqrt(len(episodes.returns))

    def solve_for_count(d: float) -> float:
        """Solve margin − d/n = z·√(σ²/n + d²/n²), which is a quadratic equation in n."""
        if margin <= 0:
            return 0 if margin == deviation == d == 0 else math.inf
        s, r = CONFIRMATION_Z * deviation / margin, d / margin
        half_sum = r + s * s / 2
        return half_sum + math.sqrt(half_sum * half_sum + (CONFIRMATION_Z**2 - 1) * r * r)

    lowest_return = min((x.lowest_return for x in state.recent_returns), default=math.inf)
    recent_count = sum(x.episode_count for x in state.recent_returns)
    count_with_loss = solve_for_count(max(episodes.mean_return - lowest_return, 0))
    count_without_loss = max(solve_for_count(0), min_count + RECURRENCE_COUNT * recent_count)
    return max(min_count, min(count_with_loss, count_without_loss))


def _add_returns(state: StoppingState, steps: int, episodes: Episodes) -> StoppingState:
    """Add episodes to the recent returns, and drop those from the run's first half."""
    summaries = [x for x in state.recent_returns if x.steps > steps / 2]
    if len(episodes.returns):
        summaries.append(ReturnSummary(steps, len(episodes.returns), float(episodes.returns.min())))
    return replace(state, recent_returns=tuple(summaries))
