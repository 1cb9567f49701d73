"""Measure how often `check_estimator` fails unbiased and biased estimators.

Each noise distribution is checked unchanged, multiplied by 1.2, and with 0.2 added to its first
entry. A cell counts passes, failures and inconclusive verdicts. `diagnosed` counts the biased
estimators whose reported cause is correct. False positives at the default rate are too rare to
count, so `at 0.2` counts them at false_alarm=0.2, with 4,000 draws and no early pass.

`--heavy-tails` checks only unbiased estimators with heavy tails or rare outcomes, with the default
options. `--reinforce` checks policy gradient estimators on an exact problem.
"""

import argparse
import time
from collections import Counter

import numpy as np

import npgrad
from npgrad.base.text_tables import format_table

LINEAR_MEANS = np.linspace(-1, 1, 10)
RARE_PROBABILITIES = np.geomspace(0.5, 1e-6, 10)


def create_rare_event(period):
    """Return a distribution with mean 1: unit Gaussian noise, plus `period` once in `period`."""
    return np.ones(1), lambda rng, shape, _: rng.normal(period * (rng.random(shape) < 1 / period))


# Each value is the exact mean, and a function of (rng, shape, mean) that samples unbiased draws.
HEAVY_TAILS = {
    "Student's t, 1.5 degrees": (
        np.ones(1),
        lambda rng, shape, mean: mean + rng.standard_t(1.5, shape),
    ),
    "log-normal, σ = 2": (np.ones(1), lambda rng, shape, _: rng.lognormal(-2, 2, shape)),
    "log-normal, σ = 3": (np.ones(1), lambda rng, shape, _: rng.lognormal(-4.5, 3, shape)),
    "Pareto, α = 1.5": (np.ones(1), lambda rng, shape, _: 0.5 * rng.pareto(1.5, shape)),
    "Pareto, α = 1.1": (np.ones(1), lambda rng, shape, _: 0.1 * rng.pareto(1.1, shape)),
    **{f"event of 1 in {n:,}": create_rare_event(n) for n in (2000, 6400, 20_000)},
}
DISTRIBUTIONS = {
    "Gaussian": (LINEAR_MEANS, lambda rng, shape, mean: mean + rng.normal(size=shape)),
    "one entry": (np.ones(1), lambda rng, shape, mean: mean + rng.normal(size=shape)),
    "2,000 entries": (
        np.linspace(-1, 1, 2000),
        lambda rng, shape, mean: mean + rng.uniform(-1, 1, shape),
    ),
    "exact = 0": (0 * LINEAR_MEANS, lambda rng, shape, _: rng.normal(size=shape)),
    "float32": (LINEAR_MEANS, lambda rng, shape, mean: np.float32(mean + rng.normal(size=shape))),
    "half without variance": (
        LINEAR_MEANS,
        lambda rng, shape, mean: mean + (mean > 0) * rng.normal(size=shape),
    ),
    "Student's t, 3 degrees": (
        LINEAR_MEANS,
        lambda rng, shape, mean: mean + 0.3 * rng.standard_t(3, shape),
    ),
    "log-normal, σ = 1": (
        LINEAR_MEANS,
        lambda rng, shape, mean: mean * rng.lognormal(-0.5, 1, shape),
    ),
    "event of 1 in 10": (
        LINEAR_MEANS,
        lambda rng, shape, mean: mean * 10 * (rng.random(shape) < 0.1),
    ),
    "rare entries": (RARE_PROBABILITIES, lambda rng, shape, mean: 1.0 * (rng.random(shape) < mean)),
    "event of 1 in 100": create_rare_event(100),
    "event of 1 in 1,000": create_rare_event(1000),
}
REINFORCE_OPTIONS = {
    "with γᵗ": {},
    "whole return": {"returns": "whole"},
    "without γᵗ": {"returns": "to_go"},
    "standardized": {"standardize": True},
}


def generate_draws(distribution, seed, factor, shift):
    """Yield draws, which are sampled in batches for speed."""
    (exact, sample), rng = distribution, np.random.default_rng(seed)
    while True:
        rows = factor * sample(rng, (500, len(exact)), exact)
        rows[:, 0] += shift
        yield from rows


def run_checks(distribution, seed_count, factor=1.0, shift=0.0, **options):
    generators = (generate_draws(distribution, seed, factor, shift) for seed in range(seed_count))
    return [
        npgrad.check_estimator(generator.__next__, distribution[0], **options)
        for generator in generators
    ]


def format_verdict_counts(reports):
    counts = Counter(report.verdict for report in reports)
    return ", ".join(str(counts[verdict]) for verdict in ("pass", "fail", "inconclusive"))


def measure_distribution(name, seed_count):
    distribution = DISTRIBUTIONS[name]
    unbiased = run_checks(distribution, seed_count)
    scaled = run_checks(distribution, seed_count // 5, factor=1.2)
    shifted = run_checks(distribution, seed_count // 5, shift=0.2)
    diagnosed_count = sum("constant factor" in report.rows[0].cause for report in scaled)
    diagnosed_count += sum("a wrong direction:" in report.rows[0].cause for report in shifted)
    options = {"false_alarm": 0.2, "tolerance": 1e-9, "min_draws": 500, "max_draws": 4000}
    high_rate_reports = run_checks(distribution, seed_count, **options)
    return (
        name,
        format_verdict_counts(unbiased),
        int(np.median([report.draws for report in unbiased])),
        sum(report.verdict == "fail" for report in high_rate_reports),
        format_verdict_counts(scaled),
        format_verdict_counts(shifted),
        diagnosed_count,
    )


def measure_reinforce(name, seed_count):
    options = REINFORCE_OPTIONS[name]

    def check_seed(seed):
        rng = np.random.default_rng(seed)
        mdp = npgrad.exact.random_mdp(rng, states=4, gamma=0.8, ending=0.3)
        policy, collector = mdp.make_policy(), npgrad.Collector(mdp.env(50), seed=seed)
        theta = policy.init(rng)

        def draw():
            rollout = collector.collect(policy, theta, episodes=50)
            return npgrad.reinforce_gradient(policy, theta, rollout, gamma=0.8, **options)

        return npgrad.check_estimator(draw, mdp.gradient(policy, theta), max_draws=4000)

    reports = [check_seed(seed) for seed in range(seed_count)]
    medians = np.median([(report.draws, report.scale, report.cosine) for report in reports], axis=0)
    return name, format_verdict_counts(reports), *medians


def main(seeds, reinforce, heavy_tails):
    start_time = time.process_time()
    if reinforce:
        header = ["estimator", "verdicts", "draws", "scale", "cosine"]
        rows = [measure_reinforce(name, seeds) for name in REINFORCE_OPTIONS]
    elif heavy_tails:
        header = ["noise", "unbiased"]
        rows = [
            (name, format_verdict_counts(run_checks(distribution, seeds)))
            for name, distribution in HEAVY_TAILS.items()
        ]
    else:
        header = ["noise", "unbiased", "draws", "at 0.2", "times 1.2", "one entry off", "diagnosed"]
        rows = [measure_distribution(name, seeds) for name in DISTRIBUTIONS]
    print(format_table(header, rows))
    print(f"{time.process_time() - start_time:.0f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--reinforce", action="store_true")
    parser.add_argument("--heavy-tails", action="store_true")
    main(**vars(parser.parse_args()))
