"""Evaluating a run's policy, or any function, in an environment's original implementation."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import partial
from typing import IO, Any

from gymnasium.error import DependencyNotInstalled

from npgrad.base.errors import InputError, RunError
from npgrad.base.kinds import Integer
from npgrad.base.options import parse_value
from npgrad.base.types import StrPath
from npgrad.envs.collector import DEFAULT_EPISODE_CAP, Collector
from npgrad.envs.env_factory import EnvSource
from npgrad.envs.registry import is_registered, is_same_id, resolve_env_id
from npgrad.envs.rendering import bind_render_mode, enable_rendering, select_render_mode
from npgrad.estimation.rollout import Episodes
from npgrad.storage.archive import write_atomically
from npgrad.storage.run_directory import ensure_writable_directory, expand_path
from npgrad.training.env_args import merge_env_args
from npgrad.training.evaluator import MIN_FINAL_EPISODES, select_action_mode
from npgrad.training.initialization import require_same_spaces
from npgrad.training.run import Run, load

DEFAULT_EPISODES, DEFAULT_RENDER_EPISODES, DEFAULT_VIDEO_EPISODES = 100, 3, 1
MAX_NUM_ENVS = 10


def create_run_collector(
    run: Run,
    env: EnvSource | None = None,
    seed: int = 0,
    env_args: Mapping[str, Any] | None = None,
    **collector_options: Any,
) -> Collector:
    """Return a Collector for the run's environment, or for another with the same spaces.

    Without `env`, the run's id is used if it is already registered: a saved name never causes an
    import. `env_args` override the run's. `collector_options` are passed to the Collector.
    """
    if env is None:
        if run.dynamics == "given" or not is_registered(run.env):
            raise InputError(
                f"the run does not store its environment, {run.env}; pass it again as env "
                "(--env module:Name on the command line)"
            )
        env = resolve_env_id(run.env)
    if is_same_id(env, run.env):
        env_args = merge_env_args(run, env_args)
    collector_options.setdefault("layout_seed", run.options["seed"])
    collector_options |= {name: run.options[name] for name in ("action_mask", "info_keys")}
    collector = Collector(env, seed, env_args=env_args, **collector_options)
    require_same_spaces(run, collector)
    return collector


def select_default_mode(run: Run, env: EnvSource | None, **collector_options: Any) -> bool:
    """Return whether to use stochastic actions. A run that was never evaluated tries both modes."""
    if run.is_stochastic_better is not None:
        return run.is_stochastic_better
    collector = create_run_collector(run, env, num_envs=MIN_FINAL_EPISODES, **collector_options)
    with closing(collector):
        results = [
            collector.play(run.policy, run.theta, MIN_FINAL_EPISODES, x) for x in (False, True)
        ]
    return select_action_mode(*results).stochastic


def evaluate(
    run: Run | StrPath | Callable[[Any], Any],
    env: EnvSource | None = None,
    episodes: int | None = None,
    seed: int = 0,
    *,
    stochastic: bool | None = None,
    render: bool = False,
    video: StrPath | None = None,
    env_args: Mapping[str, Any] | None = None,
    episode_cap: int = DEFAULT_EPISODE_CAP,
    layout_seed: int | None = None,
) -> Episodes:
    """Run complete episodes of a trained policy or a function, never with batched dynamics.

    Parameters
    ----------
    run : Run, path or function
        A run, its directory, or a function from one raw observation to one action. The function
        is called for up to 10 episodes in turn, so it must keep no state between steps.
    env : str, Env, VectorEnv or function, optional
        By default the run's, if that is a registered id. Evaluating a function requires it.
    episodes : int, optional
        By default 100, or 3 to render and 1 for a video.
    seed : int
        With equal `seed` and `episodes`, all runs and functions get the same environment seeds.
    stochastic : bool, optional
        Whether a run uses stochastic or deterministic actions. By default, the mode of its final
        evaluation. Without one, the better mode in 10 episodes of each.
    render : bool
        Show the episodes in the environment's window, or as text.
    video : path, optional
        A GIF file to write the episodes to.
    env_args : dict, optional
        Keyword arguments for the environment, which override the run's.
    episode_cap : int
        The number of steps after which an episode is truncated.
    layout_seed : int, optional
        Seeds what the environment's constructor draws, such as a random map. By default the seed
        that the run was trained with, or 0 for a function.

    Returns
    -------
    Episodes
        Their `returns`, `lengths` and `capped`, each (episodes,), and their `info`.

    Examples
    --------
    >>> import npgrad
    >>> run = npgrad.train("CartPole-v1", steps=2000)
    >>> npgrad.evaluate(run, episodes=3).returns.shape
    (3,)
    >>> npgrad.evaluate(lambda obs: int(obs[2] + obs[3] > 0), "CartPole-v1", 3).mean_return > 100
    True
    """
    if episodes is None:
        default_count = DEFAULT_RENDER_EPISODES if render else DEFAULT_EPISODES
        episodes = DEFAULT_VIDEO_EPISODES if video else default_count
    episodes = parse_value("episodes", Integer(1, 10**7), episodes)
    if video and expand_path(video).suffix.lower() != ".gif":
        raise InputError(f"video must be a .gif file, got {str(video)!r}")
    if video and render:
        raise InputError("video and render=True are mutually exclusive; pass only one of them")
    options: dict[str, Any] = {"seed": seed, "episode_cap": episode_cap}
    if layout_seed is not None:
        options["layout_seed"] = parse_value("layout_seed", Integer(0), layout_seed)

    create_collector: Callable[..., Collector]
    if callable(run):
        _validate_function_arguments(env, stochastic)
        create_collector = partial(Collector, layout_seed=0)
        run_episodes = partial(Collector.play_function, act=run)
    elif isinstance(run, Run | str | os.PathLike):
        run = run if isinstance(run, Run) else load(run)
        if stochastic is None:
            stochastic = select_default_mode(run, env, env_args=env_args, **options)
        create_collector = partial(create_run_collector, run)
        run_episodes = partial(
            Collector.play, policy=run.policy, theta=run.theta, stochastic=stochastic
        )
    else:
        raise InputError(
            "run must be a Run, a run's directory, or a function from an observation to an action, "
            f"got a {type(run).__name__}"
        )

    num_envs = 1 if render or video else min(episodes, MAX_NUM_ENVS)
    create_collector = partial(create_collector, num_envs=num_envs, batched=False, **options)
    with ExitStack() as stack:
        collector = stack.enter_context(closing(create_collector(env, env_args=env_args)))
        if render or video:
            mode = select_render_mode(collector, bool(video))
            if mode and isinstance(env, str | None):
                env_args = {**(env_args or {}), "render_mode": mode}
            with suppress(InputError):  # if it takes no render_mode, `enable_rendering` sets that
                collector = create_collector(bind_render_mode(env, mode), env_args=env_args)
                stack.callback(collector.close)
            file = stack.enter_context(_open_video_file(video)) if video else None
            stack.enter_context(enable_rendering(collector, mode, file))
        try:
            return run_episodes(collector, episodes=episodes)
        except RunError as error:
            if isinstance(error.__cause__, DependencyNotInstalled):
                raise InputError(f"cannot run {collector.name}: {error.__cause__}") from error
            raise


def _validate_function_arguments(env: EnvSource | None, stochastic: bool | None) -> None:
    if env is None:
        raise InputError(
            'evaluating a function requires env, as in evaluate(act, "CartPole-v1"); got env=None'
        )
    if stochastic is not None:
        raise InputError(
            f"{stochastic=} applies only to a run; a function selects its actions itself, so omit "
            "the argument"
        )


def _open_video_file(video: StrPath) -> AbstractContextManager[IO[bytes]]:
    path = expand_path(video)
    return write_atomically(ensure_writable_directory(path.parent) / path.name, "wb")
