"""Assembling the steps of a vector environment into a Rollout or into Episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import islice
from typing import Any

import numpy as np

from npgrad.base.types import Array, Features
from npgrad.envs.adapter import StepResult
from npgrad.estimation.rollout import Episodes, Rollout
from npgrad.nn.one_hot import join_rows

# Steps are concatenated in chunks, since each step's small arrays cost about 1 kB of overhead.
CHUNK_STEPS = 64


class EpisodeAccumulator:
    """The running totals of the episode in progress in each of n sub-environments."""

    def __init__(self, num_envs: int, info_keys: Sequence[str]) -> None:
        self.info_keys, self.totals = info_keys, np.zeros((num_envs, 2 + 2 * len(info_keys)))

    @property
    def steps(self) -> int:
        """The total length of the episodes in progress."""
        return int(self.totals[:, 0].sum())

    def accumulate(self, env_indices: Array, totals: Array, is_finished: Array) -> None:
        """Add the running totals to `totals` (segments, …) in place, and store the unfinished.

        A segment is the part of one episode in one rollout. `env_indices` must be sorted.
        """
        is_first = np.concatenate([[True], env_indices[1:] != env_indices[:-1]])
        totals[is_first] += self.totals[env_indices[is_first]]
        self.totals[env_indices] = 0
        self.totals[env_indices[~is_finished]] = totals[~is_finished]


class StepBuffer:
    """Stores the steps of `num_envs` sub-environments in time order."""

    def __init__(self, num_envs: int) -> None:
        self.num_envs, self.row_count = num_envs, 0
        self._chunks: list[list[Features]] = []
        self._steps: list[tuple[Features, ...]] = []

    def append(self, obs: Features, actions: Array, result: StepResult) -> None:
        """Store one step, which is `num_envs` rows."""
        if len(self._steps) == CHUNK_STEPS:
            self._chunks.append(_join_columns(self._steps))
            self._steps = []
        self._steps.append((obs, actions, *result))
        self.row_count += self.num_envs

    def build_rollout(self, accumulator: EpisodeAccumulator, is_capped: bool = False) -> Rollout:
        """Return the valid transitions. `is_capped` reports unfinished episodes too, as capped."""
        *columns, is_valid, is_interrupted = _join_columns(
            [*self._chunks, _join_columns(self._steps)]
        )
        # The buffer is ordered by time and then by sub-environment, and a Rollout the other way.
        env_indices, times = is_valid.reshape(-1, self.num_envs).T.nonzero()
        rows = times * self.num_envs + env_indices
        obs, actions, rewards, next_obs, terminated, truncated, info = (c[rows] for c in columns)
        is_done = terminated | truncated
        is_finished = is_done | is_interrupted[rows]
        ends = is_finished | np.concatenate([env_indices[1:] != env_indices[:-1], [True]])

        # Sum each segment: the consecutive rows that belong to one episode.
        last_rows = ends.nonzero()[0]
        first_rows = np.concatenate([[0], last_rows[:-1] + 1])
        totals = np.add.reduceat(_build_summands(rewards, info), first_rows)
        env_indices, is_done, keys = (
            env_indices[last_rows],
            is_done[last_rows],
            accumulator.info_keys,
        )
        accumulator.accumulate(env_indices, totals, is_finished[last_rows])
        reported = is_done | is_capped
        episodes = _build_episodes(
            totals[reported], env_indices[reported], ~is_done[reported], keys
        )
        info_by_key = dict(zip(keys, info.T, strict=True))
        truncated = ends & ~terminated
        return Rollout(
            obs, actions, rewards, next_obs, terminated, truncated, episodes, info=info_by_key
        )


def summarize_episodes(results: Iterator[StepResult], info_keys: Sequence[str]) -> Episodes:
    """Return the one episode of each active sub-environment, holding one chunk at a time."""
    totals: Any = 0.0
    is_done: Any = False
    steps = ((x.rewards, x.info, x.terminated, x.truncated, x.is_valid) for x in results)
    while chunk := list(islice(steps, CHUNK_STEPS)):
        rewards, info, terminated, truncated, is_valid = map(np.array, zip(*chunk, strict=True))
        summands = _build_summands(rewards.ravel(), info.reshape(rewards.size, len(info_keys)))
        totals += np.einsum("tn,tnk->nk", is_valid, summands.reshape(*is_valid.shape, -1))
        is_done |= ((terminated | truncated) & is_valid).any(axis=0)
    env_indices = totals[:, 0].nonzero()[0]
    return _build_episodes(totals[env_indices], env_indices, ~is_done[env_indices], info_keys)


def join_rollouts(parts: Sequence[Any]) -> Any:
    """Concatenate several Rollouts, or several Episodes, field by field."""
    if parts[0] is None:
        return None
    if isinstance(parts[0], dict):
        return {key: join_rows([part[key] for part in parts]) for key in parts[0]}
    if not isinstance(parts[0], Rollout | Episodes):
        return join_rows(parts)
    columns = ([getattr(part, field.name) for part in parts] for field in fields(parts[0]))
    result_type: Any = type(parts[0])
    return result_type(*map(join_rollouts, columns))


def _join_columns(records: Sequence[Sequence[Features]]) -> list[Features]:
    return [join_rows(column) for column in zip(*records, strict=True)]


def _build_summands(rewards: Array, info: Array) -> Array:
    """Return the columns to sum over an episode: 1, reward, info values, and their presence."""
    is_present = ~np.isnan(info)
    values = np.where(is_present, info, 0)
    return np.column_stack([np.ones(len(rewards)), rewards, values, is_present])


def _build_episodes(
    totals: Array, env_indices: Array, capped: Array, info_keys: Sequence[str]
) -> Episodes:
    """Return the Episodes whose columns of `_build_summands` sum to `totals`."""
    sums, counts = totals[:, 2 : 2 + len(info_keys)], totals[:, 2 + len(info_keys) :]
    info = dict(zip(info_keys, np.where(counts > 0, sums, np.nan).T, strict=True))
    return Episodes(totals[:, 1], totals[:, 0].astype(int), env_indices, capped, info)
