"""Desynchronizing the episodes of a vector environment's sub-environments."""

import numpy as np

from npgrad.base.types import Array


class Stagger:
    """Schedules one early reset of each sub-environment, so that their time limits differ.

    Sub-environments that start together and never terminate stay synchronized. A batch then
    contains only one phase of the episode, and an update can degrade the policy on the others.
    """

    def __init__(self) -> None:
        self._step_count = 0
        self._reset_steps: Array | None = None  # the step count at each sub-environment's reset

    def get_reset_mask(self, truncated: Array) -> Array | None:
        """Count one step with flags `truncated` (n,), and return the mask (n,) to reset, if any."""
        self._step_count += 1
        if self._reset_steps is None:
            num_envs = len(truncated)
            if 2 * np.count_nonzero(truncated) > num_envs:  # most reached the time limit together
                # Space the resets evenly over the next episode. Sub-environment 0 is not reset.
                fractions = np.arange(num_envs) / num_envs
                reset_steps = self._step_count * (1 + fractions) + 2
                self._reset_steps = np.where(fractions > 0, reset_steps, 0).astype(int)
                self._scheduled_steps = set(self._reset_steps.tolist())
        elif self._step_count in self._scheduled_steps:
            return np.equal(self._reset_steps, self._step_count)
        return None
