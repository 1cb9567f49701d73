"""Check each algorithm's gradient against an independent implementation of its objective."""

from collections.abc import Callable

import numpy as np

from npgrad.algorithms.ddpg import actor_gradient
from npgrad.algorithms.penalty import Penalty
from npgrad.algorithms.ppo import PPO
from npgrad.algorithms.surrogate import Surrogate
from npgrad.base.types import Array
from npgrad.check.gradients import check_gradient
from npgrad.check.identities import run_checks
from npgrad.check.policies import BATCH_SCALE, sample_generic_theta
from npgrad.check.report import CheckReport
from npgrad.estimation.batch import Batch
from npgrad.estimation.network_critics import (
    build_q_inputs,
    compute_action_statistics,
    compute_fit_gradient,
)
from npgrad.nn.network import Network, mlp
from npgrad.policies.policy import Policy

# Arbitrary coefficients. They differ from 1 and from each other, so that a missing one is detected.
KL_COEFFICIENT, ENTROPY_COEFFICIENT = 1.5, 0.3
STEP_STD = 0.1  # θ must differ from θ_old, where every ratio is 1 and the KL's gradient is 0
MAX_CLIP = 0.9  # PPO requires clip < 1


def check_objectives(policy: Policy, obs: Array, rng: np.random.Generator) -> CheckReport:
    """Check PPO, the penalty method, DDPG and the critics, for a Gaussian policy on obs (N, in)."""
    old_theta = sample_generic_theta(policy.network, rng)
    new_theta = old_theta + rng.normal(0, STEP_STD, policy.size)
    actions, advantages = policy.sample(old_theta, obs, rng), rng.normal(size=len(obs))
    weights = rng.dirichlet(np.ones(len(obs)))
    batch = Batch(obs, actions, advantages, weights, scale=BATCH_SCALE)
    minibatch = rng.permutation(len(obs))[: len(obs) * 3 // 4]
    old_log_probs = policy.log_prob(old_theta, obs, actions)
    statistics = compute_action_statistics(actions)
    critic_inputs = build_q_inputs(statistics, obs, actions)
    critic = Network(mlp(critic_inputs.shape[1], (4,), 1))
    critic_theta = sample_generic_theta(critic, rng)

    def compute_ratios(theta: Array) -> Array:
        return np.asarray(np.exp(policy.log_prob(theta, obs, actions) - old_log_probs))

    # Half of the ratios are clipped, so both branches of the minimum are tested. The limit is
    # midway between two ratios, because the objective is not differentiable at the limit.
    deviations = np.sort(abs(compute_ratios(new_theta) - 1))
    clip = min(float(deviations[len(obs) // 2 :][:2].mean()), MAX_CLIP)

    def compute_clipped_terms(theta: Array) -> Array:
        r = compute_ratios(theta)
        return np.asarray(np.minimum(r * advantages, np.clip(r, 1 - clip, 1 + clip) * advantages))

    def compute_entropy_terms(theta: Array) -> Array:
        return compute_clipped_terms(theta) + ENTROPY_COEFFICIENT * policy.entropy(theta, obs)

    def compute_penalized_terms(theta: Array) -> Array:
        return np.asarray(
            compute_ratios(theta) * advantages - KL_COEFFICIENT * policy.kl(old_theta, theta, obs)
        )

    def check_ppo(
        algorithm: PPO, compute_terms: Callable[[Array], Array], penalty: float = 0.0
    ) -> CheckReport:
        surrogate = Surrogate(policy, old_theta, batch, algorithm.filled().bonus)
        gradient = algorithm.gradient(surrogate, new_theta, minibatch, penalty)
        return _check_objective(
            lambda theta: compute_terms(theta)[minibatch].mean(), gradient, new_theta
        )

    def check_penalty(penalty_kl: str, reduce_kl: Callable[[Array], float]) -> CheckReport:
        def compute_objective(theta: Array) -> float:
            surrogate = BATCH_SCALE * (weights * advantages) @ compute_ratios(theta)
            return float(surrogate - KL_COEFFICIENT * reduce_kl(policy.kl(old_theta, theta, obs)))

        algorithm = Penalty.from_keywords({"penalty": KL_COEFFICIENT, "penalty_kl": penalty_kl})
        gradient = algorithm.gradient(Surrogate(policy, old_theta, batch), new_theta)
        return _check_objective(compute_objective, gradient, new_theta)

    def check_actor() -> CheckReport:
        def compute_mean_q(theta: Array) -> float:
            inputs = build_q_inputs(statistics, obs, policy.mode(theta, obs))
            return float(critic.forward(critic_theta, inputs).mean())

        gradient = actor_gradient(policy, new_theta, critic, critic_theta, statistics, obs)
        return _check_objective(compute_mean_q, gradient, new_theta)

    def check_critic() -> CheckReport:
        def compute_negative_loss(theta: Array) -> float:
            return float(
                -np.mean((critic.forward(theta, critic_inputs)[:, 0] - advantages) ** 2) / 2
            )

        gradient = compute_fit_gradient(critic, critic_theta, critic_inputs, advantages)
        return _check_objective(compute_negative_loss, gradient, critic_theta)

    return run_checks(
        {
            "ppo: clip": lambda: check_ppo(PPO(clip=clip), compute_clipped_terms),
            "ppo: entropy bonus": lambda: check_ppo(
                PPO(clip=clip, entropy_bonus=ENTROPY_COEFFICIENT), compute_entropy_terms
            ),
            "ppo: KL penalty": lambda: check_ppo(
                PPO(kl_target=0.01), compute_penalized_terms, KL_COEFFICIENT
            ),
            "penalty: mean KL": lambda: check_penalty("mean", weights.dot),
            "penalty: max KL": lambda: check_penalty("max", np.max),
            "ddpg: actor": check_actor,
            "critic: squared error": check_critic,
        }
    )


def _check_objective(
    objective: Callable[[Array], float], gradient: Array, theta: Array
) -> CheckReport:
    """Check `gradient` along random directions, which `max_entries=0` selects for any size."""
    return check_gradient(objective, gradient, theta, max_entries=0)
