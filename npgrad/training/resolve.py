"""From a user's keywords to a Config. No default depends on an environment's name."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from npgrad.algorithms.algorithm import Algorithm
from npgrad.base.array_conversion import reject_foreign_theta
from npgrad.base.errors import InputError
from npgrad.base.kinds import Choice
from npgrad.base.options import get_declarations, parse_value, require_known
from npgrad.base.types import Array
from npgrad.envs.actions import create_distribution
from npgrad.envs.collector import Collector
from npgrad.envs.make_policy import (
    PolicyOptions,
    is_high_dimensional,
    is_tabular_problem,
    validate_box_options,
)
from npgrad.estimation.estimator import CRITICS
from npgrad.policies.policy import Policy
from npgrad.storage.migrations import is_same_untyped_value
from npgrad.storage.values import is_same_value, is_unsaved
from npgrad.training.config import Config
from npgrad.training.options import ALGORITHMS, HEURISTICS, TrainOptions
from npgrad.training.presets import get_preset_values

ARCHITECTURE_OPTIONS = frozenset(PolicyOptions.get_option_names())
MUTABLE_ON_RESUME = ("steps", "target_return", "stop_at_target", "eval_episodes", "save_every")


class ParsedOptions(NamedTuple):
    """Validated options, in which those left to the spaces or the defaults are still None."""

    training: TrainOptions
    architecture: PolicyOptions
    algorithm: Algorithm


def resolve_config(
    user_options: Mapping[str, Any],
    collector: Collector,
    policy: Policy | None = None,
    theta: Array | None = None,
) -> Config:
    """Return the configuration of a new run in the collector's environment.

    Each option takes its value from the first of these sources that has one:

    1. the user's keywords;
    2. the preset;
    3. the algorithm's class: its `defaults`, or a field that it declares again;
    4. the rules of `_derive_defaults`, from the spaces and the other options;
    5. the option's declared default, or for `gae_lambda` the critic's.
    """
    if policy is not None and (conflicts := ARCHITECTURE_OPTIONS & user_options.keys()):
        raise InputError(f"{min(conflicts)} does not apply: policy= already fixes the architecture")
    validate_box_options(user_options, collector.action_space)
    training, architecture, algorithm = parse_with_preset(user_options)  # 1 to 3
    architecture = architecture.with_space_defaults(
        collector.observation_space, collector.action_space
    )
    new_architecture = architecture if policy is None else None
    derived = _derive_defaults(algorithm, new_architecture, collector, theta)  # 4
    training = training.with_values({"num_envs": collector.env.num_envs})
    return _create_config(training, new_architecture, algorithm, derived)  # 5


def parse_with_preset(user_options: Mapping[str, Any]) -> ParsedOptions:
    """Validate the user's options, and add those of the preset and the algorithm's class."""
    algorithm_class = get_algorithm_class(user_options)
    preset = parse_value(
        "preset", get_declarations(TrainOptions)["preset"].kind, user_options.get("preset", "auto")
    )
    preset_values = get_preset_values(preset, algorithm_class)
    if preset != "auto":  # the other presets reproduce published methods, which have no heuristics
        preset_values = {cls.option_name: cls.off_value for cls in HEURISTICS} | preset_values
    defaults = select_accepted({**algorithm_class.defaults, **preset_values}, algorithm_class)
    return _parse_options({**defaults, **user_options})


def _derive_defaults(
    algorithm: Algorithm,
    architecture: PolicyOptions | None,
    collector: Collector,
    theta: Array | None,
) -> dict[str, Any]:
    """Return the defaults that follow from the spaces, the options already set, and `theta`."""
    values, action_space = algorithm.values(), collector.action_space
    derived: dict[str, Any] = {"critic": "linear"}
    if is_tabular_problem(collector.encoder, action_space):
        derived["critic"] = "table"
    elif is_high_dimensional(collector.encoder):
        # A larger policy has more directions in which one batch contains only noise.
        derived |= {"critic": "mlp", "damping": 0.05}
    if (values.get("critic") or derived["critic"]) not in ("linear", "table"):
        derived["novelty"] = 0.0  # only those two can value a new bonus from a single batch
    if architecture and not create_distribution(action_space).is_continuous:
        derived["log_barrier"] = 0.02
    if architecture and architecture.is_table(collector.observation_space, action_space):
        derived["learning_rate"] = 0.1  # Adam's step for each parameter, and a logit has only one
    if "epochs" in values:
        derived["hidden"] = (32, 32)  # without a natural gradient, 16 units learn too slowly
    has_step_size = any(values.get(name) for name in ("learning_rate", "penalty", "kl_target"))
    if has_step_size or values.get("optimizer") == "plain":
        derived["throttle_kl"] = 0.0  # an explicit step size is used unchanged
    if theta is not None:  # it is used unchanged, with its policy's statistics if there are any
        reject_foreign_theta(theta)
        derived["normalize"] = "off"
        derived["dtype"] = "float32" if np.asarray(theta).dtype == np.float32 else "float64"
    return derived


def resolve_resumed_config(
    run_options: Mapping[str, Any],
    user_options: Mapping[str, Any],
    mutable_names: Collection[str] = MUTABLE_ON_RESUME,
    rule: str = f"resuming may change only {', '.join(MUTABLE_ON_RESUME)}",
) -> Config:
    """Return a run's configuration under the user's options, which may change `mutable_names`.

    `rule` ends the error message for any other change.
    """

    def require_unchanged(name: str, value: Any) -> None:
        stored = run_options.get(name, value)
        if not (name in mutable_names or is_unsaved(stored) or _is_same_value(stored, value)):
            raise InputError(f"the run has {name}={stored}, not {value}; {rule}")

    if "algo" in user_options:  # first, since another algorithm's options would hide this conflict
        require_unchanged("algo", get_algorithm_class(user_options).name)
    for name, built_in in (("algo", ALGORITHMS), ("critic", CRITICS)):
        if name not in user_options and run_options.get(name, "none") not in (*built_in, "none"):
            raise InputError(
                f"the run's {name} is the custom {run_options[name]}; pass it again as {name}="
            )
    options = {name: x for name, x in run_options.items() if name not in ARCHITECTURE_OPTIONS}
    options = {
        **select_accepted(options, get_algorithm_class({**options, **user_options})),
        **user_options,
    }
    if missing := [name for name, value in options.items() if is_unsaved(value)]:
        raise InputError(f"{', '.join(missing)} could not be saved with the run; pass it again")
    training, architecture, algorithm = _parse_options(options)
    for name, value in _create_config(training, architecture, algorithm, {}).to_options().items():
        if name in user_options or name not in ARCHITECTURE_OPTIONS:
            require_unchanged(name, value)
    return _create_config(training, None, algorithm, {})


def warn_of_inactive_options(user_options: Collection[str], config: Config) -> None:
    """Warn of each of the user's options that has no effect because of other options."""
    for name, reason in config.inactive_options.items():
        if name in user_options:
            warnings.warn(f"{name} has no effect {reason}", stacklevel=3)


