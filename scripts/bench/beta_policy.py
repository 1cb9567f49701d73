"""Compare the Beta policy with the clipped Gaussian, with every other option at its default.

Each cell is a mean ± its standard error over the seeds. The returns are those of the final policy.
"""

import argparse

import numpy as np
from common import FIRST_SEED, print_table
from custom_tasks import CUSTOM_TASKS

import npgrad

EVALUATION_EPISODES = 50
TASKS = {"Pendulum-v1": "Pendulum-v1"} | {
    name: CUSTOM_TASKS[name][0] for name in ("speed_limits", "spring_chain", "kiln")
}


def measure_run(env, distribution, algo, steps, seed):
    """Return the deterministic and the stochastic return, and the percentage of clipped actions."""
    run = npgrad.train(
        env, algo=algo, distribution=distribution, steps=steps, seed=seed, eval_episodes=0
    )
    returns = [
        npgrad.evaluate(run, env, EVALUATION_EPISODES, seed, stochastic=stochastic).mean_return
        for stochastic in (False, True)
    ]
    return *returns, 100 * run.history["clipped_actions"].mean()


def generate_rows(arguments):
    """Yield a table row for each task and distribution."""
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    for name in arguments.tasks:
        for distribution in ("gaussian", "beta"):
            settings = TASKS[name], distribution, arguments.algo, arguments.steps
            results = np.array([measure_run(*settings, seed) for seed in seeds])
            means, errors = results.mean(axis=0), results.std(axis=0, ddof=1) / len(seeds) ** 0.5
            cells = [f"{mean:.1f} ± {error:.1f}" for mean, error in zip(means, errors, strict=True)]
            yield name, distribution, *cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--algo", default="trpo")
    parser.add_argument("--steps", type=int, default=60_000)
    parser.add_argument("--seeds", type=int, default=5)
    header = ["Task", "Distribution", "Deterministic return", "Stochastic return", "Clipped, %"]
    print_table(header, generate_rows(parser.parse_args()))
