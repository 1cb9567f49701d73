"""Serialization of spaces and policies to specs: dicts of a class name and its arguments.

Deserialization constructs only the classes that are listed here. A custom layer or distribution is
stored as {"own": class name}, and must be passed again on loading.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from npgrad.base.errors import InputError
from npgrad.envs.observations import Space, normalize_dict_key
from npgrad.nn.activations import ACTIVATIONS, Rescale, Squash
from npgrad.nn.dense import Dense
from npgrad.nn.layer_norm import LayerNorm
from npgrad.nn.log_std import LogStd
from npgrad.policies.bernoulli import Bernoulli
from npgrad.policies.beta import Beta
from npgrad.policies.categorical import Categorical
from npgrad.policies.gaussian import Gaussian
from npgrad.policies.policy import Policy
from npgrad.policies.product import MultiCategorical, Product

Spec = dict[str, Any]

# Each class, with the attributes that are its constructor's arguments.
_SPACE_ARGUMENTS: dict[type, tuple[str, ...]] = {
    spaces.Box: ("low", "high"),
    spaces.Discrete: ("n", "start"),
    spaces.MultiDiscrete: ("nvec", "start"),
    spaces.MultiBinary: ("n",),
}
_POLICY_PART_ARGUMENTS: dict[type, tuple[str, ...]] = {
    Dense: ("inputs", "outputs", "bias", "gain"),
    LayerNorm: ("width", "epsilon"),
    LogStd: ("size", "initial"),
    Rescale: ("scale", "shift"),
    Squash: ("low", "high"),
    **dict.fromkeys(ACTIVATIONS.values(), ()),
    Categorical: ("size",),
    MultiCategorical: ("sizes",),
    Bernoulli: ("count",),
    Gaussian: ("dimensions",),
    Beta: ("low", "high"),
}
_INITIALIZATION_ARGUMENTS = ("gain", "initial")  # no effect on a trained policy


def serialize_space(space: Space) -> Spec:
    """Return the spec of a supported space."""
    if isinstance(space, spaces.Dict):
        parts = [[key, serialize_space(part)] for key, part in space.items()]
        return {"type": "Dict", "parts": parts}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [serialize_space(part) for part in space]}
    cls = next(cls for cls in _SPACE_ARGUMENTS if isinstance(space, cls))
    spec = _serialize_instance(space, cls, _SPACE_ARGUMENTS[cls])
    if cls is not spaces.MultiBinary:
        spec["dtype"] = str(space.dtype)
    return spec


def deserialize_space(spec: Spec) -> Space:
    """Return the space for a `spec` from `serialize_space`."""
    if spec["type"] == "Dict":
        return spaces.Dict(
            [(normalize_dict_key(key), deserialize_space(part)) for key, part in spec["parts"]]
        )
    if spec["type"] == "Tuple":
        return spaces.Tuple(map(deserialize_space, spec["parts"]))
    space: Space = _deserialize_instance(spec, _SPACE_ARGUMENTS)
    return space


def serialize_policy(policy: Policy) -> list[Spec]:
    """Return the spec of each layer of `policy`, followed by that of its distribution."""
    return [_serialize_part(part) for part in (*policy.network.layers, policy.distribution)]


def deserialize_policy(
    specs: list[Spec], user_policy: Policy | None, activation: Any = None
) -> Policy:
    """Return the policy for `specs` from `serialize_policy`, or `user_policy` if it matches them.

    `activation` is the class of a custom activation that the specs name.
    """
    if user_policy is not None:
        _validate_same_policy(serialize_policy(user_policy), specs)
        return user_policy
    missing_classes = dict.fromkeys(spec["own"] for spec in specs if "own" in spec)
    missing_classes.pop(getattr(activation, "__name__", None), None)
    if missing_classes:
        raise InputError(
            f"the run's policy uses the custom {', '.join(missing_classes)}, and loading imports "
            "no code; pass it again in Python as policy=, or as activation= if training used that"
        )
    *layers, distribution = (
        activation() if "own" in spec else _deserialize_part(spec) for spec in specs
    )
    return Policy(layers, distribution)


def format_policy_spec(specs: list[Spec]) -> str:
    """Return a one-line summary of a serialized policy."""
    return " → ".join(
        f"Dense({spec['inputs']}, {spec['outputs']})"
        if spec.get("type") == "Dense"
        else spec.get("type") or spec["own"]
        for spec in specs
    )


def _validate_same_policy(actual_specs: list[Spec], expected_specs: list[Spec]) -> None:
    """Raise InputError if two lists of specs differ in a class or in an argument of one."""
    actual_summary, expected_summary = map(format_policy_spec, (actual_specs, expected_specs))
    if actual_summary != expected_summary:
        raise InputError(
            f"policy= is not the run's policy: got {actual_summary}, expected {expected_summary}"
        )
    for actual, expected in zip(actual_specs, expected_specs, strict=True):
        for name in expected.keys() - _INITIALIZATION_ARGUMENTS:
            if name == "parts":
                _validate_same_policy(actual[name], expected[name])
            elif not np.array_equal(actual.get(name, ()), expected[name]):
                raise InputError(
                    f"policy= is not the run's policy: its {expected['type']} has "
                    f"{name}={actual.get(name)}, expected {expected[name]}"
                )


def _serialize_part(part: Any) -> Spec:
    """Return the spec of a layer or a distribution."""
    cls = type(part)
    if cls is Product:
        specs = [_serialize_part(factor) for factor in part.parts]
        if custom_names := [spec["own"] for spec in specs if "own" in spec]:
            return {"own": f"Product with {' and '.join(custom_names)}"}
        return {"type": "Product", "parts": specs}
    if cls not in _POLICY_PART_ARGUMENTS:
        return {"own": cls.__name__}
    return _serialize_instance(part, cls, _POLICY_PART_ARGUMENTS[cls])


def _deserialize_part(spec: Spec) -> Any:
    if spec["type"] == "Product":
        return Product([_deserialize_part(part) for part in spec["parts"]])
    return _deserialize_instance(spec, _POLICY_PART_ARGUMENTS)


def _serialize_instance(instance: Any, cls: type, argument_names: tuple[str, ...]) -> Spec:
    """Return the name of `cls` and the constructor arguments of `instance`, tuples as lists."""
    spec: Spec = {"type": cls.__name__}
    for name in argument_names:
        value = getattr(instance, name)
        spec[name] = np.asarray(value).tolist() if isinstance(value, np.generic | tuple) else value
    return spec


def _deserialize_instance(spec: Spec, arguments_by_class: dict[type, tuple[str, ...]]) -> Any:
    cls = {cls.__name__: cls for cls in arguments_by_class}[spec["type"]]
    argument_names = (*arguments_by_class[cls], "dtype")
    return cls(**{name: spec[name] for name in argument_names if name in spec})
