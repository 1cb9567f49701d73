"""The returns of the latest training episodes, whose mean is the training average."""

import math
from collections import deque

import numpy as np

from npgrad.base.types import Array
from npgrad.estimation.rollout import Episodes

WINDOW_EPISODES = 20
STALE_STEP_FRACTION = 0.75  # an episode is stale if it ended before this fraction of the steps


class EpisodeWindow:
    """The latest ⌈20/n⌉ finished episodes of each of n sub-environments.

    The latest 20 overall would be biased upwards: episodes that start together reach the time limit
    together, and displace those that failed earlier.
    """

    def __init__(self, num_envs: int) -> None:
        capacity = math.ceil(WINDOW_EPISODES / num_envs)
        # For each sub-environment, pairs of the run's steps at an episode's end, and its return.
        self._queues = [deque[tuple[int, float]](maxlen=capacity) for _ in range(num_envs)]

    def add_episodes(self, episodes: Episodes, steps: int) -> None:
        """Add the episodes that ended in the batch that brought the run to `steps`."""
        for index, value in zip(episodes.envs.tolist(), episodes.returns.tolist(), strict=True):
            self._queues[index].append((steps, value))

    def get_returns(self, steps: int) -> Array:
        """Return the returns that are not stale at `steps`, if most sub-environments have one.

        Otherwise return none, since the few that ended recently would be the shortest.
        """
        min_end = STALE_STEP_FRACTION * steps
        groups = [[value for end, value in queue if end >= min_end] for queue in self._queues]
        is_representative = 2 * sum(map(bool, groups)) > len(groups)
        return np.array([value for group in groups for value in group] if is_representative else [])

    @property
    def is_full(self) -> bool:
        """Whether every sub-environment has finished its ⌈20/n⌉ episodes."""
        return all(len(queue) == queue.maxlen for queue in self._queues)
