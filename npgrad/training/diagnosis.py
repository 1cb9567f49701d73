"""Diagnosing from its history why a run did not learn."""

import numpy as np

from npgrad.base.types import Array
from npgrad.estimation.rollout import Episodes

REGRESSION_Z_THRESHOLD = 3.0


class LearnedNothing(UserWarning):
    """A finished run had nothing to learn from, or regressed. The message gives advice."""


def diagnose_run(history: dict[str, Array], evaluation: Episodes | None) -> list[str]:
    """Return a message, with advice, for each cause of failure that the run's results show."""
    if not history:
        return []
    causes = []
    low, high = history["lowest_reward"].min(), history["highest_reward"].max()
    # A constant nonzero reward still makes the episode length matter, if episodes can terminate.
    if low == high and not (low and history["terminations"].any()):
        causes.append(
            f"every reward was {low:g}, so no action was better than another; allow more steps or "
            "longer episodes, or reward progress towards the goal"
        )
    if history["clipped_actions"].min() == 1:
        causes.append(
            "every action lay outside its bounds and was clipped; lower initial_std, or scale a "
            "custom policy's outputs to the bounds"
        )
    if not history["episodes"].any() and (evaluation is None or evaluation.capped.all()):
        causes.append(
            "no episode has ended, so there is no return: the sub-environments share the "
            f"run's {history['steps'][-1]:,} steps, and an episode lasts longer than steps ÷ "
            "num_envs; raise steps or lower num_envs, or if episodes never end, set a time limit "
            "with Gymnasium's TimeLimit wrapper or --env-arg max_episode_steps=N"
        )
    for name in (name for name in history if name.startswith("info_")):
        if (
            history["episodes"].any()
            and history[name].dtype == float
            and np.isnan(history[name]).all()
        ):
            causes.append(f"no step's info had {name.removeprefix('info_')!r}; check info_keys")
    return causes + _diagnose_regression(history)


def _diagnose_regression(history: dict[str, Array]) -> list[str]:
    """Return a message if the last training average is significantly below the first full one."""
    returns, errors = history["recent_return"], history["recent_error"]
    measured = np.flatnonzero(history["recent_is_full"] & np.isfinite(errors))
    if not len(measured):
        return []
    first = measured[0]
    if not returns[first] - returns[-1] > REGRESSION_Z_THRESHOLD * np.hypot(
        errors[first], errors[-1]
    ):
        return []
    return [
        f"the run ended clearly worse than it began: its training average fell from "
        f"{returns[first]:.4g} to {returns[-1]:.4g}; take smaller steps or larger batches, or if "
        "the observation hides part of the state, set gae_lambda=1"
    ]
