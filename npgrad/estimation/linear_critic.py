"""A state-value critic by least squares on fixed random features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array, State
from npgrad.estimation.critic import MAX_GAMMA, Critic, Estimate, Experience
from npgrad.estimation.returns import root_mean_square
from npgrad.nn.network import validate_batch_elements
from npgrad.policies.policy import Policy

MAX_FEATURES = 4096  # limits both the observation's and the random Fourier features
# LinearCritic is the default critic up to this many observation dimensions.
MAX_CONTINUOUS_DIMENSIONS = 6
FREQUENCY_RANGE = 1.0, 4.0  # for observations with a root mean square of 1
# The ridge for each sample and each observation dimension, up to MAX_CONTINUOUS_DIMENSIONS. A batch
# covers a space of more dimensions more sparsely, so V is more prone to fit its noise.
RIDGE_COEFFICIENT = 2e-3


@dataclass(frozen=True, kw_only=True)
class LinearCritic(Critic):
    """V(s) = φ(s) · w with φ = [1, s, cos(sΩ + b)], by least-squares temporal differences (LSTD).

    It solves Σ φ(s) (r + γV(s′) − V(s)) = 0 for w (Bradtke and Barto, 1996) on the current
    batch, so unlike a network it never lags behind the policy. A ridge penalty regularizes every
    weight but the intercept, so a constant offset in the rewards adds no bias.
    """

    name = "linear"
    defaults = {"gae_lambda": 0.9}  # V is fitted to the current policy, so it has less bias

    critic_features: int

    def validate(self, policy: Policy, feature_count: int, batch_steps: int) -> None:
        if feature_count > MAX_FEATURES:
            raise InputError(
                f"critic linear takes up to {MAX_FEATURES:,} observation features, got "
                f"{feature_count:,}; use critic mlp"
            )
        width = 1 + feature_count + self.critic_features  # the number of columns of φ
        validate_batch_elements(
            batch_steps, width, "features of the linear critic", "fewer critic_features"
        )

    def estimate(
        self, state: State, experience: Experience, rng: np.random.Generator
    ) -> tuple[Estimate, State]:
        (estimate,), state = self.estimate_multiple(state, experience, [], rng)
        return estimate, state

    def estimate_multiple(
        self,
        state: State,
        experience: Experience,
        extra_rewards: Sequence[Array],
        rng: np.random.Generator,
    ) -> tuple[list[Estimate], State]:
        """Build the features and the matrix once, since they do not depend on the rewards."""
        rollout, step_count = experience.rollout, len(experience.rollout)
        obs, next_obs = experience.standardized()
        obs = np.asarray(obs)
        state = state or self._sample_feature_map(obs, rng)
        # Within an episode s′ is the next row's s, so φ(s′) is computed only at episode ends.
        end_indices = rollout.ends.nonzero()[0]
        features = _compute_features(state, np.vstack([obs, np.asarray(next_obs[end_indices])]))
        next_indices = np.arange(1, step_count + 1)
        next_indices[end_indices] = step_count + np.arange(len(end_indices))

        # φ(s) − γφ(s′), from slices and in place, since these are the largest arrays of an update.
        phi, gamma = features[:step_count], min(experience.gamma, MAX_GAMMA)
        differences = -gamma * features[1 : step_count + 1]
        differences[end_indices] = -gamma * features[step_count:]
        differences[rollout.terminated] = 0
        differences += phi
        matrix = (phi.T @ differences).astype(float)
        penalized = np.arange(1, len(matrix))  # every weight but the intercept
        dimension_count = min(rollout.obs.shape[1], MAX_CONTINUOUS_DIMENSIONS)
        matrix[penalized, penalized] += RIDGE_COEFFICIENT * dimension_count * step_count

        def fit_values(rewards: Array) -> tuple[Estimate, State]:
            # Subtract the value of a constant reward r₀ before the fit, to limit float32 rounding.
            offset = float(rewards[0])
            constant_value = offset / (1 - gamma)
            centered_rewards = rewards - np.where(rollout.terminated, constant_value, offset)
            w = np.linalg.solve(matrix, centered_rewards.astype(np.float32) @ phi)
            values = constant_value + (features @ w.astype(np.float32)).astype(float)
            estimate = experience.with_rewards(rewards).gae(
                values[:step_count], values[next_indices]
            )
            return estimate, {"w": w, "reward_offset": offset}

        task_estimate, fitted_state = fit_values(rollout.rewards)
        return [
            task_estimate,
            *(fit_values(rewards)[0] for rewards in extra_rewards),
        ], state | fitted_state

    def state_values(
        self, state: State, policy: Policy, theta: Array, obs: Array, gamma: float
    ) -> Array:
        constant_value = state["reward_offset"] / (1 - min(gamma, MAX_GAMMA))
        values: Array = (
            constant_value + _compute_features(state, policy.standardized(obs)) @ state["w"]
        )
        return values

    def _sample_feature_map(self, obs: Array, rng: np.random.Generator) -> State:
        """Sample Ω and b. Ω is sparse, so an irrelevant input affects only a few features."""
        input_count, cosine_count = obs.shape[1], self.critic_features
        fan_in = rng.choice([1, 2, 3, input_count], cosine_count)
        is_connected = rng.random((input_count, cosine_count)).argsort(axis=0) < fan_in
        stds = np.geomspace(*FREQUENCY_RANGE, cosine_count) / np.sqrt(is_connected.sum(axis=0))
        return {
            "unit": root_mean_square(obs) or 1.0,
            "frequencies": (is_connected * rng.normal(0, stds, is_connected.shape)).astype(
                np.float32
            ),
            "phases": rng.uniform(0, 2 * math.pi, cosine_count).astype(np.float32),
        }


def _compute_features(state: State, obs: Array) -> Array:
    """Return φ, (N, 1 + features + cosines). Any fixed φ is valid, so float32 suffices."""
    x, coefficients = np.asarray(obs), np.vstack([state["phases"], state["frequencies"]])
    # In column-major order each part of φ is contiguous, so it is computed in place.
    features = np.empty((len(x), sum(coefficients.shape)), np.float32, order="F")
    affine, cosines = np.hsplit(features, [len(coefficients)])
    affine[:, 0], affine[:, 1:] = 1, x / state["unit"]
    np.matmul(affine, coefficients, out=cosines)  # [1, s] times b stacked on Ω is sΩ + b
    np.cos(cosines, out=cosines)
    return features
