"""Critics that are multilayer perceptrons fitted by Adam: one for V(s), and one for Q(s, a)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from npgrad.base.types import Array, State
from npgrad.estimation.critic import Critic, Estimate, Experience
from npgrad.estimation.returns import root_mean_square
from npgrad.nn.adam import adam_init, adam_step, iterate_minibatches
from npgrad.nn.fold import InputChange, fold_input_change
from npgrad.nn.network import Network, mlp
from npgrad.nn.one_hot import convert_to_features
from npgrad.policies.categorical import Categorical
from npgrad.policies.policy import Policy

DTYPE: type = np.float32  # sufficient for noisy targets, and twice as fast as float64
ACTION_SAMPLE_COUNT = 8  # for E Q(s, a) where the actions cannot be enumerated


def compute_fit_gradient(network: Network, theta: Array, inputs: Array, targets: Array) -> Array:
    """Return the gradient in θ (P,) of −½ mean (f(x) − target)², for x (N, in) and targets (N,)."""
    trace = network.trace(theta, inputs)
    errors = targets[:, None] - trace.outputs
    return trace.gradient(errors / len(errors))


def build_critic_network(hidden: Sequence[int], input_count: int) -> Network:
    """Return a multilayer perceptron from `input_count` features to one value."""
    return Network(mlp(input_count, hidden, 1))


@dataclass(frozen=True, kw_only=True)
class NetworkCritic(Critic):
    """Predicts mean + std · f(x), where the network f is fitted to standardized targets.

    The state stores std under the key "spread". Without `critic_standardize`, mean is 0 and std 1.
    """

    critic_hidden: Sequence[int]
    critic_rate: float
    critic_epochs: int
    critic_minibatch: int
    critic_target: Literal["lambda_return", "reward_to_go"]
    critic_standardize: bool

    def validate(self, policy: Policy, feature_count: int, batch_steps: int) -> None:
        build_critic_network(self.critic_hidden, feature_count).validate_batch_size(batch_steps)

    def restandardize(self, state: State, change: InputChange) -> State:
        network = self._build_network(state)
        return state | {"theta": fold_input_change(network, state["theta"], change)}

    def _build_network(self, state: State) -> Network:
        return build_critic_network(self.critic_hidden, state["inputs"])

    def _initialize_state(self, input_count: int, rng: np.random.Generator) -> State:
        theta = build_critic_network(self.critic_hidden, input_count).init(rng, DTYPE)
        scaling = {"mean": 0, "spread": 0 if self.critic_standardize else 1}
        return {"inputs": input_count, "theta": theta, "adam": adam_init(theta)} | scaling

    def _predict(self, state: State, inputs: Array) -> Array:
        outputs = self._build_network(state).forward(state["theta"], inputs)
        values: Array = state["mean"] + state["spread"] * outputs[:, 0].astype(float)
        return values

    def _compute_targets(self, experience: Experience, values: Array, next_values: Array) -> Array:
        """Return the λ-returns (N,), or the rewards-to-go, which are the λ-returns at λ = 1."""
        if self.critic_target == "reward_to_go":
            experience = experience._replace(gae_lambda=1.0)
        return experience.gae(values, next_values).targets

    def _update_target_statistics(self, state: State, targets: Array) -> State:
        """Return `state` with the mean and std of `targets` (N,)."""
        theta, mean = state["theta"].copy(), float(targets.mean())
        # std at most halves in one fit, so that a low-variance batch does not amplify old errors.
        std = max(root_mean_square(targets - mean), state["spread"] / 2)
        if state["spread"] > 0 and std > 0:  # rescale the last layer to preserve the predictions
            last_layer = self._build_network(state).split(theta)[-1]
            last_layer["weight"] *= state["spread"] / std
            last_layer["bias"] *= state["spread"] / std
            last_layer["bias"] += (state["mean"] - mean) / std
        return state | {"theta": theta, "mean": mean, "spread": std}

    def _fit(self, state: State, inputs: Array, targets: Array, rng: np.random.Generator) -> State:
        if self.critic_standardize:
            state = self._update_target_statistics(state, targets)
        if state["spread"] == 0:  # the targets are constant, so the mean predicts them
            return state
        network, theta, adam_state = self._build_network(state), state["theta"], state["adam"]
        inputs = convert_to_features(inputs, theta.dtype)
        scaled_targets = ((targets - state["mean"]) / state["spread"]).astype(theta.dtype)
        for indices in iterate_minibatches(
            len(inputs), self.critic_minibatch, self.critic_epochs, rng
        ):
            g = compute_fit_gradient(network, theta, inputs[indices], scaled_targets[indices])
            theta, adam_state = adam_step(theta, g, adam_state, self.critic_rate)
        return state | {"theta": theta, "adam": adam_state}


@dataclass(frozen=True, kw_only=True)
class ValueCritic(NetworkCritic):
    """Â = GAE with a network V(s), which is then fitted, by default to the λ-returns V + Â."""

    name = "mlp"

    def estimate(
        self, state: State, experience: Experience, rng: np.random.Generator
    ) -> tuple[Estimate, State]:
        obs, next_obs = experience.standardized()
        state = state or self._initialize_state(obs.shape[1], rng)
        values, next_values = self._predict(state, obs), self._predict(state, next_obs)
        advantages = experience.gae(values, next_values).advantages
        targets = self._compute_targets(experience, values, next_values)
        return Estimate(advantages, values, targets), self._fit(state, obs, targets, rng)

    def state_values(
        self, state: State, policy: Policy, theta: Array, obs: Array, gamma: float
    ) -> Array:
        return self._predict(state, policy.standardized(obs))


@dataclass(frozen=True, kw_only=True)
class QCritic(NetworkCritic):
    """Â = Q(s, a) − V(s) with V(s) = E_{a′~π} Q(s, a′), after fitting Q to the targets."""

    name = "q"

    def validate(self, policy: Policy, feature_count: int, batch_steps: int) -> None:
        # Q takes the action's features too, at most as many as the policy has outputs.
        super().validate(policy, feature_count + policy.distribution.size, batch_steps)

    def estimate(
        self, state: State, experience: Experience, rng: np.random.Generator
    ) -> tuple[Estimate, State]:
        obs = experience.policy.standardized(experience.rollout.obs)
        distribution = experience.policy.distribution
        action_features = distribution.encode_actions(experience.rollout.actions).astype(float)
        if not state:
            state = self._initialize_state(obs.shape[1] + action_features.shape[1], rng)
            state |= compute_action_statistics(action_features)
        inputs = build_q_inputs(state, obs, action_features)
        estimate_values = partial(
            self._compute_expected_q, experience.policy, experience.theta, rng
        )
        rollout = experience.rollout
        values, next_values = (
            estimate_values(state, rollout.obs),
            estimate_values(state, rollout.next_obs),
        )
        targets = self._compute_targets(experience, values, next_values)
        predictions = self._predict(state, inputs)
        state = self._fit(state, inputs, targets, rng)
        advantages = self._predict(state, inputs) - estimate_values(state, rollout.obs)
        return Estimate(advantages, predictions, targets), state

    def state_values(
        self, state: State, policy: Policy, theta: Array, obs: Array, gamma: float
    ) -> Array:
        rng = np.random.default_rng(0)
        return self._compute_expected_q(policy, theta, rng, state, obs)

    def _compute_expected_q(
        self, policy: Policy, theta: Array, rng: np.random.Generator, state: State, obs: Array
    ) -> Array:
        """Return E Q(s, a) over the policy's actions, (N,), at unstandardized obs."""
        distribution, z = policy.distribution, policy.outputs(theta, obs)
        obs = policy.standardized(obs)
        if isinstance(distribution, Categorical):
            candidate_actions = [np.full(len(obs), action) for action in range(distribution.size)]
            weights = distribution.probabilities(z).T.astype(float)
        else:
            candidate_actions = [distribution.sample(z, rng) for _ in range(ACTION_SAMPLE_COUNT)]
            weights = np.ones((ACTION_SAMPLE_COUNT, len(obs)))
        inputs = (
            build_q_inputs(state, obs, distribution.encode_actions(a)) for a in candidate_actions
        )
        return np.average([self._predict(state, x) for x in inputs], axis=0, weights=weights)


def compute_action_statistics(actions: Array) -> State:
    """Return the mean and standard deviation of `actions` (N, features), for `build_q_inputs`."""
    std = actions.std(axis=0)
    return {"action_mean": actions.mean(axis=0), "action_spread": np.where(std > 0, std, 1)}


def build_q_inputs(action_statistics: State, obs: Array, actions: Array) -> Array:
    """Return a Q network's inputs: obs (N, features) and the standardized actions, concatenated."""
    standardized = (actions - action_statistics["action_mean"]) / action_statistics["action_spread"]
    return np.concatenate([np.asarray(obs), standardized], axis=1)
