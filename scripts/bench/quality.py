"""Compare two presets' final returns on larger tasks. Requires Box2D and MuJoCo."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import FIRST_SEED, print_table

import npgrad

TOTAL_STEPS = {
    "LunarLander-v3": 300_000,
    "InvertedDoublePendulum-v5": 100_000,
    "Reacher-v5": 200_000,
    "Hopper-v5": 300_000,
    "Swimmer-v5": 200_000,
}
PRESETS, SEEDS = ["auto", "textbook"], range(FIRST_SEED, FIRST_SEED + 3)


def measure_final_return(env_id, preset, seed):
    run = npgrad.train(env_id, preset=preset, seed=seed, steps=TOTAL_STEPS[env_id])
    return npgrad.evaluate(run, episodes=30).mean_return


def format_median_and_range(futures):
    values = [future.result() for future in futures]
    return f"{np.median(values):.4g} ({min(values):.4g} to {max(values):.4g})"


def measure_row(pool, env_id):
    futures = [
        [pool.submit(measure_final_return, env_id, preset, seed) for seed in SEEDS]
        for preset in PRESETS
    ]
    return [env_id, f"{TOTAL_STEPS[env_id]:,}", *map(format_median_and_range, futures)]


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print_table(
            ["Task", "Steps", *PRESETS], (measure_row(pool, env_id) for env_id in TOTAL_STEPS)
        )
