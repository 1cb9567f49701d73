"""`inspect_update`: select an update, and compute each section of its analysis."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from npgrad.algorithms.npg import NPG
from npgrad.algorithms.trpo import TRPO
from npgrad.base.array_conversion import reject_foreign_theta, to_real_array
from npgrad.base.blas_threads import limit_blas_threads
from npgrad.base.errors import InputError, MemoryLimitError, require_shape
from npgrad.base.kinds import Choice
from npgrad.base.options import Options, parse_value
from npgrad.base.types import Array
from npgrad.envs.env_factory import EnvSource
from npgrad.estimation.batch import Batch
from npgrad.fisher.solve import estimate_update_work
from npgrad.inspection.convergence import measure_convergence
from npgrad.inspection.damping import sweep_damping
from npgrad.inspection.fisher_estimates import compare_fisher_estimates
from npgrad.inspection.fisher_spectrum import summarize_fisher
from npgrad.inspection.geometry import compute_geometry
from npgrad.inspection.given_step.diagnosis import diagnose_step
from npgrad.inspection.line_search import analyze_line_search
from npgrad.inspection.linear_system import (
    NO_STEP_REASONS,
    LinearSystem,
    SectionSkipped,
    format_skip_reason,
)
from npgrad.inspection.result import Inspection
from npgrad.inspection.solvers import compare_solvers
from npgrad.inspection.update_source import (
    UpdateSelector,
    UpdateSnapshot,
    compute_next_update,
    replay_update,
    snapshot_update,
    step_on_batch,
    train_to_update,
)
from npgrad.policies.policy import Policy
from npgrad.training.callback import Update
from npgrad.training.options import ALGORITHMS
from npgrad.training.resolve import flatten_keywords, get_algorithm_class
from npgrad.training.run import Run

SECTIONS: dict[str, Callable[[LinearSystem, dict[str, str]], Any]] = {
    "solvers": compare_solvers,
    "cg": measure_convergence,
    "fisher": summarize_fisher,
    "sampling": compare_fisher_estimates,
    "line_search": analyze_line_search,
    "turning": sweep_damping,
    "geometry": compute_geometry,
}
# LinearSystem needs these options, so they are accepted even if the algorithm lacks them.
SYSTEM_OPTIONS = ("damping", "kl_limit", "cg_iterations", "memory_limit")
DIAGNOSED_ALGORITHMS: dict[str, type[TRPO | NPG]] = {"trpo": TRPO, "npg": NPG}


def inspect_update(
    source: EnvSource | Run | Update | Policy,
    theta: Array | None = None,
    batch: Batch | None = None,
    *,
    theta_new: Array | None = None,
    update: int | str | None = None,
    sections: str | Iterable[str] = tuple(SECTIONS),
    env: EnvSource | None = None,
    callback: Callable[[Update], object] = lambda update: None,
    **options: Any,
) -> Inspection:
    """Analyze one update: its solvers, CG, F, estimates of F, line search and geometry.

    Parameters
    ----------
    source : environment, Run, Update or Policy
        Where the update comes from. An environment is trained up to `update`, by default the
        fifth. A Run takes its next update on a new batch, or with `update` is trained again up to
        that one. An Update is one that a callback of `train` received. A Policy takes one step.
    theta : (P,) array, optional
        With a Policy, the parameters that collected the batch.
    batch : Batch, optional
        With a Policy, the batch of the step.
    theta_new : (P,) array, optional
        With a Policy, the parameters after another implementation's step. The result's
        `given_step` compares it with the step of `algo`, "trpo" or "npg", for these options.
    update : int or str, optional
        An update number from 1, or "backtracked" or "rejected" for the first such update.
    sections : str or list of str
        Any of "solvers", "cg", "fisher", "sampling", "line_search", "turning" and "geometry".
    env : environment, optional
        With a Run, as for `evaluate`.
    callback : function, optional
        Called with each Update of the training that precedes the inspection.
    **options
        `train`'s. With a Policy, `algo` is "trpo", "npg" or "penalty", and the rest are its step's.

    Returns
    -------
    Inspection
        Print it for the tables.

    Examples
    --------
    >>> import npgrad
    >>> options = {"update": 1, "sections": "line_search", "kl_limit": 0.01}
    >>> npgrad.inspect_update("CartPole-v1", **options).line_search.trials[-1].verdict
    'accepted'
    """
    _validate_arguments(source, theta, batch, theta_new, update, env)
    names = sections.split(",") if isinstance(sections, str) else sections
    section_names = {parse_value("sections", Choice(SECTIONS), name) for name in names}
    selector = None if update is None else parse_value("update", UpdateSelector(), update)
    options = flatten_keywords(options)
    system_options = {name: options[name] for name in SYSTEM_OPTIONS if name in options}
    NPG(**system_options)  # validates the values before any training
    options = _filter_algorithm_options(source, options)

    if isinstance(source, Update):
        if conflicts := options.keys() - {"memory_limit"}:
            raise InputError(
                f"{min(conflicts)} cannot change in a completed update; to try another value, pass "
                "update.policy, update.theta and update.batch"
            )
        snapshot = snapshot_update(source)
    elif isinstance(source, Policy):
        assert batch is not None
        snapshot = step_on_batch(source, np.asarray(theta), batch, options)
        if theta_new is not None:
            snapshot = replace(snapshot, given_theta=_parse_theta_new(snapshot, theta_new))
    elif not isinstance(source, Run):
        snapshot = train_to_update(source, selector, {"theta": theta, **options}, callback)
    elif selector:
        snapshot = replay_update(source, selector, env, options, callback)
    else:
        snapshot = compute_next_update(source, env, options)

    defaults = {name: snapshot.options[name] for name in SYSTEM_OPTIONS if name in snapshot.options}
    with limit_blas_threads(
        estimate_update_work("inverse", len(snapshot.batch), snapshot.policy.size)
    ):
        return _compute_inspection(LinearSystem(snapshot, defaults | system_options), section_names)


def _validate_arguments(
    source: object, theta: Any, batch: Any, theta_new: Any, update: object, env: object
) -> None:
    """Raise InputError if an argument of `inspect_update` does not apply to `source`."""
    if isinstance(theta, str | Options | type):
        raise InputError(f"theta must be an array, not {theta!r}; pass the algorithm as algo=")
    received = f"but source is of type {type(source).__name__}"
    if update is not None and isinstance(source, Update | Policy):
        raise InputError(f"update= applies to an environment or a Run, {received}")
    if env is not None and not isinstance(source, Run):
        raise InputError(f"env= applies to a Run, {received}")
    if isinstance(source, Policy) != isinstance(batch, Batch) or (batch and theta is None):
        raise InputError(
            "a Policy, theta and a Batch must be passed together: "
            "inspect_update(policy, theta, batch)"
        )
    if theta is not None and isinstance(source, Update | Run):
        raise InputError(f"theta= applies to a Policy or an environment, {received}")
    if theta_new is not None and not isinstance(source, Policy):
        raise InputError(f"theta_new= applies to a Policy with theta and a Batch, {received}")
    reject_foreign_theta(theta)
    reject_foreign_theta(theta_new)


def _parse_theta_new(snapshot: UpdateSnapshot, theta_new: Any) -> Array:
    """Return `theta_new` (P,) in float64. Raise InputError if its step cannot be diagnosed."""
    if (algo := snapshot.options["algo"]) not in DIAGNOSED_ALGORITHMS:
        raise InputError(f"theta_new requires algo to be 'trpo' or 'npg', not {algo!r}")
    if snapshot.options.get("step_size"):
        raise InputError(
            "theta_new cannot be diagnosed with a fixed step_size; compare it with the result of "
            "npg_step instead"
        )
    if snapshot.options["fisher_states"]:
        raise InputError(
            "theta_new cannot be diagnosed with fisher_states, whose subsample is random"
        )
    array = to_real_array("theta_new", theta_new).astype(float)
    require_shape("theta_new", array, (snapshot.policy.size,))
    if not np.isfinite(array).all():
        raise InputError("theta_new must be finite, but contains NaN or infinity")
    return array


def _filter_algorithm_options(source: object, options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` without the SYSTEM_OPTIONS that the algorithm does not use."""
    run = source.run if isinstance(source, Update) else source
    run_options = run.options if isinstance(run, Run) else {}
    used_names: Collection[str] = run_options
    if not run_options or "algo" in options or run_options["algo"] in ALGORITHMS:
        merged = run_options | options
        algo = get_algorithm_class(merged)
        variant_names = merged.keys() & {"solver", "step_size"} & set(algo.get_option_names())
        rule = algo.from_keywords({name: merged[name] for name in variant_names})
        used_names = set(algo.get_option_names()) - rule.get_inactive_options().keys()
    return {k: value for k, value in options.items() if k in used_names or k not in SYSTEM_OPTIONS}


