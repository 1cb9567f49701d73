"""The state values that a trained run's critic estimates."""

from typing import Any

from npgrad.algorithms.ddpg import DDPG
from npgrad.base.errors import InputError
from npgrad.base.types import Array, State
from npgrad.estimation.critic import Critic
from npgrad.estimation.estimator import CRITICS
from npgrad.policies.policy import Policy


def compute_state_values(
    policy: Policy,
    theta: Array,
    state: State,
    options: dict[str, Any],
    obs: Array,
    critic: Critic | None = None,
) -> Array:
    """Return V (N,) at unstandardized obs (N, features), from a run's state and options."""
    if "target_rate" in options and state:  # DDPG, or a subclass of it
        return DDPG(critic_hidden=options["critic_hidden"]).state_values(state, policy, theta, obs)
    if not state.get("critic"):
        raise InputError("values requires a fitted critic, but the run has no critic state")
    if critic is None:
        if options["critic"] not in CRITICS:
            raise InputError(
                f"the run's critic is the custom {options['critic']}; pass it as critic="
            )
        built_in = CRITICS[options["critic"]]
        critic = built_in(**{name: options[name] for name in built_in.get_option_names()})
    return critic.state_values(state["critic"], policy, theta, obs, options["gamma"])
