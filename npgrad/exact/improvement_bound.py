"""The lower bound on a new policy's return (Schulman et al., 2015), and the step it guarantees."""

from typing import Any

import numpy as np

from npgrad.algorithms.report import Report
from npgrad.algorithms.single_step import penalty_step
from npgrad.algorithms.surrogate import surrogate
from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.exact.mdp import TabularMDP
from npgrad.policies.policy import Policy


def penalty_coefficient(mdp: TabularMDP, policy: Policy, theta: Array) -> float:
    """Return the coefficient of the KL penalty in TRPO's lower bound on the return.

    Parameters
    ----------
    mdp : TabularMDP
        A problem with γ < 1.
    policy : Policy
        A policy that takes the problem's `features`.
    theta : (P,) array
        The policy's parameters.

    Returns
    -------
    float
        C = 4εγ / (1 − γ)², with ε = max |A(s, a)| over the available actions.
    """
    if mdp.gamma == 1:
        raise InputError("the lower bound requires mdp.gamma < 1, got 1, at which C is infinite")
    advantages = mdp.advantages(mdp.probabilities(policy, theta))
    epsilon = float(np.abs(advantages[mdp.available]).max())
    return 4 * epsilon * mdp.gamma / (1 - mdp.gamma) ** 2


def lower_bound(mdp: TabularMDP, policy: Policy, theta: Array, theta_new: Array) -> float:
    """Return TRPO's lower bound on a new policy's return: L(θ′) − C · maxₛ KL(θ ‖ θ′) ≤ J(θ′).

    Parameters
    ----------
    mdp : TabularMDP
        A problem with γ < 1.
    policy : Policy
        A policy that takes the problem's `features`.
    theta, theta_new : (P,) array
        The old parameters θ and the new θ′.

    Returns
    -------
    float
        The bound. At θ′ = θ it equals J(θ).
    """
    max_kl = float(policy.kl(theta, theta_new, mdp.features).max())
    penalty = penalty_coefficient(mdp, policy, theta) * max_kl
    gain = surrogate(policy, theta, theta_new, mdp.batch(policy, theta))
    return mdp.policy_return(policy, theta) + gain - penalty


def guaranteed_step(
    mdp: TabularMDP,
    policy: Policy,
    theta: Array,
    rng: np.random.Generator | None = None,
    penalty_steps: int = 10,
    **options: Any,
) -> tuple[Array, Report]:
    """Take one minorization-maximization step: increase the lower bound, so J cannot decrease.

    The maximum KL is not smooth, so the ascent steps are short and stop before the bound's maximum.

    Parameters
    ----------
    mdp : TabularMDP
        A problem with γ < 1.
    policy : Policy
        A policy that takes the problem's `features`.
    theta : (P,) array
        The policy's parameters.
    rng : Generator, optional
        Needed only with the option `fisher_states`.
    penalty_steps : int
        The maximum number of ascent steps.
    **options
        Further options of `penalty_step`, apart from `penalty` and `penalty_kl`.

    Returns
    -------
    theta : (P,) array
        The new parameters.
    report : Report
        The step's diagnostics.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> mdp = npgrad.exact.random_mdp(np.random.default_rng(0))
    >>> policy = mdp.make_policy()
    >>> theta = np.zeros(policy.size)
    >>> new, _ = npgrad.exact.guaranteed_step(mdp, policy, theta)
    >>> mdp.policy_return(policy, new) > mdp.policy_return(policy, theta)
    True
    """
    for name in ("penalty", "penalty_kl"):
        if name in options:
            raise InputError(
                f"the theorem fixes {name}, got {name}={options[name]!r}; "
                "omit it, or call penalty_step to choose it"
            )
    # C is 0 if γ or every advantage is. Any larger coefficient gives a bound too.
    penalty = penalty_coefficient(mdp, policy, theta) or 1.0
    options |= {"penalty": penalty, "penalty_kl": "max", "penalty_steps": penalty_steps}
    return penalty_step(policy, theta, mdp.batch(policy, theta), rng, **options)
