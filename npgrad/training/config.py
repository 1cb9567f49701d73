"""The resolved configuration of a run: frozen, typed, and complete."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from npgrad.algorithms.algorithm import Algorithm, PolicyGradient
from npgrad.base.schedules import Schedule
from npgrad.envs.make_policy import PolicyOptions
from npgrad.storage.values import copy_as_stored
from npgrad.training.heuristics.heuristic import Heuristic
from npgrad.training.options import TrainOptions, create_heuristics


@dataclass(frozen=True)
class Config:
    """Every option of a run, as `resolve_config` returns them.

    Attributes
    ----------
    training : TrainOptions
    architecture : PolicyOptions or None
        None if the policy already exists, because the user passed it or the run is resumed.
    algorithm : Algorithm
        Without schedules: a scheduled option has its first value.
    schedules : dict
        The schedules of the algorithm's options, by name.
    """

    training: TrainOptions
    architecture: PolicyOptions | None
    algorithm: Algorithm
    schedules: Mapping[str, Schedule]

    def get_algorithm(self, steps: int) -> Algorithm:
        """Return the algorithm with each schedule at its value after `steps` steps."""
        values = {
            name: schedule.get_value(steps, self.training.steps)
            for name, schedule in self.schedules.items()
        }
        return self.algorithm.with_values(values)

    @cached_property
    def largest_batch_algorithm(self) -> Algorithm:
        """The algorithm with a scheduled `batch_steps` at its maximum, for the memory limits."""
        schedule = self.schedules.get("batch_steps")
        values = {"batch_steps": max(schedule.first, schedule.last)} if schedule else {}
        return self.algorithm.with_values(values)

    @property
    def max_batch_steps(self) -> int:
        """The steps of the largest batch, or 0 if that depends on the episodes' lengths."""
        return self.largest_batch_algorithm.max_batch_steps

    @cached_property
    def heuristics(self) -> tuple[Heuristic, ...]:
        """Every heuristic, including those that are switched off."""
        return create_heuristics(self.training.values() | self.algorithm.values())

    @cached_property
    def inactive_options(self) -> dict[str, str]:
        """The options that have no effect because of other options, each with the reason."""
        groups = filter(None, (self.architecture, self.algorithm, self.training))
        return {name: reason for x in groups for name, reason in x.get_inactive_options().items()}

    def to_options(self) -> dict[str, Any]:
        """Return the active options as `run.options` shows them, and as a run stores them."""
        values: dict[str, Any] = {"algo": self.algorithm.name}
        for group in filter(None, (self.architecture, self.training, self.algorithm)):
            values |= group.values()
        values |= {name: str(schedule) for name, schedule in self.schedules.items()}
        if isinstance(self.algorithm, PolicyGradient):
            critic = self.algorithm.make_critic()
            values |= {"critic": critic.name, **critic.values()}
        return {
            name: value.__name__ if isinstance(value, type) else copy_as_stored(value)
            for name, value in values.items()
            if name not in self.inactive_options
        }
