"""The methods of a comparison, parsed from SPECs such as trpo:hidden=64,64:kl_limit=0.05."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from npgrad.algorithms.algorithm import Algorithm
from npgrad.base.errors import InputError
from npgrad.base.kinds import format_option_value
from npgrad.comparison.labels import MethodName
from npgrad.training.resolve import flatten_keywords

Spec = str | Mapping[str, Any] | Algorithm | type[Algorithm]
Specs = Spec | Iterable[Spec] | Mapping[str, Spec]

DEFAULT_SPECS = ("npg:solver=inverse", "npg:solver=cg", "trpo")
SHARED_ONLY_OPTIONS = {"seed", "target_return"}


@dataclass(frozen=True)
class MethodSpec:
    """A method: its name, the keywords that it passes to `train`, and its point in a grid."""

    name: MethodName
    options: dict[str, Any]
    grid_point: dict[str, str] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The key by which a Comparison identifies the method."""
        return str(self.name.with_settings(self.grid_point))


def parse_specs(specs: Specs) -> list[MethodSpec]:
    """Return the methods that `specs` describes. A mapping's keys are their labels."""
    if isinstance(specs, Mapping):
        methods = [_parse_spec(spec, str(label)) for label, spec in specs.items()]
    else:
        items: Any = specs.split() if isinstance(specs, str) else specs
        methods = [
            _parse_spec(spec) for spec in (items if isinstance(items, Iterable) else [items])
        ]
    if not methods:
        raise InputError("specs contains no methods; expected at least one SPEC, such as trpo")
    for method in methods:
        if shared_only := SHARED_ONLY_OPTIONS & method.options.keys():
            raise InputError(
                f"{method.label}: {min(shared_only)} is the same for all methods; pass it outside "
                "the SPEC"
            )
    validate_unique_labels(methods)
    return methods


def validate_unique_labels(methods: Iterable[MethodSpec]) -> None:
    """Raise InputError if two methods have the same label."""
    labels: set[str] = set()
    for method in methods:
        if method.label in labels:
            raise InputError(f"the label {method.label} occurs twice; labels must be unique")
        labels.add(method.label)


def normalize_option_name(name: str) -> str:
    """Return the canonical spelling of an option's name: KL-limit becomes kl_limit."""
    return name.strip().lower().replace("-", "_")


def _parse_spec(spec: Spec, label: str | None = None) -> MethodSpec:
    if isinstance(spec, Algorithm | type):
        spec = {"algo": spec}
    if isinstance(spec, str):
        method = _parse_string(spec.strip())
    elif isinstance(spec, Mapping):
        options = flatten_keywords(spec)
        if label is None and options.keys() & {"policy", "theta"}:
            raise InputError('a SPEC with policy or theta needs a label: pass {"label": spec, …}')
        method = MethodSpec(_create_name(options), options)
    else:
        raise InputError(
            f"a SPEC must be a string such as trpo:kl_limit=0.05, a dict or an algorithm, got "
            f"{spec!r}"
        )
    return (
        method if label is None else MethodSpec(MethodName(label, is_custom=True), method.options)
    )


def _parse_string(spec: str) -> MethodSpec:
    parts = spec.split(":")
    has_algorithm = "=" not in parts[0]
    algorithm = parts.pop(0) if has_algorithm else ""
    options: dict[str, Any] = {"algo": algorithm} if has_algorithm else {}
    settings = []
    for part in parts:
        typed_name, separator, value = part.partition("=")
        option = normalize_option_name(typed_name)
        if not separator or option in options:
            raise InputError(
                f"cannot parse {part!r} in the SPEC {spec}; expected an algorithm and then each "
                "option once, such as trpo:hidden=64,64:kl_limit=0.05"
            )
        options[option] = value
        settings.append((typed_name, value))
    if "label" not in options:
        return MethodSpec(MethodName(algorithm, tuple(settings)), options)
    label = options.pop("label").strip()
    if not (label and options):
        raise InputError(
            f"cannot parse the SPEC {spec}; expected a method and a non-empty label, such as "
            "trpo:label=baseline"
        )
    return MethodSpec(MethodName(label, is_custom=True), options)


def _create_name(options: Mapping[str, Any]) -> MethodName:
    """Return the name of the string SPEC that is equivalent to `options`."""
    settings = [(option, format_option_value(value)) for option, value in options.items()]
    if not settings:
        return MethodName("default", is_custom=True)
    algorithm = settings.pop(0)[1] if settings[0][0] == "algo" else ""
    return MethodName(algorithm, tuple(settings))
