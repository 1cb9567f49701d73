"""Train with TRPO in a custom loop that is built from the public functions."""

import argparse

import numpy as np

import npgrad

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="run only a few updates")
update_count = 3 if parser.parse_args().quick else 25

rng = np.random.default_rng(0)
collector = npgrad.Collector("CartPole-v1", seed=0, num_envs=10)
policy = npgrad.make_policy(collector.observation_space, collector.action_space)
theta, critic_state = policy.init(rng), {}

for _ in range(update_count):
    rollout = collector.collect(policy, theta, steps=2000)
    batch, critic_state = npgrad.estimate_batch(policy, theta, rollout, critic_state, rng)
    theta, report = npgrad.trpo_step(policy, theta, batch, kl_limit=0.02)
    print(f"return {rollout.episodes.mean_return:5.0f}  KL {report.kl:.4f}  {report.status}")
