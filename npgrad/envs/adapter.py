"""One interface to any vector environment, hiding its autoreset mode, action masks and infos."""

import reprlib
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple, NoReturn

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from npgrad.base.errors import InputError, NpgradError, RunError
from npgrad.base.types import Array, Features
from npgrad.envs import masks
from npgrad.envs.batched import AnyVectorEnv, BatchedEnv
from npgrad.envs.gymnasium_compat import PartialResetOptions, get_autoreset_mode
from npgrad.envs.infos import extract_info_values, get_info_entries
from npgrad.envs.list_vector_env import ListVectorEnv
from npgrad.envs.observations import Encoder
from npgrad.nn.one_hot import Masked, join_rows

RESET_HINT = (
    ". reset must return (observation, info); gymnasium.utils.env_checker.check_env tests that"
)
STEP_HINT = (
    ". step must return (observation, reward, terminated, truncated, info), and the reward must be "
    "one number; gymnasium.utils.env_checker.check_env tests that"
)
MASK_HINT = ". It provides an action mask; to take only legal actions, set action_mask=True"


class StepResult(NamedTuple):
    """The result of one step of n sub-environments. Every array is (n, …)."""

    rewards: Array
    next_obs: Features  # at the end of an episode, its final observation
    terminated: Array
    truncated: Array
    info: Array  # (n, info keys), with NaN for a missing entry
    is_valid: Array  # False where the step was an autoreset or the sub-environment is inactive
    is_interrupted: Array  # True where a partial reset discarded the episode after this step


