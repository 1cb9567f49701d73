"""Deep deterministic policy gradient (Lillicrap et al., 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from npgrad.algorithms.algorithm import LEARNING_RATE, MINIBATCH, Outcome, StepBatches
from npgrad.algorithms.replay_buffer import append_transitions
from npgrad.algorithms.report import Report
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.errors import InputError
from npgrad.base.kinds import Integer, Real
from npgrad.base.options import defer_option, document_options, option
from npgrad.base.schedules import Schedulable
from npgrad.base.types import Array, State
from npgrad.estimation.batch import Batch
from npgrad.estimation.estimator import CRITIC_HIDDEN, CRITIC_RATE, GAMMA
from npgrad.estimation.network_critics import (
    DTYPE,
    build_critic_network,
    build_q_inputs,
    compute_action_statistics,
    compute_fit_gradient,
)
from npgrad.estimation.returns import root_mean_square
from npgrad.estimation.rollout import Rollout
from npgrad.nn.adam import adam_init, adam_step
from npgrad.nn.fold import InputChange, fold_input_change
from npgrad.nn.network import Network
from npgrad.policies.gaussian import Gaussian
from npgrad.policies.policy import Policy


def actor_gradient(
    policy: Policy,
    theta: Array,
    q_network: Network,
    q_theta: Array,
    action_statistics: State,
    obs: Array,
) -> Array:
    """Return ∇_θ mean Q(s, μ(s)) = mean ∇_θ μ · ∇_a Q, (P,), for obs (N, features)."""
    trace = policy.trace(theta, obs)
    mean = policy.distribution.mode(trace.outputs)
    inputs = build_q_inputs(action_statistics, policy.standardized(obs), mean)
    q_trace = q_network.trace(q_theta, inputs)
    d_inputs = q_trace.input_gradient(np.full_like(q_trace.outputs, 1 / len(obs)))
    d_mean = d_inputs[:, obs.shape[1] :] / action_statistics["action_spread"]
    return trace.gradient(np.concatenate([d_mean, 0 * d_mean], axis=1))  # σ is not trained


@document_options()
@dataclass(frozen=True, kw_only=True)
class DDPG(StepBatches):
    """Fit Q to r + γ Q′(s′, μ′(s′)) on replayed transitions, and update μ by gradient ascent on Q.

    μ is a Gaussian policy's mean, and its fixed σ is the exploration noise. Q′ and μ′ are
    target networks: exponential moving averages of the online networks Q and μ. There is one
    gradient step for each environment step.

    Parameters
    ----------
    {options}
    """

    name = "ddpg"
    defaults = {
        "batch_steps": 100,
        "num_envs": 5,
        "hidden": (64, 64),
        "initial_std": 0.2,
    }

    gamma: float = defer_option(0.98, *GAMMA)
    critic_hidden: Sequence[int] = option(*CRITIC_HIDDEN)
    critic_rate: float = defer_option(*CRITIC_RATE)
    # Q must learn faster than μ, or the errors in Q's initial gradient drive μ to an action bound.
    learning_rate: Schedulable[float] = defer_option(3e-4, *LEARNING_RATE)
    minibatch: int = defer_option(*MINIBATCH)
    replay_steps: int = defer_option(100_000, Integer(1), "the capacity of the replay buffer")
    target_rate: float = defer_option(
        0.01, Real(0, 1, "(]"), "the target networks' averaging coefficient τ"
    )

    def validate(self, policy: Policy, theta: Array, obs: Array) -> None:
        if not isinstance(policy.distribution, Gaussian):
            raise InputError(
                "ddpg needs continuous (Box) actions with no discrete part, and "
                f"distribution=gaussian, got {type(policy.distribution).__name__}; use trpo or ppo"
            )
        self._build_q_network(policy, obs.shape[1]).validate_batch_size(self.minibatch)

    def update(
        self, policy: Policy, theta: Array, state: State, rollout: Rollout, rng: np.random.Generator
    ) -> Outcome:
        self.require_resolved()
        q_network = self._build_q_network(policy, rollout.obs.shape[1])
        state = dict(state) or self._initialize_state(q_network, theta, rollout, rng)
        state["replay"] = append_transitions(state.get("replay"), rollout, self.replay_steps)
        replay, action_statistics, old_theta = Rollout(**state["replay"]), state["units"], theta
        # Rewards are divided by their root mean square in the first rollout with a nonzero reward.
        state["reward_unit"] = state["reward_unit"] or root_mean_square(rollout.rewards)
        minibatches = rng.integers(len(replay), size=(len(rollout), self.minibatch))
        rewards = replay.rewards[minibatches] / (state["reward_unit"] or 1)
        discounts = self.gamma * ~replay.terminated[minibatches]
        actor = policy.with_normalizer(None)  # each minibatch is standardized once, for μ and Q
        for indices, reward, discount in zip(minibatches, rewards, discounts, strict=True):
            obs = policy.standardized(replay.obs[indices])
            next_obs = policy.standardized(replay.next_obs[indices])
            next_actions = actor.mode(state["target"], next_obs)
            next_inputs = build_q_inputs(action_statistics, next_obs, next_actions)
            targets = reward + discount * q_network.forward(state["q_target"], next_inputs)[:, 0]

            inputs = build_q_inputs(action_statistics, obs, replay.actions[indices])
            g = compute_fit_gradient(q_network, state["q"], inputs, targets)
            state["q"], state["q_adam"] = adam_step(
                state["q"], g, state["q_adam"], self.critic_rate
            )
            g = actor_gradient(actor, theta, q_network, state["q"], action_statistics, obs)
            theta, state["adam"] = adam_step(theta, g, state["adam"], self.learning_rate)

            for name, online_theta in (("target", theta), ("q_target", state["q"])):
                state[name] = state[name] + self.target_rate * (online_theta - state[name])
        return Outcome(theta, state, *_measure_update(policy, old_theta, theta, rollout))

    def state_values(self, state: State, policy: Policy, theta: Array, obs: Array) -> Array:
        """Return V = Q(s, μ(s)), (N,), at unstandardized obs (N, features)."""
        inputs = build_q_inputs(state["units"], policy.standardized(obs), policy.mode(theta, obs))
        values = self._build_q_network(policy, obs.shape[1]).forward(state["q"], inputs)[:, 0]
        return np.asarray(state["reward_unit"] * values, float)

    def _build_q_network(self, policy: Policy, feature_count: int) -> Network:
        action_count = policy.distribution.size // 2  # the policy outputs μ and log σ for each
        return build_critic_network(self.critic_hidden, feature_count + action_count)

    def _initialize_state(
        self, q_network: Network, theta: Array, rollout: Rollout, rng: np.random.Generator
    ) -> State:
        q_theta = q_network.init(rng, DTYPE)
        actor = {"target": theta, "adam": adam_init(theta)}
        critic = {"q": q_theta, "q_target": q_theta, "q_adam": adam_init(q_theta)}
        scaling = {"units": compute_action_statistics(rollout.actions), "reward_unit": 0.0}
        return actor | critic | scaling

    def restandardize(self, policy: Policy, state: State, change: InputChange) -> State:
        q_network = self._build_q_network(policy, len(change.scale))
        return state | {
            "target": fold_input_change(policy.network, state["target"], change),
            "q": fold_input_change(q_network, state["q"], change),
            "q_target": fold_input_change(q_network, state["q_target"], change),
        }


def _measure_update(
    policy: Policy, old_theta: Array, new_theta: Array, rollout: Rollout
) -> tuple[Batch, Report]:
    """Return a batch and a report. DDPG has no advantages; the batch only measures the KL."""
    batch = Batch(rollout.obs, rollout.actions, np.zeros(len(rollout)))
    report = Surrogate(policy, old_theta, batch).measure(new_theta, Report())
    return batch, replace(report, gain=np.nan)
