"""Creating the history's record of each update."""

import math
from dataclasses import replace

import numpy as np

from npgrad.base.types import Features
from npgrad.envs.collector import Collector
from npgrad.estimation.rollout import Episodes
from npgrad.nn.one_hot import OneHot, strip_mask
from npgrad.training.config import Config
from npgrad.training.early_stopping import TargetTest
from npgrad.training.episode_window import EpisodeWindow
from npgrad.training.options import SCHEDULED_OPTIONS
from npgrad.training.run import Run
from npgrad.training.update import UpdateResult
from npgrad.training.update_record import (
    RolloutSummary,
    TargetTestSummary,
    TrainingAverage,
    UpdateRecord,
    compute_nanmean,
)

MAX_SAMPLE_ROWS, MAX_SAMPLE_ENTRIES = 512, 2**16


class Recorder:
    """Summarizes the updates of one call of `train`, whose rollouts come from `collector`."""

    def __init__(self, config: Config, collector: Collector) -> None:
        self._config, self._collector = config, collector
        self._window = EpisodeWindow(collector.env.num_envs)
        self._recorded_stagger_count = 0

    def update_average(self, episodes: Episodes, steps: int) -> TrainingAverage:
        """Add the episodes of the batch that brought the run to `steps`, and return the average."""
        self._window.add_episodes(episodes, steps)
        recent = Episodes(self._window.get_returns(steps))
        return TrainingAverage(recent.mean_return, recent.standard_error, self._window.is_full)

    def create_record(
        self, run: Run, result: UpdateResult, average: TrainingAverage, test: TargetTest | None
    ) -> UpdateRecord:
        """Return the record of the update that led to `run`."""
        stagger_count = self._collector.staggered_count - self._recorded_stagger_count
        self._recorded_stagger_count += stagger_count
        inactive, info = self._config.inactive_options, result.rollout.episodes.info
        return UpdateRecord(
            steps=run.steps,
            seconds=run.seconds,
            steps_under_way=run.steps_under_way,
            training_average=average,
            target_test=_summarize_test(test) if test else TargetTestSummary(),
            heuristic_columns=result.heuristic_columns | {"staggered_episodes": stagger_count},
            rollout=RolloutSummary.from_rollout(result.rollout, run.action_space),
            option_values={
                name: math.nan if name in inactive else getattr(result.algorithm, name, math.nan)
                for name in SCHEDULED_OPTIONS
            },
            report=replace(result.report, full_step=None),  # the log omits arrays of size P
            info_means={key: compute_nanmean(sums) for key, sums in info.items()},
        )


def sample_observations(obs: Features) -> Features | None:
    """Return evenly spaced rows of obs (N, features), or None for a Discrete space's."""
    if isinstance(strip_mask(obs), OneHot):
        return None
    row_count = min(len(obs), MAX_SAMPLE_ROWS, math.ceil(MAX_SAMPLE_ENTRIES / obs.shape[1]))
    return obs[np.arange(row_count) * len(obs) // row_count]


def _summarize_test(test: TargetTest) -> TargetTestSummary:
    episodes, stochastic = test.evaluation
    summary = TargetTestSummary(episodes.mean_return, len(episodes.returns), test.step_count)
    if not test.passed:
        return summary
    return summary._replace(
        reached="sampled" if stochastic else "likeliest", needs_sampling=stochastic
    )
