"""Evaluating a policy during training, on episodes that it does not learn from."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from npgrad.envs.batched import BatchedEnv
from npgrad.envs.collector import Collector
from npgrad.envs.step_buffer import join_rollouts
from npgrad.estimation.rollout import Episodes
from npgrad.training.run import Run

MAX_BATCHED_ENVS = 2048
# The final evaluation's default size. The episode counts are for each action mode.
MIN_FINAL_EPISODES, MAX_FINAL_EPISODES, FINAL_STEP_FRACTION = 10, 100, 0.25
PILOT_EPISODES = 2  # if episode_cap truncates all of these, more would only cost time
ACTION_MODE_Z_THRESHOLD = 2.0


class Evaluation(NamedTuple):
    """Evaluation episodes of one policy, and whether their actions were stochastic."""

    episodes: Episodes
    stochastic: bool


def select_action_mode(deterministic: Episodes, stochastic: Episodes) -> Evaluation:
    """Return the deterministic episodes, unless the stochastic ones are significantly better."""
    errors = np.nan_to_num([deterministic.standard_error, stochastic.standard_error])
    difference = stochastic.mean_return - deterministic.mean_return
    if difference > ACTION_MODE_Z_THRESHOLD * math.hypot(*errors):
        return Evaluation(stochastic, True)
    return Evaluation(deterministic, False)


class Evaluator:
    """Evaluates a run's policy, without disturbing its training episodes where that is possible.

    Parameters
    ----------
    training_collector : Collector
    create_collector : function
        Returns a Collector for a new instance of the training environment.
    seed : SeedSequence
        Seeds the evaluation episodes of batched dynamics.
    action_mask : bool
        Whether the run uses action masks.

    Attributes
    ----------
    step_count : int
        The environment steps of all evaluation episodes so far.
    """

    def __init__(
        self,
        training_collector: Collector,
        create_collector: Callable[[], Collector],
        seed: np.random.SeedSequence,
        action_mask: bool,
    ) -> None:
        self._training_collector, self._create_collector = training_collector, create_collector
        self._seed, self._action_mask = seed, action_mask
        self._is_batched = training_collector.dynamics == "npgrad batched"
        self.step_count = 0

    def evaluate(
        self, run: Run, episode_count: int, stochastic: bool, max_episode_steps: int | None = None
    ) -> Episodes:
        """Run `episode_count` episodes, truncated at `max_episode_steps` or else `episode_cap`."""
        limit = min(max_episode_steps or math.inf, self._training_collector.episode_cap)
        collector = self._get_collector(run, episode_count)
        episodes = collector.play(run.policy, run.theta, episode_count, stochastic, int(limit))
        self.step_count += int(episodes.lengths.sum())
        return episodes

    def run_final_evaluation(self, run: Run, episode_count: int | None) -> Evaluation:
        """Evaluate the run's action mode, or both modes if it has none, and return the one to use.

        Each mode gets `episode_count` episodes. None follows the step budget, except with batched
        dynamics, where many episodes take hardly longer than one.
        """
        modes = [False, True] if run.is_stochastic_better is None else [run.is_stochastic_better]
        if episode_count is None and not self._is_batched:
            results = self._evaluate_within_budget(run, modes)
        else:
            results = [self.evaluate(run, episode_count or MAX_FINAL_EPISODES, x) for x in modes]
        return select_action_mode(*results) if len(modes) == 2 else Evaluation(results[0], modes[0])

    def _evaluate_within_budget(self, run: Run, modes: list[bool]) -> list[Episodes]:
        """Return episodes of each mode: the minimum, and more within a fraction of `run.steps`."""
        results = [self.evaluate(run, PILOT_EPISODES, stochastic) for stochastic in modes]

        def add_episodes(count: int) -> None:
            for index, stochastic in enumerate(modes):
                if not results[index].capped.all():
                    added = self.evaluate(run, count, stochastic)
                    results[index] = join_rollouts([results[index], added])

        add_episodes(MIN_FINAL_EPISODES - PILOT_EPISODES)
        remaining_steps = FINAL_STEP_FRACTION * run.steps - sum(x.lengths.sum() for x in results)
        extra_count = int(remaining_steps / sum(x.lengths.max() for x in results))
        # A few episodes could all be longer than the longest so far, and exceed the budget.
        if extra_count >= MIN_FINAL_EPISODES:
            add_episodes(min(extra_count, MAX_FINAL_EPISODES - MIN_FINAL_EPISODES))
        return results

    def _get_collector(self, run: Run, episode_count: int) -> Collector:
        training_env = self._training_collector.env
        if self._is_batched and isinstance(training_env, BatchedEnv):
            env = training_env.with_num_envs(min(episode_count, MAX_BATCHED_ENVS))
            return Collector(env, self._seed.spawn(1)[0], action_mask=self._action_mask)
        if run.status == "running" and self._training_collector.owns_env:
            return self._separate_collector
        return self._training_collector  # training has ended, or the user passed an instance

    @cached_property
    def _separate_collector(self) -> Collector:
        return self._create_collector()
