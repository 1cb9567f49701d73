"""Compare the learning curves of preset="sb3" with those of Stable-Baselines3 and sb3-contrib.

A curve is the mean return of the training episodes that end in each quarter of a run.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from common import FIRST_SEED, print_table

import npgrad

BATCH_STEPS = 2048
TOTAL_STEPS = {"CartPole-v1": 16 * BATCH_STEPS, "Pendulum-v1": 40 * BATCH_STEPS}


def average_by_quarter(returns, lengths, total_steps):
    """Return the mean of the `returns` whose episodes ended in each quarter of `total_steps`."""
    quarters = (np.cumsum(lengths) - 1) * 4 // total_steps
    return [np.mean(np.asarray(returns)[quarters == quarter]) for quarter in range(4)]


def train_sb3(algo, env_id, seed):
    import torch
    from sb3_contrib import TRPO
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    steps = TOTAL_STEPS[env_id]
    model = {"trpo": TRPO, "ppo": PPO}[algo]("MlpPolicy", env_id, seed=seed).learn(steps)
    monitor = model.get_env().envs[0]
    return average_by_quarter(monitor.get_episode_rewards(), monitor.get_episode_lengths(), steps)


def train_npgrad(algo, env_id, seed):
    steps, records = TOTAL_STEPS[env_id], []
    npgrad.train(
        env_id,
        algo,
        preset="sb3",
        seed=seed,
        steps=steps,
        eval_episodes=0,
        callback=lambda update: records.append(update.rollout.episodes),
    )
    returns = np.concatenate([episodes.returns for episodes in records])
    lengths = np.concatenate([episodes.lengths for episodes in records])
    return average_by_quarter(returns, lengths, steps)


def format_quarters(curves):
    """Return each quarter's mean over the seeds, with its standard error."""
    means = np.mean(curves, axis=0)
    errors = np.std(curves, axis=0, ddof=1) / np.sqrt(len(curves))
    return [f"{mean:.0f} ± {error:.0f}" for mean, error in zip(means, errors, strict=True)]


if __name__ == "__main__":
    trainers = {"sb3": train_sb3, "npgrad": train_npgrad}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="the number of seeds")
    parser.add_argument("--libraries", nargs="+", choices=trainers, default=list(trainers))
    args = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
    with ProcessPoolExecutor() as pool:

        def measure_row(env_id, algo, library):
            curves = list(pool.map(partial(trainers[library], algo, env_id), seeds))
            return [env_id, algo, library, *format_quarters(curves)]

        rows = (
            measure_row(env_id, algo, library)
            for env_id in TOTAL_STEPS
            for algo in ("trpo", "ppo")
            for library in args.libraries
        )
        header = ["Task", "Algorithm", "Library", "First quarter", "Second", "Third", "Last"]
        print_table(header, rows)