def flatten_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the keywords that are None, and expand an algorithm instance to its class and fields.

    `target_return=None` is kept, since it removes a resumed run's target.
    """
    flat = {name: x for name, x in keywords.items() if x is not None or name == "target_return"}
    if not isinstance(algorithm := flat.get("algo"), Algorithm):
        return flat
    declared = get_declarations(type(algorithm))
    defaults = {field.name: field.default for field in fields(algorithm) if field.name in declared}
    non_default = {
        name: value
        for name, value in algorithm.values().items()
        if name not in defaults or value != defaults[name]
    }
    return non_default | flat | {"algo": type(algorithm)}


def get_algorithm_class(user_options: Mapping[str, Any]) -> type[Algorithm]:
    """Return the class of the algorithm that flattened keywords select."""
    algo = user_options.get("algo", "trpo")
    if isinstance(algo, type) and issubclass(algo, Algorithm):
        return algo
    return ALGORITHMS[parse_value("algo", Choice(ALGORITHMS), algo)]


def select_accepted(options: Mapping[str, Any], algorithm_class: type[Algorithm]) -> dict[str, Any]:
    """Return those of the options that `train` accepts with this algorithm."""
    names = {*_list_common_names(), *algorithm_class.get_option_names()}
    return {name: value for name, value in options.items() if name in names}


def _list_common_names() -> list[str]:
    return ["algo", *ARCHITECTURE_OPTIONS, *TrainOptions.get_option_names()]


def _parse_options(options: Mapping[str, Any]) -> ParsedOptions:
    """Validate flat options, and distribute them to the three classes that declare them."""
    algorithm_class = get_algorithm_class(options)
    algorithm_names = algorithm_class.get_option_names()
    if conflicts := set(_list_common_names()).intersection(algorithm_names):
        raise InputError(f"{min(conflicts)} is an option already; give your field another name")
    for name in sorted(options.keys() - select_accepted(options, algorithm_class).keys()):
        if owners := [
            f"algo={x.name}" for x in ALGORITHMS.values() if name in x.get_option_names()
        ]:
            raise InputError(
                f"{name} does not apply to algo={algorithm_class.name}; "
                f"it needs {', '.join(owners)}"
            )
    require_known(options, [*_list_common_names(), *algorithm_names])

    def construct(cls: Any) -> Any:
        return cls(**{name: options[name] for name in cls.get_option_names() if name in options})

    return ParsedOptions(
        construct(TrainOptions), construct(PolicyOptions), construct(algorithm_class)
    )


def _create_config(
    training: TrainOptions,
    architecture: PolicyOptions | None,
    algorithm: Algorithm,
    derived: Mapping[str, Any],
) -> Config:
    """Replace each None by its derived or declared default, and separate the schedules."""
    algorithm = algorithm.with_defaults(**derived)
    return Config(
        training.with_defaults(**derived),
        architecture and architecture.with_defaults(**derived),
        algorithm.filled(),
        algorithm.get_schedules(),
    )


def _is_same_value(stored: Any, value: Any) -> bool:
    """Compare two option values. Formats 1 to 3 did not distinguish a list from a tuple."""
    as_list = list(stored) if isinstance(stored, tuple) else stored
    return is_same_value(stored, value) or is_same_untyped_value(as_list, value)