def _compute_inspection(system: LinearSystem, section_names: set[str]) -> Inspection:
    snapshot = system.snapshot
    results: dict[str, Any] = {}
    left_out: dict[str, str] = {}
    for name, compute_section in SECTIONS.items():
        try:
            results[name] = compute_section(system, left_out) if name in section_names else None
        except SectionSkipped as reason:
            left_out[name] = str(reason)
        except MemoryLimitError as error:
            left_out[name] = format_skip_reason(error)
    if snapshot.report.solver_status and snapshot.report.status not in NO_STEP_REASONS:
        results["angle"] = system.compute_angle_to_exact(snapshot.full_step)
        results["gain_fraction"] = system.compute_gain_fraction(snapshot.full_step)
    if snapshot.given_theta is not None:
        algo = DIAGNOSED_ALGORITHMS[snapshot.options["algo"]]
        algorithm = algo.from_keywords(
            {k: value for k, value in snapshot.options.items() if k in algo.get_option_names()}
        )
        results["given_step"] = diagnose_step(system, algorithm, snapshot.given_theta)
    return Inspection(
        title=snapshot.title,
        parameters=snapshot.policy.size,
        states=len(snapshot.batch),
        dtype=snapshot.theta.dtype.name,
        options=snapshot.options,
        aids=snapshot.aids,
        report=snapshot.report,
        damping=system.damping,
        kl_limit=system.kl_limit,
        cg_iterations=system.cg_iterations,
        left_out=left_out,
        **results,
    )
