"""The presets: tables of option values. Any option that the user passes overrides them.

Every preset other than "auto" also switches off all heuristics. A preset lists a value even where
it equals the declared default, so that it does not depend on the defaults or on the critic.
"""

from typing import Any

from npgrad.algorithms.algorithm import Algorithm
from npgrad.base.errors import InputError

# Two tanh layers of 64 units each for the policy and for V, and a Gaussian with an unbounded mean.
COMMON_OPTIONS = {
    "hidden": (64, 64),
    "bias": True,
    "squash": False,
    "initial_std": 0.7,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "standardize": True,
    "critic": "mlp",
    "critic_hidden": (64, 64),
    "critic_rate": 1e-3,
    "critic_epochs": 10,
    "critic_minibatch": 128,
    "batch_steps": 2048,
    "kl_limit": 0.01,
    "damping": 0.1,
    "cg_iterations": 10,
    "clip": 0.2,
}
REINFORCE_PAPER = {"critic": "none", "gae_lambda": 1.0, "standardize": False, "learning_rate": 1e-3}
PPO_PAPER = {
    "learning_rate": 3e-4,
    "epochs": 10,
    "minibatch": 64,
    "critic_rate": 3e-4,
    "critic_minibatch": 64,
}
# The paper's learning rates, minibatch, replay buffer and τ, but not its networks or its noise.
DDPG_PAPER = {
    "squash": True,
    "initial_std": 0.2,
    "batch_steps": 100,
    "learning_rate": 1e-4,
    "minibatch": 64,
    "replay_steps": 10**6,
    "target_rate": 1e-3,
}
TEXTBOOK_OPTIONS = COMMON_OPTIONS | {"num_envs": 10}
# Neither library scales the actions or the critic's targets.
UNSCALED_OPTIONS = {"rescale_actions": False, "critic_standardize": False}
SB3 = COMMON_OPTIONS | UNSCALED_OPTIONS | {"num_envs": 1, "initial_std": 1.0}
SPINNING_UP = {
    **COMMON_OPTIONS,
    **UNSCALED_OPTIONS,
    "num_envs": 1,
    "batch_steps": 4000,
    "gae_lambda": 0.97,
    "initial_std": 0.61,  # exp(−0.5)
    "critic_target": "reward_to_go",
    "critic_epochs": 80,
    "critic_minibatch": 4000,
}

# By preset and then by algorithm. A class uses the entry of its nearest base class that has one.
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "auto": {"Algorithm": {}},  # the declared defaults, and those that follow from the spaces
    "textbook": {
        "Algorithm": TEXTBOOK_OPTIONS,
        "Reinforce": TEXTBOOK_OPTIONS | REINFORCE_PAPER,
        "Penalty": TEXTBOOK_OPTIONS | {"penalty": 3.0},
        "PPO": TEXTBOOK_OPTIONS | PPO_PAPER,
        "DDPG": TEXTBOOK_OPTIONS | DDPG_PAPER,
    },
    "sb3": {"TRPO": SB3 | {"cg_iterations": 15, "max_trials": 10}, "PPO": SB3 | PPO_PAPER},
    "spinningup": {
        "NPG": SPINNING_UP,
        "TRPO": SPINNING_UP | {"max_trials": 10},
        "PPO": SPINNING_UP | {"learning_rate": 3e-4, "epochs": 80, "minibatch": 4000},
    },
}


def get_preset_values(preset: str, algorithm_class: type[Algorithm]) -> dict[str, Any]:
    """Return a preset's values for an algorithm. It may not accept all of those options."""
    tables = PRESETS[preset]
    for base in algorithm_class.__mro__:
        if base.__name__ in tables:
            return tables[base.__name__]
    raise InputError(
        f"preset {preset} has settings for {', '.join(tables).lower()}, and none for "
        f"{algorithm_class.name}; use preset textbook"
    )
