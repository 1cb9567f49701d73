"""Train the defaults to a target on each of Gymnasium's small tasks, and verify the result.

A policy's true mean return is exact for the tabular tasks, and otherwise from many new episodes.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from common import FIRST_SEED, print_table
from learning_curves import GYMNASIUM_TASKS, measure_return

import npgrad

MAX_TRAINING_STEPS = 10**6


def measure_run(task, seed):
    """Return whether the run reached its target, its two step counts, and its true return."""
    warnings.simplefilter("ignore")
    run = npgrad.train(task.env, seed=seed, target_return=task.target, steps=MAX_TRAINING_STEPS)
    task = task._replace(episode_count=10 * task.episode_count)
    true_return = measure_return(task, run.policy, run.theta, run.needs_sampling)
    return run.reached_target, run.steps, run.test_steps, true_return


def summarize_runs(task, results):
    """Return the table row for the results of `measure_run` on several seeds."""
    reached, steps, evaluation_steps, true_returns = np.transpose(results)
    return [
        f"{task.env}, {task.target:g}",
        f"{reached.sum():.0f} of {len(reached)}",
        *(f"{round(np.median(x), -2):,.0f}" for x in (steps, steps + evaluation_steps)),
        f"{np.median(true_returns):.3g} ({true_returns.min():.3g})",
        ((reached > 0) & (true_returns < task.target)).sum(),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    header = ["Task, target", "Reached", "Training steps", "With evaluation", "True return (worst)"]
    with ProcessPoolExecutor() as pool:
        rows = (
            summarize_runs(task, list(pool.map(partial(measure_run, task), seeds)))
            for task in GYMNASIUM_TASKS.values()
        )
        print_table([*header, "False claims"], rows)
