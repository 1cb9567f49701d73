"""Constants, timing and table output for the benchmarks."""

import time

import numpy as np

import npgrad

TARGET_RETURNS = {"CartPole-v1": 475, "Acrobot-v1": -100, "Pendulum-v1": -200}
FIRST_SEED = 200  # settings were tuned on seeds from 1000 up, and the tests use 0 to 9


def print_table(header, rows):
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def time_call(function, *arguments, **keywords):
    """Call `function`, and return the elapsed seconds and its result."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - start, result


def measure_median_seconds(*functions, repeats=5):
    """Return each function's median seconds. Calls are interleaved, so load affects all equally."""
    return np.median(
        [[time_call(function)[0] for function in functions] for _ in range(repeats)], axis=0
    )


def compute_interquartile_mean(values):
    """Return the interquartile mean of `values` along the last axis.

    Run lengths are multiples of the batch size, so their median is too coarse an estimate.
    """
    quarter = np.shape(values)[-1] // 4
    return np.sort(values)[..., quarter : np.shape(values)[-1] - quarter].mean(axis=-1)


def create_random_update(state_count, hidden, action_count, feature_count=4, dtype=np.float64):
    """Return a categorical tanh policy, its θ, and a batch of random states and advantages."""
    rng = np.random.default_rng(0)
    policy = npgrad.Policy(
        npgrad.mlp(feature_count, hidden, action_count), npgrad.Categorical(action_count)
    )
    theta, obs = policy.init(rng, dtype), rng.standard_normal((state_count, feature_count), dtype)
    batch = npgrad.Batch(obs, policy.sample(theta, obs, rng), rng.standard_normal(state_count))
    return policy, theta, batch
