"""Collecting rollouts and evaluation episodes from any Gymnasium environment."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from npgrad.base.errors import InputError, MemoryLimitError
from npgrad.base.kinds import Integer, Names
from npgrad.base.options import parse_value
from npgrad.base.timing import time_phase
from npgrad.base.types import Array, Features
from npgrad.envs.actions import create_decoder, create_distribution, validate_distribution
from npgrad.envs.adapter import StepResult, VectorEnvAdapter
from npgrad.envs.env_factory import EnvSource, create_vector_env
from npgrad.envs.function_actor import FunctionActor
from npgrad.envs.list_vector_env import ListVectorEnv
from npgrad.envs.masks import MaskSource
from npgrad.envs.seeding import SeededGenerators
from npgrad.envs.stagger import Stagger
from npgrad.envs.step_buffer import (
    EpisodeAccumulator,
    StepBuffer,
    join_rollouts,
    summarize_episodes,
)
from npgrad.estimation.rollout import Episodes, Rollout
from npgrad.nn.dense import Dense
from npgrad.nn.network import MAX_BATCH_ELEMENTS
from npgrad.policies.policy import Policy

DEFAULT_EPISODE_CAP = 10_000
MIN_NUMBERS_PER_STEP = 16  # covers a step's action, reward, flags and indices
MAX_UNJOINED_ROLLOUTS = 1000  # a Rollout has about 2 kB of overhead, however few its rows

Actor = Callable[[Features], Array]


class Collector:
    """Runs policies in an environment, and records the transitions.

    Parameters
    ----------
    env : str, Env, VectorEnv or callable
        A Gymnasium id, an environment, or a function that creates one.
    seed : int or SeedSequence
        Seeds the actions and the environment, including its spaces, its own generators and its
        use of the global generators.
    num_envs : int or None
        The number of sub-environments to create from an id or a function. None uses a default.
    batched : bool
        Whether npgrad's faster dynamics may replace Gymnasium's, for an id that has them.
    env_args : mapping, optional
        Keyword arguments for `gymnasium.make`, if `env` is an id.
    episode_cap : int
        The maximum length of an episode when whole episodes are collected.
    stagger : bool
        Whether to interrupt some episodes, unreported, to desynchronize the sub-environments.
    layout_seed : int, optional
        Replaces `seed` while the environment is constructed, such as for a random map.
    action_mask : bool
        Whether to read action masks, and take only legal actions. The obs are then `Masked`.
    info_keys : sequence of str
        The entries of each step's info to record in `rollout.info`.

    Attributes
    ----------
    steps : int
        The number of transitions so far.
    staggered_count : int
        The number of episodes that `stagger` has interrupted.
    mask_source : str or None
        Where the environment provides an action mask, if it does; known after the first reset.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> collector = npgrad.Collector("CartPole-v1", seed=0)
    >>> policy = npgrad.Policy(npgrad.mlp(4, (), 2), npgrad.Categorical(2))
    >>> collector.collect(policy, np.zeros(policy.size), steps=50).obs.shape
    (50, 4)
    >>> collector.close()
    """

    def __init__(
        self,
        env: EnvSource,
        seed: int | np.random.SeedSequence = 0,
        *,
        num_envs: int | None = 1,
        batched: bool = True,
        env_args: Mapping[str, Any] | None = None,
        episode_cap: int = DEFAULT_EPISODE_CAP,
        stagger: bool = False,
        layout_seed: int | None = None,
        action_mask: bool = False,
        info_keys: Sequence[str] = (),
    ) -> None:
        if not isinstance(seed, np.random.SeedSequence):
            seed = np.random.SeedSequence(parse_value("seed", Integer(0), seed))
        num_envs = None if num_envs is None else parse_value("num_envs", Integer(1), num_envs)
        self.info_keys = parse_value("info_keys", Names(), info_keys)
        self.episode_cap, self.staggered_count = (
            parse_value("episode_cap", Integer(1), episode_cap),
            0,
        )
        batched = batched and not self.info_keys  # npgrad's dynamics return no info
        self.env, self.name, self.dynamics, self.owns_env = create_vector_env(
            env, num_envs, batched, env_args, seed.entropy if layout_seed is None else layout_seed
        )
        self.observation_space = self.env.single_observation_space
        self.action_space = self.env.single_action_space
        self._valid_distribution = create_distribution(self.action_space)  # raises if unsupported
        self._decode = create_decoder(self.action_space)
        self._rng = np.random.default_rng(seed)
        # Sub-environment i gets env_seed + i. It is drawn at random, or runs with seeds 0 and 1
        # would share streams; and it is below 2³¹, the limit of some environments.
        env_seed = int(self._rng.integers(2**31 - self.env.num_envs))
        self._adapter = VectorEnvAdapter(self.env, self.name, env_seed, action_mask, self.info_keys)
        self.encoder = self._adapter.encoder
        self._activate_seeds: Callable[[], AbstractContextManager[None]] = nullcontext
        # npgrad's dynamics draw only from `np_random`; other environments may use any generator.
        if type(self.env) is ListVectorEnv or not type(self.env).__module__.startswith("npgrad."):
            generators = SeededGenerators(np.random.SeedSequence(env_seed), self.env)
            self._activate_seeds = generators.activate
        self._is_staggering = stagger and self.env.num_envs > 1
        self._accumulator: EpisodeAccumulator | None = None  # None: no episodes are in progress
        self._next_env_index = 0

    @property
    def steps(self) -> int:
        """The number of transitions so far."""
        return self._adapter.steps

    @steps.setter
    def steps(self, steps: int) -> None:
        self._adapter.steps = steps

    @property
    def steps_under_way(self) -> int:
        """The total length of the episodes in progress, which the next batch would continue."""
        return self._accumulator.steps if self._accumulator else 0

    @property
    def mask_source(self) -> MaskSource | None:
        """Where the environment provides an action mask, or None."""
        return self._adapter.mask_source

    @time_phase("collect")
    def collect(
        self,
        policy: Policy,
        theta: Array,
        steps: int | None = None,
        episodes: int | None = None,
        stochastic: bool = True,
    ) -> Rollout:
        """Run the policy for a number of steps or of episodes, and return the transitions.

        Parameters
        ----------
        policy : Policy
            The policy to run.
        theta : (P,) array
            The policy's parameters.
        steps : int, optional
            Continue the last call's episodes for this many steps, or up to num_envs − 1 more.
        episodes : int, optional
            Or reset, and run exactly this many episodes to their ends.
        stochastic : bool
            Whether to sample the actions, or take the distribution's mode.

        Returns
        -------
        Rollout
            The transitions, and the episodes that they finished.
        """
        if (steps is None) == (episodes is None):
            raise InputError(f"collect takes either steps or episodes, got {steps=}, {episodes=}")
        act, max_rows = self._create_actor(policy, theta, stochastic), self._get_max_rows(policy)
        name, count = ("episodes", episodes) if steps is None else ("steps", steps)
        count = parse_value(name, Integer(1), count)
        if count > max_rows:
            raise MemoryLimitError(
                f"collecting {count:,} {name} exceeds the limit of {MAX_BATCH_ELEMENTS:,} numbers, "
                f"which is {max_rows:,} steps for this policy; lower batch_steps, warmup_steps or "
                "episodes"
            )
        with self._activate_seeds():
            if steps is None:
                return self._collect_episodes(act, count, max_rows)
            return self._collect_steps(act, count)

    def play(
        self,
        policy: Policy,
        theta: Array,
        episodes: int,
        stochastic: bool = True,
        episode_cap: int | None = None,
    ) -> Episodes:
        """Run whole episodes, and return their results without storing the transitions.

        Parameters
        ----------
        policy : Policy
            The policy to run.
        theta : (P,) array
            The policy's parameters.
        episodes : int
            The number of episodes.
        stochastic : bool
            Whether to sample the actions, or take the distribution's mode.
        episode_cap : int, optional
            The maximum length of an episode, instead of the collector's `episode_cap`.

        Returns
        -------
        Episodes
            Their returns, lengths and info.
        """
        act, adapter = self._create_actor(policy, theta, stochastic), self._adapter
        return self._evaluate(lambda: self._decode(act(adapter.obs)), episodes, episode_cap)

    def play_function(
        self, act: Callable[[Any], Any], episodes: int, episode_cap: int | None = None
    ) -> Episodes:
        """Run whole episodes of a function, with the environment seeds that `play` would use.

        Parameters
        ----------
        act : callable
            Maps one observation to one action, both in the form of the environment's spaces.
        episodes : int
            The number of episodes.
        episode_cap : int, optional
            The maximum length of an episode, instead of the collector's `episode_cap`.

        Returns
        -------
        Episodes
            Their returns, lengths and info.
        """
        return self._evaluate(FunctionActor(act, self._adapter), episodes, episode_cap)

    def validate_policy(self, policy: Policy, theta: Array) -> None:
        """Raise InputError if `policy`, at `theta` (P,), cannot act in this environment."""
        feature_count = self.encoder.size
        if policy.network.inputs not in (None, feature_count):
            raise InputError(
                f"the policy takes {policy.network.inputs} features, not {feature_count} as "
                f"{self.observation_space} has"
            )
        policy.outputs(theta, np.zeros((1, feature_count)))  # validates the other shapes
        if policy.distribution is not self._valid_distribution:  # once, not for every batch
            validate_distribution(policy.distribution, self.action_space)
            self._valid_distribution = policy.distribution

    def close(self) -> None:
        """Close the environment, unless the caller created it."""
        if self.owns_env:
            self.env.close()

    def _create_actor(self, policy: Policy, theta: Array, stochastic: bool) -> Actor:
        """Return the function from encoded observations to the policy's actions."""
        self.validate_policy(policy, theta)
        compute_outputs = policy.bind(theta, self.env.num_envs)
        distribution, rng = policy.distribution, self._rng
        if stochastic:
            return lambda obs: distribution.sample(compute_outputs(obs), rng)
        return lambda obs: distribution.mode(compute_outputs(obs))

    def _get_max_rows(self, policy: Policy) -> int:
        """Return the most steps whose features and activations are within the memory limit."""
        is_one_hot = isinstance(self.observation_space, Discrete)  # stored as one index
        units = sum(layer.outputs for layer in policy.network.layers if isinstance(layer, Dense))
        width = (1 if is_one_hot else self.encoder.size) + units + len(self.info_keys)
        return MAX_BATCH_ELEMENTS // max(width, MIN_NUMBERS_PER_STEP)

    def _collect_steps(self, act: Actor, steps: int) -> Rollout:
        adapter, buffer = self._adapter, StepBuffer(self.env.num_envs)
        # After an exception the accumulator stays None, so the next call resets.
        accumulator, self._accumulator = self._accumulator, None
        if accumulator is None:
            adapter.reset()
            accumulator = EpisodeAccumulator(self.env.num_envs, self.info_keys)
            self._stagger = Stagger()
        target_steps = adapter.steps + steps
        while adapter.steps < target_steps:
            obs = adapter.obs
            actions = act(obs)
            result = adapter.step(self._decode(actions))
            if self._is_staggering and adapter.supports_partial_reset:
                result = self._apply_stagger(result)
            buffer.append(obs, actions, result)
        self._accumulator = accumulator
        return buffer.build_rollout(accumulator)

    def _apply_stagger(self, result: StepResult) -> StepResult:
        reset_mask = self._stagger.get_reset_mask(result.truncated)
        if reset_mask is not None:
            result = self._adapter.interrupt_episodes(result, reset_mask)
            self.staggered_count += int(result.is_interrupted.sum())
        return result

    def _collect_episodes(self, act: Actor, episodes: int, max_rows: int) -> Rollout:
        adapter, num_envs = self._adapter, self.env.num_envs
        rollouts: list[Rollout] = []
        row_count = 0
        for is_active in self._iterate_rounds(episodes):
            adapter.reset(is_active)
            buffer = StepBuffer(num_envs)
            while adapter.active_count and buffer.row_count < self.episode_cap * num_envs:
                if row_count + buffer.row_count + num_envs > max_rows:
                    raise MemoryLimitError(
                        f"episodes={episodes:,} of {self.name} exceed the limit of "
                        f"{MAX_BATCH_ELEMENTS:,} numbers, which is {max_rows:,} steps for this "
                        f"policy; lower episodes or episode_cap={self.episode_cap:,}"
                    )
                obs = adapter.obs
                actions = act(obs)
                buffer.append(obs, actions, adapter.step(self._decode(actions)))
            accumulator = EpisodeAccumulator(num_envs, self.info_keys)
            rollouts.append(buffer.build_rollout(accumulator, is_capped=True))
            row_count += len(rollouts[-1])
            if len(rollouts) > MAX_UNJOINED_ROLLOUTS:
                rollouts = [join_rollouts(rollouts)]
        rollout: Rollout = join_rollouts(rollouts)
        return rollout

    def _evaluate(
        self, select_actions: Callable[[], Any], episodes: int, episode_cap: int | None
    ) -> Episodes:
        """Return the results of `episodes`. `select_actions` returns the next batch of actions."""
        adapter, episodes = self._adapter, parse_value("episodes", Integer(1), episodes)

        def run_round(is_active: Array) -> Iterator[StepResult]:
            adapter.reset(is_active, skip_inactive=True)
            for _ in range(episode_cap or self.episode_cap):
                yield adapter.step(select_actions())
                if not adapter.active_count:
                    return

        with self._activate_seeds():
            rounds = map(run_round, self._iterate_rounds(episodes))
            results: Episodes = join_rollouts(
                [summarize_episodes(x, self.info_keys) for x in rounds]
            )
        return results

    def _iterate_rounds(self, episodes: int) -> Iterator[Array]:
        """Yield, for each round, the mask (n,) of the sub-environments that run one episode.

        Taking the first episodes to finish instead would bias the sample towards short ones.
        """
        num_envs, self._accumulator = self.env.num_envs, None
        for remaining in range(episodes, 0, -num_envs):
            is_active = (np.arange(num_envs) - self._next_env_index) % num_envs < remaining
            self._next_env_index += min(num_envs, remaining)
            yield is_active
