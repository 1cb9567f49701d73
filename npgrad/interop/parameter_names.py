"""Parsing the keys of another library's weights into layers, and rejecting unsupported ones."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from npgrad.base.errors import InputError

Shapes = dict[str, tuple[int, ...]]

# torch's "fc.weight", Flax's "Dense_0.kernel" or "Dense_0/kernel", and Keras's "dense/kernel:0".
KEY_PATTERN = re.compile(r"(?:(?P<layer>.*)[./])?(?P<role>weight|kernel|bias)(?::\d+)?")
LOG_STD_PATTERN = re.compile(r"log_?(std|stddev|sigma|scale)s?(:\d+)?$", re.IGNORECASE)
# The constants of an output squashing y = tanh_scale · tanh(x) + tanh_shift, which θ excludes.
SQUASH_KEYS = ("tanh_scale", "tanh_shift")
# These words only cause a rejection, in case the shapes form a chain by coincidence.
CRITIC_WORDS = {"critic", "value", "vf", "qf"}
CRITIC_MODULE_PATTERN = re.compile(r"(^|[./])(v|q\d?)(_net)?($|[./])")  # "v", but not "actor_v2"
STD_WORDS = {"std", "logstd", "sigma", "logsigma", "var", "logvar"}
MEAN_WORDS = {"mu", "mean"}
EMBEDDING_WORDS = {"emb", "embed", "embedding", "embeddings"}


@dataclass(frozen=True)
class LayerKeys:
    """The keys of one linear layer. `is_kernel` means a Flax or Keras matrix, (in, out)."""

    matrix: str
    bias: str | None
    is_kernel: bool


def flatten_mapping(weights: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested mappings, such as Flax's parameters, as one whose keys are joined by dots."""
    flat: dict[str, Any] = {}
    for key, value in weights.items():
        path = f"{prefix}{key}"
        flat |= flatten_mapping(value, f"{path}.") if isinstance(value, Mapping) else {path: value}
    return flat


def split_words(name: str) -> set[str]:
    """Return the lower-case words of a snake_case or camelCase `name`, without its digits."""
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def find_log_std(names: Iterable[str]) -> str | None:
    """Return the one of `names` that denotes log σ alone, or None."""
    matches = [
        name
        for name in names
        if LOG_STD_PATTERN.search(name) and not split_words(re.split("[./]", name)[-1]) & MEAN_WORDS
    ]
    if len(matches) > 1:
        raise InputError(f"{matches} are all named as log σ; pass the weights of one policy")
    return matches[0] if matches else None


def parse_layers(shapes: Shapes) -> dict[str, LayerKeys]:
    """Return the linear layers by name. Raise InputError unless every key belongs to one."""
    matrices: dict[str, tuple[str, bool]] = {}
    biases: dict[str, str] = {}
    for key, shape in shapes.items():
        if not (match := KEY_PATTERN.fullmatch(key)):
            _reject_embedding(key)
            is_vector = sum(length > 1 for length in shape) <= 1
            advice = f". If it is log σ, and not σ or a log-variance, pass log_std={key!r}"
            raise InputError(
                f"the key {key!r} does not end in weight, kernel or bias; statistics and other "
                f"buffers are not supported{advice if is_vector else ''}"
            )
        name, role = match["layer"] or "", match["role"]
        if name in (biases if role == "bias" else matrices):
            raise InputError(f"the key {key!r} duplicates another key of the layer {name!r}")
        if role == "bias":
            biases[name] = key
        elif len(shape) == 2:
            matrices[name] = key, role == "kernel"
        else:
            raise InputError(
                f"{key!r} has shape {shape}, expected a matrix; normalization layers and "
                "convolutions are not supported"
            )
    if unmatched := biases.keys() - matrices.keys():
        raise InputError(f"the bias {biases[min(unmatched)]!r} has no matching weight or kernel")
    if not matrices:
        raise InputError("weights has no matrix named NAME.weight or NAME.kernel")
    for name in matrices.keys() - biases.keys():  # an embedding has no bias
        _reject_embedding(matrices[name][0])
    return {
        name: LayerKeys(key, biases.get(name), is_kernel)
        for name, (key, is_kernel) in matrices.items()
    }


def _reject_embedding(key: str) -> None:
    if split_words(key) & EMBEDDING_WORDS:
        raise InputError(
            f"{key!r} is named as an embedding, which is not supported; rename it if it is a "
            "linear layer, or else build a Policy from npgrad's layers"
        )


def reject_other_heads(names: Iterable[str], has_distribution: bool) -> None:
    """Raise InputError if a layer's name shows that it is not on the path to the policy's output.

    If `has_distribution`, a layer may be named for both the mean and log σ.
    """
    for name in names:
        words = split_words(name)
        if words & CRITIC_WORDS or CRITIC_MODULE_PATTERN.search(name):
            raise InputError(
                f"the layer {name!r} is named as part of a critic; pass only the policy's weights, "
                "or list the layer in order= if it belongs to the policy"
            )
        is_joint_head = has_distribution and words & MEAN_WORDS and LOG_STD_PATTERN.search(name)
        if words & STD_WORDS and not is_joint_head:
            raise InputError(
                f"the layer {name!r} is named as a σ that depends on the state; pass "
                f"distribution=npgrad.Gaussian(dimensions), and also log_std={name!r} if that "
                "layer alone maps the last hidden layer to log σ"
            )
