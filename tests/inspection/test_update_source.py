"""`inspect_update` selects the requested update, and reproduces it exactly."""

import numpy as np
import pytest

import npgrad
from npgrad.inspection.inspect_update import inspect_update

ENV_ID = "Pendulum-v1"
SMALL_OPTIONS = {"hidden": (4,), "num_envs": 4, "seed": 3, "warmup_steps": 200}
LARGE_STEP_OPTIONS = SMALL_OPTIONS | {"batch_steps": 80, "kl_limit": 0.5, "damping": 1e-3}


def inspect_line_search(source, **options):
    return inspect_update(source, sections="line_search", **options)


def collect_updates(**options):
    updates = []
    npgrad.train(ENV_ID, callback=updates.append, steps=2000, **options)
    return updates


@pytest.fixture(scope="module")
def updates():
    return collect_updates(**LARGE_STEP_OPTIONS)


def test_every_source_reports_the_same_trials(updates):
    expected, run = updates[4], updates[-1].run
    for inspection in (
        inspect_line_search(expected),
        inspect_line_search(ENV_ID, update="5", **LARGE_STEP_OPTIONS),
        inspect_line_search(run, update=5),
        inspect_line_search(
            expected.policy, theta=expected.theta, batch=expected.batch, kl_limit=0.5, damping=1e-3
        ),
    ):
        assert inspection.line_search.trials == expected.report.trials
        step = inspection.line_search.trials[-1].fraction * inspection.line_search.path.step
        np.testing.assert_allclose(expected.theta + step, expected.theta_new)


def test_environment_is_trained_to_the_requested_update(updates):
    assert (
        inspect_line_search(ENV_ID, update=1, **LARGE_STEP_OPTIONS).report.trials
        == updates[0].report.trials
    )


def test_backtracked_selects_the_first_update_with_a_rejected_trial(updates):
    first = next(update for update in updates if update.report.backtracks)
    for inspection in (
        inspect_line_search(ENV_ID, update="Backtracked", **LARGE_STEP_OPTIONS),
        inspect_line_search(first.run, update="backtracked"),
    ):
        assert inspection.report.trials == first.report.trials
        assert inspection.title.endswith(f"update {first.run.updates}")


def test_rejected_update_with_fisher_subsample_keeps_its_trials_and_path():
    updates = collect_updates(**LARGE_STEP_OPTIONS, fisher_states=10, max_trials=1)
    rejected = next(update for update in updates if not update.report.accepted)
    inspection = inspect_line_search(rejected.run, update="rejected")
    assert inspection.line_search.trials == rejected.report.trials
    path = inspection.line_search.path
    assert path.kl[path.fractions == 1] == pytest.approx(rejected.report.trials[0].kl)


def test_next_update_uses_the_runs_options_unless_overridden(updates):
    run = updates[-1].run
    default, damped = inspect_line_search(run), inspect_line_search(run, damping="10")
    assert (default.kl_limit, default.damping, damped.damping) == (0.5, 1e-3, 10)
    assert 80 <= default.states < 84
    # ½ Δᵀ(F + λI)Δ = δ bounds the length of the full step.
    assert np.square(damped.report.full_step).sum() <= 2 * 0.5 / 10
    assert np.square(default.report.full_step).sum() > 2 * 0.5 / 10


def test_replay_raises_if_it_diverges_from_the_history(updates):
    resumed = npgrad.train(ENV_ID, resume=updates[1].run, steps=1000)
    assert inspect_line_search(resumed, update=2).report.trials == updates[1].report.trials
    with pytest.raises(npgrad.RunError, match=r"diverges .* at update 3"):
        inspect_line_search(resumed, update=4)


@pytest.mark.parametrize("algo", ["npg", "ppo", "reinforce", "ddpg"])
def test_path_follows_the_step_taken_if_there_is_no_line_search(algo):
    batch_options = {"episodes": 1} if algo == "reinforce" else {"batch_steps": 20}
    inspection = inspect_update(ENV_ID, algo=algo, damping=0.5, **SMALL_OPTIONS, **batch_options)
    path = inspection.line_search.path
    assert (inspection.line_search.trials, inspection.damping) == ((), 0.5)
    assert (inspection.line_search.kl_limit is not None) == (algo == "npg")
    assert path.kl[path.fractions == 1] == pytest.approx(inspection.report.kl)
    assert (inspection.solvers is None) == (algo == "ddpg")
    assert "5. The step" in str(inspection)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("env", {"update": 0}, "update must be"),
        ("env", {"sections": "colors"}, "sections must be"),
        ("env", {"algo": "ppo", "damping": -1}, "damping must be"),
        ("env", {"algo": "ppo", "solver": "cg"}, "does not apply"),
        ("env", {"algo": "npg", "update": "backtracked"}, "no line search"),
        ("env", {"env": ENV_ID}, "applies to a Run"),
        ("run", {"update": 999}, "update 999 does not exist"),
        ("run", {"update": 2, "damping": 1}, "original options"),
        ("run", {"hidden": 8}, "cannot change"),
        ("run", {"algo": "ppo"}, "cannot change"),
        ("run", {"env": "CartPole-v1"}, "was trained on"),
        ("update", {"damping": 1}, "update.policy"),
        ("update", {"update": 1}, "applies to"),
        ("policy", {}, "passed together"),
    ],
)
def test_invalid_argument_raises_with_the_cause(updates, source, options, message):
    last = updates[-1]
    sources = {"env": ENV_ID, "run": last.run, "update": last, "policy": last.policy}
    with pytest.raises(npgrad.InputError, match=message):
        inspect_update(sources[source], **options)


def test_backtracked_raises_if_no_update_backtracks():
    with pytest.raises(npgrad.RunError, match="none backtracked"):
        inspect_line_search(
            ENV_ID, update="backtracked", steps=400, **(LARGE_STEP_OPTIONS | {"damping": 1e3})
        )
