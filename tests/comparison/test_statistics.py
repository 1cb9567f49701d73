from itertools import product
from math import inf, nan
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npgrad.comparison.result import Comparison, summarize_comparison
from npgrad.comparison.statistics import estimate_interquartile_mean, estimate_win_probability
from npgrad.comparison.tables import format_markdown


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=13))
def test_interquartile_mean_drops_a_quarter_from_each_end(values):
    kept = list(values)
    for _ in range(len(values) // 4):
        kept.remove(min(kept))
        kept.remove(max(kept))
    value, low, high = estimate_interquartile_mean([nan, *values])
    assert value == pytest.approx(fmean(kept))
    assert min(values) <= low <= value <= high <= max(values)


def test_too_few_samples_give_no_interval():
    np.testing.assert_equal(tuple(estimate_interquartile_mean([3.0])), (3, nan, nan))
    np.testing.assert_equal(tuple(estimate_interquartile_mean([nan])), (nan, nan, nan))
    np.testing.assert_equal(tuple(estimate_win_probability([2, 3], [1, nan])), (1, nan, nan))
    np.testing.assert_equal(tuple(estimate_win_probability([2], [nan])), (nan, nan, nan))


def test_interval_width_matches_asymptotic_variance():
    # n · Var of a normal sample's 25%-trimmed mean is its winsorized variance / (1 − 2 · 0.25)².
    quartile = 0.67449
    density = np.exp(-(quartile**2) / 2) / np.sqrt(2 * np.pi)
    variance = (0.5 - 2 * quartile * density + 0.5 * quartile**2) / 0.25
    samples = np.random.default_rng(0).normal(size=(20, 200))
    width = fmean(high - low for _, low, high in map(estimate_interquartile_mean, samples))
    assert width == pytest.approx(2 * 1.96 * np.sqrt(variance / 200), rel=0.07)


@given(st.lists(st.tuples(*[st.sampled_from([-inf, 0, 1, 2])] * 2), min_size=1, max_size=6))
def test_win_probability_matches_enumeration(pairs):
    first, second = zip(*pairs, strict=True)
    scores = [1 if x > y else 0.5 if x == y else 0 for x, y in product(first, second)]
    assert estimate_win_probability([*first, nan], [*second, nan]).value == pytest.approx(
        fmean(scores)
    )


def test_seeds_are_resampled_together():
    assert estimate_win_probability([1, 5, 9], [1, 5, 9]) == (0.5, 0.5, 0.5)


def create_comparison(target_return=10.0, **returns):
    """Return a comparison with target 10, and updates at 100, 200 and 300 steps."""
    options = {label: {"kl_limit": 0.1, "target_return": target_return} for label in returns}
    comparison = Comparison("Toy", {}, options, [0, 1, 2], 10.0)
    for label, seed in comparison.planned:
        if returns[label][seed] is None:
            comparison.failures[label, seed] = "a | b <c>"
            continue
        history = {
            "steps": [100, 200, 300],
            "seconds": [1.0, 2.0, 3.0],
            "recent_return": returns[label][seed],
            "reached": ["likeliest" * (9 < value < 99) for value in returns[label][seed]],
            "kl_limit": [0.1] * 3,
            "kl": [0.0, 0.2, 0.3],
            "status": ["constant_advantages", "accepted", "accepted"],
            "backtracks": [0, 4, 1],
        }
        comparison.records[label, seed] = {
            "history": {k: np.array(v) for k, v in history.items()},
            "normalizer": None,
            "theta": np.zeros(2),
        }
    return comparison


def test_unreached_target_counts_as_infinite_time():
    steady = [[0, 0, 10], [0, 0, 11], [0, 10, 6]]
    unconfirmed = [[0, 10, 12], [99, 0, 0], None]  # evaluation did not confirm the 99
    comparison = create_comparison(steady=steady, unconfirmed=unconfirmed)
    summary = comparison.summary()
    first, second = summary["methods"]
    assert comparison.to_target("unconfirmed").tolist() == [200, inf, inf]
    assert (first["reached"], first["steps_to_target"], first["seconds_to_target"]) == (3, 300, 3)
    assert (second["runs"], second["reached"], second["steps_to_target"]) == (2, 1, inf)
    assert (first["return"]["value"], second["return"]["value"]) == (9, 6)
    assert (second["kl_violations"], second["backtracks"], second["steps"]) == (2, 5, 300)
    assert summary["pairs"][0]["fewer_steps"]["value"] == pytest.approx(6.5 / 9)
    assert summary["pairs"][0]["higher_return"]["value"] == pytest.approx(3 / 6)
    assert "1 of 3 - -" in " ".join(str(comparison).split())


def test_markdown_escapes_labels_and_lists_method_without_runs():
    markdown = format_markdown(
        summarize_comparison(create_comparison(**{"*a*": [None] * 3, "b": [None] * 3}))
    )
    assert r"| \*a\* | 0 |" in markdown
    assert r"| \*a\* | 0 of 3 |" in markdown
    assert r"| a \| b \<c> |" in markdown
    assert r"| \*a\* | b | - | - |" in markdown


def test_threshold_time_is_the_learning_curves_crossing():
    comparison = create_comparison(None, a=[[0, 20, 40], [0, 5, 10], [0, 2, 4]])
    (method,) = comparison.summary()["methods"]
    assert comparison.to_target("a").tolist() == [150, 300, inf]
    assert method["steps_to_target"] == pytest.approx(100 + 100 * 10 / 9)  # the mean is 0, 9, 18


def test_kl_violation_fraction_excludes_updates_without_a_step():
    summary = create_comparison(a=[[0, 0, 0]] * 3).summary()
    (method,) = summary["methods"]
    assert (method["updates_without_step"], method["kl_violation_fraction"]) == (1, 1)
    assert summary["findings"][0].startswith("3 of the 9 updates took no step.")