class VectorEnvAdapter:
    """Steps a vector environment, and returns the same results in every autoreset mode.

    It encodes and validates what `env` returns, and reports the exceptions of `env` as RunError.

    Attributes
    ----------
    obs : (n, features) array, OneHot or Masked
        The encoded observations that the next actions respond to.
    raw_observations
        The same observations, as `env` returned them.
    is_running : (n,) array of bool
        False where the next step ignores its action, because it is an autoreset or is skipped.
    active_count : int
        The number of sub-environments whose transitions are still being recorded.
    steps : int
        The number of valid transitions so far.
    mask_source : str or None
        Where `env` provides action masks, if it does. The first reset sets it.
    """

    def __init__(
        self, env: AnyVectorEnv, name: str, seed: int, action_mask: bool, info_keys: Sequence[str]
    ) -> None:
        self.env, self.name, self.steps = env, name, 0
        self.encoder = Encoder(env.single_observation_space)
        self.mask_source: masks.MaskSource | None = None
        self.supports_partial_reset = isinstance(
            env.unwrapped, BatchedEnv | ListVectorEnv | SyncVectorEnv | AsyncVectorEnv
        )
        self._seed: int | None = seed  # for the first reset only
        self._info_keys = info_keys
        self._mask_layout = masks.get_mask_layout(env.single_action_space) if action_mask else None
        self._autoreset_mode = get_autoreset_mode(env)
        self._all_false, self._all_true = np.zeros(env.num_envs, bool), np.ones(env.num_envs, bool)
        self._empty_info = np.zeros((env.num_envs, 0))
        # The built-in `any` is faster on lists, and np.count_nonzero on arrays.
        self._any: Any = any if isinstance(env, ListVectorEnv) else np.count_nonzero

    def reset(self, single_episode: Array | None = None, skip_inactive: bool = False) -> None:
        """Reset all sub-environments.

        With the mask `single_episode` (n,), only those sub-environments are active, and each
        becomes inactive when its episode ends. Otherwise all stay active. With `skip_inactive`, a
        ListVectorEnv does not step its inactive sub-environments; other types must step all.
        """
        try:
            has_pending_reset = self._find_pending_resets()
            observations, info = self.env.reset(seed=self._seed)
            if self._seed is not None:
                self.mask_source, self._seed = masks.find_mask_source(self.env, info), None
            self._observe(observations, info, self._all_true)
        except Exception as error:
            self._raise_env_error(error, RESET_HINT)
        self._is_single_episode = single_episode is not None
        self._skips_inactive = skip_inactive and isinstance(self.env, ListVectorEnv)
        self._set_active(self._all_true if single_episode is None else single_episode)
        self._set_running(self._is_stepped & ~has_pending_reset)

    def step(self, actions: Any) -> StepResult:
        """Step the sub-environments with a batch of actions of the environment's action space."""
        is_valid, all_false, previous_steps = self._is_valid, self._all_false, self.steps
        try:
            observations, rewards, terminated, truncated, info = self.env.step(actions)
            self.steps += self._valid_count
            rewards = self._convert_rewards(rewards)
            if self._any(terminated) or self._any(truncated):
                terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
                next_obs, info_values = self._end_episodes(
                    observations, info, terminated | truncated
                )
            else:
                terminated = truncated = all_false
                info_values = self._extract_info(info, all_false)
                if self.is_running is not self._is_stepped:
                    self._set_running(self._is_stepped)
                next_obs = self._observe(observations, info, self._is_stepped)
        except Exception as error:
            self._raise_env_error(error, "" if previous_steps else STEP_HINT)
        return StepResult(
            rewards, next_obs, terminated, truncated, info_values, is_valid, all_false
        )

    def interrupt_episodes(self, result: StepResult, reset_mask: Array) -> StepResult:
        """Reset the sub-environments in `reset_mask` (n,) that `result` left in mid-episode.

        Return `result` with those episodes marked as interrupted.
        """
        is_in_progress = result.is_valid & ~(result.terminated | result.truncated)
        is_interrupted = reset_mask & is_in_progress
        try:
            has_failed = is_interrupted.any() and not self._try_partial_reset(is_interrupted)
        except Exception as error:
            self._raise_env_error(error, "")
        if has_failed:  # the attempt may have corrupted the other episodes, so discard them too
            is_interrupted, self.supports_partial_reset = is_in_progress, False
            self.reset()
        return result._replace(is_interrupted=is_interrupted)

    def _end_episodes(self, observations: Any, info: Any, is_done: Array) -> tuple[Features, Array]:
        """Return next_obs and the info values of a step that ended the episodes `is_done` (n,)."""
        if self._is_single_episode:
            self._set_active(self._is_active & ~is_done)
        if self._autoreset_mode is AutoresetMode.SAME_STEP:  # `observations` follow the resets
            self._set_running(self._all_true)
            previous_obs, info_values = self.obs, self._extract_info(info, is_done)
            self._observe(observations, info, self._all_true)
            return self._insert_final_observations(previous_obs, info, is_done), info_values
        self._set_running(self._is_stepped & ~is_done)
        info_values = self._extract_info(info, self._all_false)
        next_obs = self._observe(observations, info, self.is_running)
        if self._autoreset_mode is AutoresetMode.DISABLED:
            self._reset_partially(is_done)
            self._set_running(self._all_true)
        return next_obs, info_values

    def _extract_info(self, info: Any, was_reset: Array) -> Array:
        keys = self._info_keys
        return extract_info_values(info, keys, was_reset) if keys else self._empty_info

    def _set_active(self, is_active: Array) -> None:
        self._is_active, self.active_count = is_active, np.count_nonzero(is_active)
        self._is_stepped = is_active if self._skips_inactive else self._all_true
        if isinstance(self.env, ListVectorEnv):
            self.env.stepped_indices = self._is_stepped.nonzero()[0].tolist()

    def _set_running(self, is_running: Array) -> None:
        self.is_running = is_running
        self._is_valid = is_running & self._is_active if self._is_single_episode else is_running
        self._valid_count = int(np.count_nonzero(self._is_valid))

    def _find_pending_resets(self) -> Array:
        """Return the mask (n,) of sub-environments whose first step after a reset is an autoreset.

        Without shared memory, `AsyncVectorEnv.reset` does not cancel a pending autoreset. Only
        the flags of a step reveal which sub-environments will have one.
        """
        base_env = self.env.unwrapped
        keeps_pending = isinstance(base_env, AsyncVectorEnv) and not base_env.shared_memory
        if not (keeps_pending and self._autoreset_mode is AutoresetMode.NEXT_STEP):
            return self._all_false
        self.env.reset(seed=self._seed)
        _, _, terminated, truncated, _ = self.env.step(self.env.action_space.sample())
        return np.asarray(terminated | truncated)

    def _try_partial_reset(self, reset_mask: Array) -> bool:
        """Reset `reset_mask` (n,), and return whether the wrappers left the others unchanged."""
        if self.env is self.env.unwrapped:
            self._reset_partially(reset_mask)
            return True
        other_indices = np.flatnonzero(~reset_mask)
        previous_obs = np.asarray(self.obs[other_indices])
        try:
            self._reset_partially(reset_mask)
        except (TypeError, ValueError, AssertionError):  # a wrapper rejects the options
            return False
        return np.array_equal(previous_obs, np.asarray(self.obs[other_indices]))

    def _reset_partially(self, reset_mask: Array) -> None:
        observations, info = self.env.reset(options=PartialResetOptions(reset_mask))
        self._observe(observations, info, reset_mask)

    def _observe(self, observations: Any, info: Any, needs_mask: Array) -> Features:
        """Set and return `obs`. With action masks, read new ones where `needs_mask` (n,) is set."""
        obs = self.encoder(observations)
        self._validate_finite("observation", obs)
        if self._mask_layout is not None:
            obs = Masked(obs, self._read_masks(self._mask_layout, observations, info, needs_mask))
        self.raw_observations, self.obs = observations, obs
        return obs

    def _read_masks(
        self, layout: masks.MaskLayout, observations: Any, info: Any, needs_mask: Array
    ) -> Array:
        """Return all action masks. A sub-environment outside `needs_mask` keeps its last one."""
        if self.mask_source is None:
            raise InputError(
                f"action_mask=True, but {self.name} provides no action mask. Give it a method "
                'action_masks(), or put "action_mask" in its Dict observation, or in the info of '
                "reset and step"
            )
        indices = needs_mask.nonzero()[0]
        try:
            raw_masks = masks.read_masks(self.mask_source, self.env, observations, info, indices)
            new_masks = masks.validate_masks(raw_masks, layout)
            if len(indices) == len(needs_mask):
                return new_masks
            all_masks: Array = self.obs.mask.copy()  # type: ignore[union-attr]
            if len(indices):
                all_masks[indices] = new_masks
            return all_masks
        except InputError as error:
            raise RunError(f"{self.name}, at step {self.steps:,}: {error}") from None
        except Exception as error:
            self._raise_env_error(error, ". It was raised while reading the action mask")

    def _insert_final_observations(
        self, previous_obs: Features, info: Any, is_done: Array
    ) -> Features:
        """Return `obs` with the final observations that SAME_STEP mode moves into the info."""
        num_envs = len(is_done)
        observations = list(compress(get_info_entries(info, "final_obs", num_envs), is_done))
        final_obs = self.encoder.encode_list(observations)
        self._validate_finite("observation", final_obs)
        if isinstance(previous_obs, Masked):
            final_obs = Masked(final_obs, previous_obs.mask[is_done])
        rows = np.where(is_done, num_envs + is_done.cumsum() - 1, np.arange(num_envs))
        return join_rows([self.obs, final_obs])[rows]

    def _convert_rewards(self, rewards: Any) -> Array:
        """Return `rewards` as finite floats, (n,)."""
        try:
            array = np.array(rewards, float)
        except (TypeError, ValueError):
            array = None
        if array is None or array.shape != self._all_false.shape:
            raise RunError(
                f"{self.name} returned the rewards {reprlib.repr(rewards)} for num_envs="
                f"{self.env.num_envs} at step {self.steps:,}. A reward must be one number; "
                "return a weighted sum of its components"
            )
        self._validate_finite("reward", array)
        return array

    def _validate_finite(self, name: str, values: Features) -> None:
        # On small arrays, searching the bytes for a 0 is several times faster than `all`.
        if type(values) is np.ndarray and 0 in np.isfinite(values).tobytes():
            raise RunError(f"{self.name} returned a NaN or infinite {name} at step {self.steps:,}")

    def _raise_env_error(self, error: Exception, hint: str) -> NoReturn:
        """Raise `error` as a RunError that names the environment, if the environment caused it."""
        if isinstance(error, NpgradError | MemoryError):
            raise error
        if self.mask_source and self._mask_layout is None:
            hint = MASK_HINT
        raise RunError(f"{self.name} failed after step {self.steps:,}: {error!r}{hint}") from error
