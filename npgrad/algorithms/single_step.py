"""One step of NPG, TRPO or the penalty method on a Batch, for a custom training loop."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from npgrad.algorithms.algorithm import StepBatches
from npgrad.algorithms.natural_gradient import NaturalGradient
from npgrad.algorithms.npg import NPG
from npgrad.algorithms.penalty import Penalty
from npgrad.algorithms.report import Report
from npgrad.algorithms.surrogate import Surrogate
from npgrad.algorithms.trpo import TRPO
from npgrad.base.blas_threads import limit_blas_threads
from npgrad.base.errors import InputError
from npgrad.base.timing import measure_phases
from npgrad.base.types import Array
from npgrad.estimation.batch import Batch
from npgrad.estimation.estimator import Estimator
from npgrad.fisher.solve import estimate_update_work
from npgrad.policies.policy import Policy

OptionalGenerator = np.random.Generator | None
# Options of collection, estimation and train's heuristics. None affects a step on a Batch.
BATCH_OPTIONS = {
    *Estimator.get_option_names(),
    *StepBatches.get_option_names(),
    "novelty",
    "throttle_kl",
}


def trpo_step(
    policy: Policy, theta: Array, batch: Batch, rng: OptionalGenerator = None, **options: Any
) -> tuple[Array, Report]:
    """Take one step of TRPO on a batch.

    Parameters
    ----------
    policy : Policy
    theta : (P,) array
        The parameters of the policy that collected the batch.
    batch : Batch
    rng : numpy.random.Generator, optional
        Required only with `fisher_states`.
    **options
        Those of `TRPO` that concern the step, such as `kl_limit`, `damping` and `solver`.

    Returns
    -------
    theta : (P,) array
    report : Report

    Examples
    --------
    >>> import numpy as np, npgrad
    >>> policy = npgrad.Policy([npgrad.Dense(1, 1, bias=False)], npgrad.Bernoulli())
    >>> batch = npgrad.Batch(obs=[[1.0], [1.0]], actions=[0, 1], advantages=[-1, 1])
    >>> theta, report = npgrad.trpo_step(policy, np.zeros(1), batch, kl_limit=0.02, damping=0)
    >>> theta.round(3), round(report.kl, 4)
    (array([0.4]), 0.0199)
    """
    return take_single_step(create_step_algorithm(TRPO, options), policy, theta, batch, rng)


def npg_step(
    policy: Policy, theta: Array, batch: Batch, rng: OptionalGenerator = None, **options: Any
) -> tuple[Array, Report]:
    """Take one step of the natural policy gradient on a batch.

    Parameters
    ----------
    policy, theta, batch, rng
        As for `trpo_step`.
    **options
        Those of `NPG` that concern the step.

    Returns
    -------
    theta : (P,) array
    report : Report
    """
    return take_single_step(create_step_algorithm(NPG, options), policy, theta, batch, rng)


def penalty_step(
    policy: Policy, theta: Array, batch: Batch, rng: OptionalGenerator = None, **options: Any
) -> tuple[Array, Report]:
    """Take one step of the penalty method on a batch.

    Parameters
    ----------
    policy, theta, batch, rng
        As for `trpo_step`.
    **options
        Those of `Penalty` that concern the step.

    Returns
    -------
    theta : (P,) array
    report : Report
    """
    return take_single_step(create_step_algorithm(Penalty, options), policy, theta, batch, rng)


def create_step_algorithm(
    algorithm_class: type[NaturalGradient], options: Mapping[str, Any]
) -> NaturalGradient:
    """Return the algorithm with these options. Raise InputError for any of BATCH_OPTIONS."""
    if unused := BATCH_OPTIONS & options.keys():
        raise InputError(f"{min(unused)} does not apply to a step on a Batch")
    return algorithm_class.from_keywords(options)


def take_single_step(
    algorithm: NaturalGradient, policy: Policy, theta: Array, batch: Batch, rng: OptionalGenerator
) -> tuple[Array, Report]:
    """Return the new θ (P,) and a report with the duration of each phase."""
    if rng is None and algorithm.fisher_states:
        raise InputError(
            f"fisher_states={algorithm.fisher_states} draws a random subsample, but rng is None; "
            "pass rng= too"
        )
    with (
        measure_phases() as seconds,
        limit_blas_threads(estimate_update_work(algorithm.solver, len(batch), policy.size)),
    ):
        surrogate = Surrogate(policy, theta, batch, algorithm.bonus)
        theta, _, report = algorithm.step(surrogate, {}, rng or np.random.default_rng(0))
    return theta, replace(report, seconds=seconds)
