"""check_estimator on estimators whose mean is known, and the route to an unbiased ∇J."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad import InputError, check_estimator
from npgrad.check.running_moments import RunningMoments

EXACT_MEAN = np.array([3.0, -4.0, 0.0, 1.0])


def create_noisy_estimator(mean, sigma=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return lambda: mean + sigma * rng.standard_normal(np.shape(mean))


@given(st.integers(0, 1000), st.integers(1, 29))
def test_running_moments_match_numpy_after_two_updates(seed, split_index):
    rows, moments = np.random.default_rng(seed).normal(1e6, size=(30, 3)), RunningMoments(3)
    moments.add(rows[:split_index])
    moments.add(rows[split_index:])
    assert np.allclose(moments.mean, rows.mean(axis=0), rtol=1e-12)
    assert np.allclose(moments.variance, rows.var(axis=0, ddof=1), rtol=1e-7)
    assert np.array_equal(moments.ranges, np.ptp(rows, axis=0))


@pytest.mark.parametrize("unit", [1.0, 1e-200, 1e200])
def test_unbiased_estimator_passes_in_any_units(unit):
    report = check_estimator(create_noisy_estimator(unit * EXACT_MEAN, unit), unit * EXACT_MEAN)
    assert report
    assert f"above {report.resolution:.2g} of the largest" in repr(report)
    assert np.allclose(report.standard_error / unit, report.draws**-0.5, rtol=0.1)
    assert abs(report.scale - 1) < 4 * report.scale_error
    assert report.cosine > 0.999


@pytest.mark.parametrize(
    ("mean", "cause"),
    [
        (2 * EXACT_MEAN, "a constant factor"),
        (-EXACT_MEAN, "a constant factor"),
        (0 * EXACT_MEAN, "the mean is indistinguishable from zero"),
        (EXACT_MEAN + np.array([0, 0, 2, 0]), "a wrong direction"),
        (2 * EXACT_MEAN + np.array([0, 0, 1, 0]), "a wrong direction"),
    ],
)
def test_estimator_distinguishes_scale_from_direction_errors(mean, cause):
    report = check_estimator(create_noisy_estimator(mean), EXACT_MEAN, max_draws=4000)
    assert not report
    assert report.failures[0].cause.startswith(cause)
    assert abs(report.scale - mean @ EXACT_MEAN / 26) < 4 * report.scale_error
    assert (abs(report.bias - (mean - EXACT_MEAN)) < 4 * report.standard_error).all()
    assert report.variance == pytest.approx(4, rel=0.1)


def test_estimator_cosine_is_corrected_for_noise():
    exact, offset = np.ones(1000), np.resize([0.75, -0.75], 1000)
    report = check_estimator(create_noisy_estimator(exact + offset, 10), exact, max_draws=100)
    assert report.cosine == pytest.approx(0.8, abs=0.05)  # the uncorrected cosine is about 0.62


def test_estimator_report_has_a_row_per_block():
    w, b = (
        create_noisy_estimator(EXACT_MEAN.reshape(2, 2)),
        create_noisy_estimator(3 * EXACT_MEAN, seed=1),
    )
    exact = {"w": EXACT_MEAN.reshape(2, 2), "b": [EXACT_MEAN, np.zeros(0)]}
    report = check_estimator(lambda: {"w": w(), "b": [b(), []]}, exact, max_draws=4000)
    causes = {row.name: row.cause.split(":")[0] for row in report.rows}
    assert causes == {"w": "", "b[0]": "a constant factor", "all blocks": "a wrong direction"}
    assert report.bias["w"].shape == (2, 2)


def test_noisy_estimator_is_inconclusive():
    report = check_estimator(create_noisy_estimator(EXACT_MEAN, 100), EXACT_MEAN, max_draws=300)
    assert report.verdict == "inconclusive"
    assert report.draws == 300
    assert not report
    assert "try max_draws=" in repr(report)


@pytest.mark.parametrize("zero", [0.0, 1e-17])
def test_zero_exact_value_uses_the_standard_deviation_as_scale(zero):
    assert "standard deviation" in repr(
        report := check_estimator(create_noisy_estimator(0.0), zero, tolerance=0.3)
    )
    assert report
    assert np.isnan(report.scale)
    assert (
        "exact value is zero"
        in check_estimator(create_noisy_estimator(1.0), zero, max_draws=1000).failures[0].cause
    )


def test_constant_estimator_passes_only_if_exact():
    assert check_estimator(lambda: np.float32(EXACT_MEAN / 3), EXACT_MEAN / 3, max_draws=100)
    assert check_estimator(lambda: 0, 0, max_draws=100)
    report = check_estimator(
        lambda: create_noisy_estimator(EXACT_MEAN / 3)(), EXACT_MEAN / 3, max_draws=100
    )
    assert report.verdict == "inconclusive"
    assert "every draw is the same" in report.rows[0].cause


@pytest.mark.parametrize(
    ("period", "exact"), [(2000, np.ones(1)), (5000, np.array([1.0, -2.0])), (3000, np.zeros(1))]
)
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(i, marks=pytest.mark.slow) for i in range(1, 10))]
)
def test_unbiased_estimator_with_a_rare_outcome_does_not_fail(period, exact, seed):
    rng, shape = np.random.default_rng(seed), (64_000, len(exact))
    draws = exact - 1 + rng.normal(period * (rng.random(shape) < 1 / period))
    assert check_estimator(iter(draws).__next__, exact).verdict != "fail"


def test_estimator_fails_only_after_max_draws():
    report = check_estimator(create_noisy_estimator(2 * EXACT_MEAN), EXACT_MEAN, max_draws=5000)
    assert (report.verdict, report.draws) == ("fail", 5000)
    assert "rarer than 1 in 500" in repr(report)
    assert (
        check_estimator(create_noisy_estimator(EXACT_MEAN), EXACT_MEAN, max_draws=5000).draws < 5000
    )


def test_estimator_may_reuse_its_buffer():
    buffer, draw = np.empty(4), create_noisy_estimator(EXACT_MEAN)
    reused = check_estimator(lambda: np.add(draw(), 0, out=buffer), EXACT_MEAN)
    assert repr(reused) == repr(check_estimator(create_noisy_estimator(EXACT_MEAN), EXACT_MEAN))


def test_estimator_false_positive_rate_holds_for_rare_entries():
    rng, exact = np.random.default_rng(0), np.geomspace(0.5, 1e-5, 8)
    options = {"false_alarm": 0.2, "tolerance": 1e-6, "min_draws": 100, "max_draws": 400}
    reports = [check_estimator(lambda: rng.random(8) < exact, exact, **options) for _ in range(40)]
    assert sum(report.verdict == "fail" for report in reports) <= 8


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.nan * EXACT_MEAN, "NaN"),
        (EXACT_MEAN[:2], "wrong shape"),
        ({"w": EXACT_MEAN}, "one of exact and"),
    ],
)
def test_malformed_draw_fails(value, cause):
    report = check_estimator(iter([EXACT_MEAN, EXACT_MEAN, value]).__next__, EXACT_MEAN)
    assert report.draws == 3
    assert cause in report.failures[0].cause
    assert cause in repr(report)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"draw": EXACT_MEAN}, "draw must be a function"),
        ({"draw": lambda: None}, "a draw must be .*real numbers"),
        ({"exact": [np.nan]}, "exact contains NaN"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"false_alarm": 1}, "false_alarm must be"),
        ({"max_draws": 5}, "max_draws must be"),
    ],
)
def test_check_estimator_rejects_invalid_input(arguments, message):
    with pytest.raises(InputError, match=message):
        check_estimator(
            **{"draw": create_noisy_estimator(EXACT_MEAN), "exact": EXACT_MEAN} | arguments
        )


def test_reinforce_is_unbiased_only_with_discounting_and_complete_episodes():
    rng = np.random.default_rng(0)
    mdp = npgrad.exact.random_mdp(rng, states=3, gamma=0.5, ending=0.5)
    policy, collector = mdp.make_policy(), npgrad.Collector(mdp.env(200), seed=0)
    theta = policy.init(rng)
    rollouts = [collector.collect(policy, theta, episodes=200) for _ in range(100)]

    def check(**options):
        draws = (
            npgrad.reinforce_gradient(policy, theta, r, gamma=0.5, **options) for r in rollouts
        )
        exact = mdp.gradient(policy, theta)
        return check_estimator(draws.__next__, exact, tolerance=0.5, max_draws=100)

    assert check()
    assert check(returns="to_go").verdict == "fail"
    with pytest.raises(InputError, match="learning_rate"):
        check(learning_rate=0.1)
    with pytest.raises(InputError, match="parts of episodes"):
        npgrad.reinforce_gradient(policy, theta, collector.collect(policy, theta, 400), gamma=0.5)
