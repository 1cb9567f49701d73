"""`given_step` on the steps of an independent TRPO, with and without injected bugs."""

import numpy as np
import pytest

import npgrad
from npgrad.plots.style import import_pyplot
from tests.inspection.reference_trpo import OPTIONS, compute_reference_step, make_problem


def diagnose_step(case, theta_new, **options):
    options = OPTIONS | options
    return npgrad.inspect_update(*case, theta_new=theta_new, sections=[], **options).given_step


@pytest.mark.parametrize("is_gaussian", [False, True])
def test_correct_step_passes_with_accurate_measurements(is_gaussian):
    policy, theta, batch = case = make_problem(0, is_gaussian)
    theta_new = compute_reference_step(*case)
    diagnosis, g = diagnose_step(case, theta_new), npgrad.policy_gradient(*case)
    assert diagnosis
    assert diagnosis.departures == ()
    assert "is TRPO's step" in str(diagnosis)
    assert diagnosis.kl == pytest.approx(policy.kl(theta, theta_new, batch.obs).mean(), 1e-4)
    cosine = g @ (theta_new - theta) / np.linalg.norm(g) / np.linalg.norm(theta_new - theta)
    assert np.cos(np.radians(diagnosis.angle_to_gradient)) == pytest.approx(cosine, 1e-4)
    # The first trial passed, so nothing shows whether there was a line search.
    assert diagnosis.fraction == pytest.approx(1, 1e-4)
    assert "no line search" in diagnosis.untested


@pytest.mark.parametrize(
    "bugs",
    [
        ["downhill"],
        ["plain gradient"],
        ["other CG iterations"],
        ["other damping"],
        ["KL averaged over dimensions"],
        ["KL summed over states"],
        ["damping left out of β"],
        ["sampled Fisher", "missing 2 in β"],
    ],
    ids=str,
)
def test_given_step_names_each_departure(bugs):
    case = make_problem(1, True)
    diagnosis = diagnose_step(case, compute_reference_step(*case, *bugs))
    assert not diagnosis
    assert list(diagnosis.departures) == bugs
    assert all(f"{bug}: " in str(diagnosis) for bug in bugs)


def make_log_std_problem(advantage):
    """Return a case whose step moves only log σ, where both KLs have a closed form.

    The full step is ±√δ. With u = ±2√δ, KL(old ‖ theta_new) = (u + e⁻ᵘ − 1) / 2, which exceeds δ if
    σ shrinks. The reversed KL exceeds δ if σ grows.
    """
    policy = npgrad.Policy([npgrad.Dense(1, 2, bias=False)], npgrad.Gaussian(1))
    advantages = advantage * np.array([1, 1, -1, -1])
    return policy, np.zeros(2), npgrad.Batch(np.ones((4, 1)), [[1], [-1], [0], [0]], advantages)


@pytest.mark.parametrize(
    ("advantage", "fraction", "delta", "departures"),
    [
        (1, 1, 0.04, ()),
        (-1, 0.8, 0.04, ()),
        (1, 0.8, 0.04, ("KL reversed",)),
        (-1, 0.5, 0.04, ("other shrink factor",)),
        (-1, 1, 0.04, ("ambiguous",)),  # no line search, or the KL reversed
        (-1, 0.8, 1.0, ("rejected trial kept",)),  # the KL is 1.18; reversed, trial 1 passes
        (1, 0.61, 0.04, ("unexplained",)),
        (1, 0, 0.04, ("no step",)),
    ],
)
def test_line_search_departures_are_diagnosed_separately(advantage, fraction, delta, departures):
    theta_new = [0, advantage * fraction * delta**0.5]
    diagnosis = diagnose_step(make_log_std_problem(advantage), theta_new, kl_limit=delta, damping=0)
    assert diagnosis.departures == departures
    assert diagnosis.direction == ("matches" if fraction else "not judged")
    assert (("KL reversed",) in diagnosis.candidates) == ("ambiguous" in departures)


def test_step_from_different_advantages_is_unexplained():
    policy, theta, batch = case = make_problem(2, False)
    advantages = np.roll(batch.advantages, 1) + batch.advantages
    other_batch = npgrad.Batch(batch.obs, batch.actions, advantages)
    diagnosis = diagnose_step(case, compute_reference_step(policy, theta, other_batch))
    assert (diagnosis.departures, diagnosis.direction) == (("unexplained",), "unexplained")


@pytest.mark.parametrize(
    ("theta_new", "options", "message"),
    [
        ([0.0], {}, "theta_new"),
        ([0, np.nan], {}, "NaN"),
        ("weights", {}, "must be an array"),
        ([0, 1], {"algo": "penalty"}, "'trpo' or 'npg'"),
        ([0, 1], {"algo": "npg", "step_size": 0.1}, "step_size"),
        ([0, 1], {"fisher_states": 2}, "random"),
    ],
)
def test_invalid_theta_new_raises_with_the_cause(theta_new, options, message):
    with pytest.raises(npgrad.InputError, match=message):
        diagnose_step(make_log_std_problem(1), theta_new, **options)


def test_geometry_figure_draws_the_reported_angle_and_the_given_step():
    case = make_problem(0, False)
    theta_new = case[1] + 0.1 * (g := npgrad.policy_gradient(*case))
    inspection = npgrad.inspect_update(*case, theta_new=theta_new, sections="geometry")
    plane, ax = inspection.geometry, npgrad.plot_inspection(inspection, "geometry")[0]
    assert plane.given.point == pytest.approx([0.1 * np.linalg.norm(g), 0], abs=1e-6)
    assert plane.taken.gain == pytest.approx(inspection.report.gain, 1e-3)
    ax.apply_aspect()
    dx, dy = ax.transData.transform(plane.natural) - ax.transData.transform((0, 0))
    assert np.degrees(np.arctan2(dy, dx)) == pytest.approx(plane.angle)
    assert any("the given step" in text.get_text() for text in ax.figure.legends[0].texts)
    import_pyplot().close(ax.figure)
