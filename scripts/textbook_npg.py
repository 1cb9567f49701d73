"""Train with θ + βF⁻¹g by explicit inversion, and compare each step with conjugate gradient's.

A linear policy with one logit has an invertible Fisher matrix, so no damping is needed.
"""

import argparse

import numpy as np

import npgrad
from npgrad.base.text_tables import format_table

KL_LIMIT = 0.02

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="run only a few updates")
update_count = 3 if parser.parse_args().quick else 20

rng = np.random.default_rng(0)
collector = npgrad.Collector("CartPole-v1", seed=0, num_envs=10)
spaces = collector.observation_space, collector.action_space
policy = npgrad.make_policy(*spaces, hidden=(), one_logit=True)
theta, critic_state, rows = policy.init(rng), {}, []

for update in range(1, update_count + 1):
    rollout = collector.collect(policy, theta, episodes=10)
    batch, critic_state = npgrad.estimate_batch(
        policy, theta, rollout, critic_state, rng, gae_lambda=0.95
    )
    g = npgrad.policy_gradient(policy, theta, batch)
    fisher = npgrad.Fisher(policy, theta, batch.obs)

    F_inverse = np.linalg.inv(fisher.dense())
    beta = np.sqrt(2 * KL_LIMIT / (g @ F_inverse @ g))
    step = beta * F_inverse @ g

    cg = npgrad.conjugate_gradient(fisher, g, max_iterations=20, tolerance=1e-12)
    cg_step = np.sqrt(2 * KL_LIMIT / fisher.quadratic_form(cg.x)) * cg.x

    kl = policy.kl(theta, theta + step, batch.obs).mean()
    difference = np.linalg.norm(cg_step - step) / np.linalg.norm(step)
    rows.append((update, rollout.episodes.mean_return, beta, kl, cg.iterations, difference))
    theta = theta + step

print(format_table(["update", "return", "β", "true KL", "CG iterations", "CG's difference"], rows))
