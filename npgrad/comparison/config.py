"""Resolving a method's options as `train` would, for all comparison modules."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from npgrad.base.errors import InputError
from npgrad.base.kinds import format_option_value
from npgrad.base.options import get_declarations, parse_value
from npgrad.envs.collector import Collector
from npgrad.envs.make_policy import PolicyOptions
from npgrad.storage.serialization import format_policy_spec, serialize_policy
from npgrad.training import initialization, resolve
from npgrad.training.options import TrainOptions
from npgrad.training.resolve import (
    ARCHITECTURE_OPTIONS,
    get_algorithm_class,
    select_accepted,
)


def find_applicable_options(
    label: str, options: Mapping[str, Any], collector: Collector
) -> set[str]:
    """Return the names in `options` that have an effect on a new run of the method `label`."""
    policy, theta = options.get("policy"), options.get("theta")
    with _prefix_errors(label):
        known = select_accepted(options, get_algorithm_class(options))
        if policy is not None:
            known = {
                name: value for name, value in known.items() if name not in ARCHITECTURE_OPTIONS
            }
        inactive = resolve.resolve_config(known, collector, policy, theta).inactive_options
    return (known.keys() - inactive.keys()) | {"policy", "theta"}


def resolve_options(label: str, options: Mapping[str, Any], collector: Collector) -> dict[str, Any]:
    """Return the options that determine the runs of the method `label`, or raise like `train`."""
    user_options = dict(options)
    policy, theta = user_options.pop("policy", None), user_options.pop("theta", None)
    with _prefix_errors(label):
        config = resolve.resolve_config(user_options, collector, policy, theta)
        resolve.warn_of_inactive_options(user_options, config)
        initialization.initialize_policy(config, collector, policy, theta)
    values = config.to_options()
    # The collector is shared by all methods, so its num_envs need not be this method's.
    values["num_envs"] = resolve.parse_with_preset(user_options).training.num_envs
    if policy is not None:
        values |= dict.fromkeys(PolicyOptions.get_option_names(), "-")
        values["hidden"] = format_policy_spec(serialize_policy(policy))
    return {name: value for name, value in values.items() if name not in ("seed", "save_every")}


def canonicalize_value(name: str, options: Mapping[str, Any]) -> str:
    """Return `options[name]` as a string that is equal for all spellings, such as 0.1 and 0.10."""
    algorithm, text = get_algorithm_class(options), format_option_value(options[name])
    declared = (
        get_declarations(TrainOptions)
        | get_declarations(PolicyOptions)
        | get_declarations(algorithm)
    )
    if name == "algo":
        return algorithm.name
    if name not in declared:
        return text
    with suppress(InputError):  # "none" is the one valid value that no option kind parses
        return format_option_value(parse_value(name, declared[name].kind, options[name]))
    return text.lower()


@contextmanager
def _prefix_errors(label: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{label}: {error}") from None
