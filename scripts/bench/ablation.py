"""Measure each heuristic and each derived default. A row changes one option of preset "auto"."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
from common import FIRST_SEED, print_table
from learning_curves import TASKS, parse_options, score_run

CLASSIC = ["Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
# The common options, the change, and the tasks on which it can matter.
CHANGES = [
    ("", "normalize=off", CLASSIC),
    ("", "novelty=0", CLASSIC),
    ("", "stagger=false", CLASSIC),
    ("", "batch_steps=1000", CLASSIC),
    ("", "batch_steps=4000", CLASSIC),
    ("", "critic=mlp", CLASSIC),
    ("", "log_barrier=0", ["FrozenLake-v1", "MountainCar-v0"]),
    ("", "hidden=16", ["Taxi-v4", "CliffWalking-v1"]),
    ("algo=ppo", "throttle_kl=0", ["Pendulum-v1", "FrozenLake-v1"]),
    ("algo=ppo", "learning_rate=0.003", ["FrozenLake-v1"]),
]
EVALUATION_COUNT = 8  # for each learning curve

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    with ProcessPoolExecutor() as pool:

        @cache
        def measure_scores(name, options):
            """Return the mean and the final normalized return, each averaged over the seeds."""
            task = TASKS[name]._replace(evaluation_interval=TASKS[name].steps // EVALUATION_COUNT)
            scores = pool.map(partial(score_run, task, parse_options(options)), seeds)
            return np.mean([(score.mean_return, score.final_return) for score in scores], axis=0)

        def measure_row(common, change, names):
            changed = f"{common} {change}".strip()
            before, after = (
                np.array([measure_scores(name, options) for name in names])
                for options in (common, changed)
            )
            worst = np.argmax(before[:, 0] - after[:, 0])
            return [
                f"`{changed}`",
                *(f"{before[:, i].mean():.2f} → {after[:, i].mean():.2f}" for i in (0, 1)),
                f"{names[worst]}: {before[worst, 0]:.2f} → {after[worst, 0]:.2f}",
            ]

        header = ["Change", "Mean return", "Final return", "The task that loses most"]
        print_table(header, (measure_row(*entry) for entry in CHANGES))
