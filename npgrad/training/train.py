"""`train`: validating a run's inputs, and setting up the components of the training loop."""

import time
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np

from npgrad.algorithms.algorithm import Algorithm
from npgrad.base.blas_threads import limit_blas_threads
from npgrad.base.errors import InputError
from npgrad.base.options import document_options
from npgrad.base.timing import Clock
from npgrad.base.types import Array, StrPath
from npgrad.envs.collector import Collector
from npgrad.envs.env_factory import EnvSource
from npgrad.envs.make_policy import PolicyOptions
from npgrad.fisher.solve import estimate_update_work
from npgrad.policies.policy import Policy
from npgrad.storage.records import locate_run_file
from npgrad.storage.run_directory import lock_directory
from npgrad.training import resolve
from npgrad.training.callback import Callback
from npgrad.training.checkpoint import Checkpointer
from npgrad.training.diagnosis import LearnedNothing
from npgrad.training.env_args import copy_env_args, merge_env_args, update_env_args
from npgrad.training.evaluator import Evaluator
from npgrad.training.initialization import initialize_run, resume_run
from npgrad.training.loop import run_training_loop
from npgrad.training.options import TrainOptions
from npgrad.training.run import Run, load

# Keys of the random streams that are spawned from the seed. The initial θ and the updates use 0.
TRAINING_STREAM, EVALUATION_STREAM, BATCHED_EVALUATION_STREAM = 1, 2, 3
MASK_ADVICE = (
    "set action_mask=True (--action-mask) to take only legal actions, or False to ignore it"
)


@document_options(TrainOptions, PolicyOptions)
def train(
    env: EnvSource,
    algo: str | Algorithm | type[Algorithm] | None = None,
    *,
    policy: Policy | None = None,
    theta: Array | None = None,
    callback: Callback | None = None,
    env_args: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    resume: bool | Run = False,
    overwrite: bool = False,
    **options: Any,
) -> Run:
    """Train a policy, by TRPO unless `algo` says otherwise.

    An option that is omitted or None comes from the preset, the environment's spaces or the resumed
    run. An exception during training, Ctrl-C included, has the run after its last complete update
    as its attribute `run`.

    Parameters
    ----------
    env : str, Env, VectorEnv or function
        A Gymnasium id, an environment, or a class or function that creates one.
    algo : str, Algorithm or class, optional
        A name such as "ppo", an instance such as `TRPO(kl_limit=0.03)`, or a class.
    policy : Policy, optional
        Replaces the policy that the options describe.
    theta : (P,) array, optional
        The initial parameters. To start from another run's, pass its `policy` too.
    callback : function, optional
        Receives each Update, and stops the run by returning True.
    env_args : dict, optional
        Keyword arguments for an environment that is passed as an id.
    out : path, optional
        A directory in which the run is saved periodically, and however it ends.
    resume : bool or Run
        A Run to continue, or True for the one in `out`. `steps` counts from its start, and
        `target_return=None` removes its target.
    overwrite : bool
        Replace a run that `out` already holds.
    {options}
    **options
        Also the algorithm's options, such as `kl_limit` or `damping`; see `help(npgrad.TRPO)`.

    Returns
    -------
    Run

    Examples
    --------
    >>> import npgrad
    >>> run = npgrad.train("CartPole-v1", "trpo", target_return=100, kl_limit=0.02)
    >>> run.reached_target, run.aids
    (True, ('normalize', 'log_barrier'))
    """
    start_time = time.perf_counter()
    user_options = resolve.flatten_keywords({"algo": algo, **options})
    with ExitStack() as stack:
        # Validate the options and `resume` before the output directory is created.
        if not resume:
            train_options = resolve.parse_with_preset(user_options).training
        elif resume is True and out is not None and not locate_run_file(out).exists():
            load(out)
        directory = None
        if out is not None:  # locked before a run is read from it, or any step is taken
            directory = stack.enter_context(lock_directory(out, overwrite or resume is True))
        previous = _get_previous_run(resume, directory, policy, theta, options.get("activation"))
        if previous:
            config = resolve.resolve_resumed_config(previous.options, user_options)
            train_options = config.training
            previous = update_env_args(previous, env_args or {})
            env_args = merge_env_args(previous, env_args)
        # Copy before the environment can mutate `env_args`.
        stored_env_args = copy_env_args(env_args or {})

        def spawn_seed(stream: int) -> np.random.SeedSequence:
            key = [stream, previous.updates if previous else 0]
            return np.random.SeedSequence(train_options.seed, spawn_key=key)

        def open_collector(stream: int) -> Collector:
            collector = create_collector(env, spawn_seed(stream), train_options, env_args)
            return stack.enter_context(closing(collector))

        collector = open_collector(TRAINING_STREAM)
        if previous:
            run = resume_run(previous, config, collector)
        else:
            actual_count = collector.env.num_envs
            if "num_envs" in user_options and train_options.num_envs not in (None, actual_count):
                raise InputError(
                    f"num_envs={train_options.num_envs} does not match the env instance, which has "
                    f"{actual_count}; pass a function that creates the environment"
                )
            config = resolve.resolve_config(user_options, collector, policy, theta)
            config, run = initialize_run(config, collector, policy, theta, stored_env_args)
        resolve.warn_of_inactive_options(user_options, config)
        collector.steps = run.steps

        evaluator = Evaluator(
            collector,
            partial(open_collector, EVALUATION_STREAM),
            spawn_seed(BATCHED_EVALUATION_STREAM),
            config.training.action_mask,
        )
        checkpointer = Checkpointer(run, directory, config.training.save_every)
        clock = Clock(start_time - run.seconds)
        work = estimate_update_work(
            run.options.get("solver"), config.max_batch_steps, run.policy.size
        )
        with checkpointer.save_on_exit(), limit_blas_threads(work):
            run_training_loop(config, collector, evaluator, checkpointer, callback, clock)

    if collector.mask_source and not (config.training.action_mask or "action_mask" in user_options):
        warnings.warn(f"{collector.name} offers an action mask; {MASK_ADVICE}", stacklevel=2)
    if checkpointer.run.status == "finished":
        for cause in checkpointer.run.diagnosis:
            warnings.warn(cause, LearnedNothing, stacklevel=2)
    return checkpointer.run


def create_collector(
    env: EnvSource,
    seed: np.random.SeedSequence,
    options: TrainOptions,
    env_args: Mapping[str, Any] | None,
) -> Collector:
    """Return a Collector with the settings that `options` give it."""
    return Collector(
        env,
        seed,
        num_envs=options.num_envs,
        batched=options.batched,
        env_args=env_args,
        episode_cap=options.episode_cap,
        stagger=options.stagger,
        action_mask=options.action_mask,
        info_keys=options.info_keys,
    )


def _get_previous_run(
    resume: bool | Run,
    directory: StrPath | None,
    policy: Policy | None,
    theta: Array | None,
    activation: Any,
) -> Run | None:
    """Return the run to resume, or None for a new run."""
    if not resume:
        return None
    if theta is not None:
        raise InputError(
            "theta= does not apply with resume=: the run continues from its saved theta"
        )
    if isinstance(resume, Run):
        return resume
    if directory is None or resume is not True:
        raise InputError(
            f"resume must be a Run, or True with the run's directory as out; got {resume=} and "
            f"out={directory}"
        )
    return load(directory, policy, activation)
