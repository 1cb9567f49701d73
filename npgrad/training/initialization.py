"""The start of training: a new run after its warm-up, or a resumed one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.envs.collector import Collector
from npgrad.envs.registry import is_same_id
from npgrad.nn.fold import can_fold, fold_input_change
from npgrad.policies.normalizer import Normalizer
from npgrad.policies.policy import Policy
from npgrad.training.config import Config
from npgrad.training.history import History
from npgrad.training.resolve import MUTABLE_ON_RESUME
from npgrad.training.run import Run, RunStatus
from npgrad.training.state import StoppingState

MAX_RESUME_BURN_IN_STEPS = 1000  # per sub-environment; an episode may be as long as the run


def initialize_policy(
    config: Config, collector: Collector, policy: Policy | None, theta: Array | None
) -> tuple[Policy, Array, np.random.Generator]:
    """Return the policy, its initial θ (P,) and the run's generator, without taking a step.

    Raise InputError if the configuration cannot train this policy in this environment.
    """
    if policy is None:
        assert config.architecture is not None
        policy = config.architecture.make_policy(
            collector.observation_space, collector.action_space
        )
    rng = np.random.default_rng(np.random.SeedSequence(config.training.seed, spawn_key=[0]))
    dtype = config.training.dtype
    theta = policy.init(rng, dtype) if theta is None else np.array(theta, dtype)
    collector.validate_policy(policy, theta)
    if not np.isfinite(theta).all():
        raise InputError("theta must be finite, but contains NaN or infinity")
    policy.network.validate_batch_size(config.max_batch_steps)
    config.largest_batch_algorithm.validate(policy, theta, np.zeros((1, collector.encoder.size)))
    return policy, theta, rng


def initialize_run(
    config: Config,
    collector: Collector,
    policy: Policy | None,
    theta: Array | None,
    env_args: Mapping[str, Any],
) -> tuple[Config, Run]:
    """Return a run before its first update, and its configuration.

    That differs from `config` only if the policy requires normalize="frozen".
    """
    has_user_theta = theta is not None
    policy, theta, rng = initialize_policy(config, collector, policy, theta)
    normalizer = policy.normalizer or Normalizer.identity(collector.encoder.continuous)
    if config.training.normalize != "off" and normalizer.active.any():
        if not has_user_theta:
            normalizer = Normalizer.identity(normalizer.active)  # a new θ gets new statistics
        elif not can_fold(policy.network):
            raise InputError("with theta=, normalize needs a first Dense layer with a bias")
        obs = _collect_warmup_observations(policy, theta, collector, config.training.warmup_steps)
        updated = normalizer.with_observations(obs)
        if has_user_theta:
            theta = fold_input_change(
                policy.network, theta, normalizer.compute_input_change(updated)
            )
        elif can_fold(policy.network):
            # A feature that has not varied yet has no known scale, so its weights start at 0.
            policy.network.split(theta)[0]["weight"][updated.active & updated.constant] = 0
        else:
            config = replace(config, training=replace(config.training, normalize="frozen"))
            # Without a bias, a constant feature may act as the intercept, so it is not centered.
            updated = replace(updated, mean=updated.mean * ~updated.constant)
        policy = policy.with_normalizer(updated)
    return config, Run(
        policy=policy,
        theta=theta,
        random_state=dict(rng.bit_generator.state),
        steps=collector.steps,
        options=config.to_options(),
        env=collector.name,
        env_args=dict(env_args),
        dynamics=collector.dynamics,
        observation_space=collector.observation_space,
        action_space=collector.action_space,
    )


def resume_run(run: Run, config: Config, collector: Collector) -> Run:
    """Return the run, ready to continue in the collector's environment."""
    require_same_spaces(run, collector)
    if not is_same_id(collector.name, run.env):
        raise InputError(f"the run was trained on {run.env}, but env is {collector.name}")
    options = config.training
    has_same_target = options.target_return == run.options["target_return"]
    status: RunStatus = "finished" if run.steps >= options.steps else "running"
    if run.reached_target and has_same_target and options.stop_at_target:
        status = "target_reached"
    if not has_same_target or (options.stop_at_target and status == "running"):
        run = replace(run, stopping_state=_reset_confirmation(run.stopping_state, has_same_target))
    if options.eval_episodes not in (0, run.options["eval_episodes"]):
        run = replace(run, evaluation=None)
    if run.evaluation is None and options.eval_episodes != 0 and status != "target_reached":
        run = replace(run, is_stochastic_better=None)  # the final evaluation selects it again
    # Advance the new episodes as far as the saved run's had progressed, without an update.
    # Otherwise the next batches would contain only the beginnings of episodes.
    burn_in_steps = min(run.steps_under_way, MAX_RESUME_BURN_IN_STEPS * collector.env.num_envs)
    if status == "running" and burn_in_steps:
        collector.collect(run.policy, run.theta, steps=burn_in_steps)
    changes = {name: x for name, x in config.to_options().items() if name in MUTABLE_ON_RESUME}
    merged_options = run.options | changes
    return replace(
        run,
        options={k: x for k, x in merged_options.items() if k not in config.inactive_options},
        dynamics=collector.dynamics,
        status=status,
        history_log=History(run.history),
    )


def require_same_spaces(run: Run, collector: Collector) -> None:
    """Raise InputError if the run's policy cannot act in the collector's environment."""
    for name in ("observation_space", "action_space"):
        if getattr(run, name) != getattr(collector, name):
            raise InputError(
                f"the run was trained on {run.env}, with {name} {getattr(run, name)}, but "
                f"{collector.name} has {getattr(collector, name)}"
            )


def _reset_confirmation(state: StoppingState, has_same_target: bool) -> StoppingState:
    """Return the state for a target that has yet to stop the run."""
    if has_same_target:
        return replace(state, is_confirmed=False)
    return StoppingState(recent_returns=state.recent_returns)


def _collect_warmup_observations(
    policy: Policy, theta: Array, collector: Collector, steps: int
) -> Array:
    """Collect observations with all weights at 0, since the features' scale is not known yet."""
    zero_weight_theta = theta.astype(float)
    for block in policy.blocks(zero_weight_theta).values():
        if block.ndim >= 2:
            block *= 0
    return np.asarray(collector.collect(policy, zero_weight_theta, steps=steps).obs)
