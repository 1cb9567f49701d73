"""The typed record of one update, and its history row. docs/format.md defines the columns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from npgrad.algorithms.report import Report
from npgrad.base.types import Array
from npgrad.envs.actions import compute_clipped_fraction
from npgrad.envs.observations import Space
from npgrad.estimation.rollout import Rollout

Row = dict[str, Any]
TRIAL_FIELDS = ("fraction", "gain", "kl", "verdict")  # these columns hold one list per update


class TrainingAverage(NamedTuple):
    """The mean return of the latest training episodes. It lags behind the policy."""

    recent_return: float
    recent_error: float
    recent_is_full: bool


class TargetTestSummary(NamedTuple):
    """The test of `target_return` after an update. The defaults describe an update without one."""

    test_return: float = math.nan
    test_episodes: int = 0
    test_steps: int = 0
    reached: Literal["", "likeliest", "sampled"] = ""
    needs_sampling: bool = False


class RolloutSummary(NamedTuple):
    """A rollout's transitions, and the episodes that finished in it."""

    mean_return: float
    lowest_return: float
    episodes: int
    capped_episodes: int
    terminations: int
    lowest_reward: float
    highest_reward: float
    clipped_actions: float

    @classmethod
    def from_rollout(cls, rollout: Rollout, action_space: Space) -> "RolloutSummary":
        """Summarize a rollout whose actions are in `action_space`."""
        episodes = rollout.episodes
        return cls(
            episodes.mean_return,
            float(episodes.returns.min()) if len(episodes.returns) else math.nan,
            len(episodes.returns),
            int(episodes.capped.sum()),
            int(rollout.terminated.sum()),
            float(rollout.rewards.min()),
            float(rollout.rewards.max()),
            compute_clipped_fraction(rollout.actions, action_space),
        )


@dataclass(frozen=True, kw_only=True)
class UpdateRecord:
    """Everything that the history logs about one update."""

    steps: int
    seconds: float
    steps_under_way: int
    training_average: TrainingAverage
    target_test: TargetTestSummary
    heuristic_columns: Mapping[str, float]
    rollout: RolloutSummary
    option_values: Mapping[str, float]  # only the options that accept a schedule
    report: Report
    info_means: Mapping[str, float]

    def to_row(self) -> Row:
        """Return the record's values by column name."""
        report = self.report
        return {
            "steps": self.steps,
            "seconds": self.seconds,
            "steps_under_way": self.steps_under_way,
            **self.training_average._asdict(),
            **self.target_test._asdict(),
            **self.heuristic_columns,
            **self.rollout._asdict(),
            "backtracks": report.backtracks,
            **self.option_values,
            **{
                k: x for k, x in vars(report).items() if k not in ("trials", "full_step", "seconds")
            },
            **{f"info_{key}": mean for key, mean in self.info_means.items()},
            **{f"seconds_{phase}": seconds for phase, seconds in report.seconds.items()},
            **{f"trial_{name}": [getattr(x, name) for x in report.trials] for name in TRIAL_FIELDS},
        }


def compute_nanmean(values: Array) -> float:
    """Return the mean of the values (K,) that are not NaN, or NaN if there are none."""
    numbers = values[~np.isnan(values)]
    return float(numbers.mean()) if len(numbers) else math.nan
