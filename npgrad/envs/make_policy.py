"""The options of a policy's architecture, and its construction for an environment's spaces."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from npgrad.base.errors import InputError
from npgrad.base.kinds import POSITIVE, Choice, Flag, Widths
from npgrad.base.options import Options, defer_option, document_options, option, require_known
from npgrad.base.types import Array
from npgrad.envs.actions import create_distribution, get_box_bounds, get_effective_bounds
from npgrad.envs.observations import Encoder, Space
from npgrad.estimation.linear_critic import MAX_CONTINUOUS_DIMENSIONS, MAX_FEATURES
from npgrad.nn.activations import ACTIVATIONS, Rescale, Squash, Tanh
from npgrad.nn.layer import Layer
from npgrad.nn.log_std import LogStd
from npgrad.nn.network import mlp
from npgrad.policies.bernoulli import Bernoulli
from npgrad.policies.policy import Policy

AnyOptions = TypeVar("AnyOptions", bound="PolicyOptions")
MAX_TABULAR_STATES = 4096
MAX_TABULAR_DISCRETE_STATES = 20_000  # for a single Discrete space, whose features are sparse
GAUSSIAN_OPTIONS = ("log_std", "initial_std", "squash", "rescale_actions")


class ActivationKind(Choice):
    """A built-in activation's name, or a custom Layer class."""

    def __init__(self) -> None:
        super().__init__(ACTIVATIONS)
        self.allowed += ", or in Python an Activation class"

    def parse(self, value: Any) -> Any:
        is_custom = isinstance(value, type) and issubclass(value, Layer)
        return value if is_custom and value not in ACTIVATIONS.values() else super().parse(value)


@dataclass(frozen=True, kw_only=True)
class PolicyOptions(Options):
    """The policy's architecture."""

    hidden: tuple[int, ...] = defer_option(
        (16,), Widths(), "the widths of the policy's hidden layers; none is linear"
    )
    activation: Any = option("tanh", ActivationKind(), "the activation after each hidden layer")
    bias: bool = defer_option(True, Flag(), "give each Dense layer a bias")
    layer_norm: bool = option(False, Flag(), "put a LayerNorm before each activation")
    one_logit: bool = option(False, Flag(), "for two actions, one logit in place of a softmax")
    distribution: str = option(
        "gaussian", Choice(["gaussian", "beta"]), "the distribution of Box actions"
    )
    log_std: str = option(
        "free", Choice(["free", "network"]), "log σ as parameters, or as the network's output"
    )
    initial_std: float = defer_option(
        0.7, POSITIVE, "the initial σ; see rescale_actions for its unit"
    )
    squash: bool = defer_option(True, Flag(), "keep the mean action within its bounds")
    rescale_actions: bool = option(
        True, Flag(), "measure σ and an unsquashed mean in half-ranges of a bounded action"
    )

    def get_inactive_options(self) -> dict[str, str]:
        inactive: dict[str, str] = {}
        if not self.hidden:
            inactive |= dict.fromkeys(("activation", "layer_norm"), "without a hidden layer")
        if self.distribution != "gaussian":
            inactive |= dict.fromkeys(GAUSSIAN_OPTIONS, f"with distribution={self.distribution}")
        return inactive

    def with_space_defaults(
        self: AnyOptions, observation_space: Space, action_space: Space
    ) -> AnyOptions:
        """Return the options with `hidden` and `bias`, if None, resolved for these spaces."""
        options = self
        if self.hidden is None and replace(self, hidden=()).is_table(
            observation_space, action_space
        ):
            options = replace(self, hidden=())
        elif self.hidden is None and is_high_dimensional(Encoder(observation_space)):
            options = replace(self, hidden=(32, 32))
        if self.bias is None and options.is_table(observation_space, action_space):
            options = replace(options, bias=False)  # a bias would be shared by all states
        return options

    def is_table(self, observation_space: Space, action_space: Space) -> bool:
        """Return whether θ is a table of logits: no hidden layer, on one Discrete observation."""
        return (
            self.hidden == ()
            and isinstance(observation_space, spaces.Discrete)
            and is_tabular_problem(Encoder(observation_space), action_space)
        )

    def make_policy(self, observation_space: Space, action_space: Space) -> Policy:
        """Return the policy with these options for these spaces."""
        input_count = Encoder(observation_space).size
        distribution = create_distribution(action_space, self.distribution)
        if self.one_logit:
            if not (isinstance(action_space, spaces.Discrete) and action_space.n == 2):
                raise InputError(f"one_logit needs two discrete actions, got {action_space}")
            distribution = Bernoulli()
        low, high = get_effective_bounds(action_space)
        if len(low) and self.distribution == "gaussian":
            logit_count = distribution.size - 2 * len(low)
            layers = self._build_gaussian_layers(input_count, logit_count, low, high)
        else:
            layers = self._build_mlp(input_count, distribution.size)
        return Policy(layers, distribution)

    def _build_mlp(self, input_count: int, output_count: int) -> list[Layer]:
        activation = ACTIVATIONS.get(self.activation, self.activation)
        return mlp(
            input_count,
            self.hidden,
            output_count,
            activation,
            bias=self.bias,
            layer_norm=self.layer_norm,
        )

    def _build_gaussian_layers(
        self, input_count: int, logit_count: int, low: Array, high: Array
    ) -> list[Layer]:
        """Return layers that map the MLP's outputs ±1 to the bounds, whatever the actions' units.

        Without `rescale_actions`, σ and an unsquashed mean are in the actions' own units.

        The logits of any discrete parts come first. They are unbounded, so they are not changed.
        """
        logit_bounds = np.full(logit_count, np.inf)
        low, high = np.r_[-logit_bounds, low], np.r_[logit_bounds, high]
        scale, center = _compute_scale_and_center(low, high)
        std_scale = scale if self.rescale_actions else np.ones_like(scale)
        log_std = np.log(self.initial_std * std_scale[logit_count:])
        if not (self.rescale_actions or self.squash):
            scale, center = np.ones_like(scale), np.zeros_like(center)
        if self.log_std == "network":  # log σ is an unbounded output, centered on its initial value
            log_std_bounds = np.full(len(log_std), np.inf)
            low, high = np.r_[low, -log_std_bounds], np.r_[high, log_std_bounds]
            scale, center = np.r_[scale, np.ones_like(log_std)], np.r_[center, log_std]
        layers = self._build_mlp(input_count, len(center))
        if self.squash and np.isfinite([low, high]).all():
            layers.append(Tanh())
        elif self.squash and np.isfinite([low, high]).any():
            layers.append(Squash((low - center) / scale, (high - center) / scale))
        if (scale != 1).any() or center.any():
            layers.append(Rescale(scale, center))
        if self.log_std == "free":
            layers.append(LogStd(len(log_std), log_std.tolist()))
        return layers


def is_tabular_problem(encoder: Encoder, action_space: Space) -> bool:
    """Return whether the states and actions are few enough to enumerate."""
    is_discrete = isinstance(encoder.space, spaces.Discrete)
    max_states = MAX_TABULAR_DISCRETE_STATES if is_discrete else MAX_TABULAR_STATES
    return encoder.states <= max_states and isinstance(action_space, spaces.Discrete)


def is_high_dimensional(encoder: Encoder) -> bool:
    """Return whether there are more features than the least-squares critic supports."""
    return bool(encoder.continuous.sum() > MAX_CONTINUOUS_DIMENSIONS or encoder.size > MAX_FEATURES)


def validate_box_options(user_options: Mapping[str, Any], action_space: Space) -> None:
    """Raise InputError for an option that needs Box actions or a Gaussian, if there is none."""
    box_options = user_options.keys() & {"distribution", *GAUSSIAN_OPTIONS}
    if box_options and not len(get_box_bounds(action_space)[0]):
        raise InputError(f"{min(box_options)} needs continuous (Box) actions, got {action_space}")
    options = PolicyOptions(**{name: user_options[name] for name in box_options})
    gaussian_options = box_options.intersection(GAUSSIAN_OPTIONS)
    if gaussian_options and options.distribution != "gaussian":
        raise InputError(
            f"{min(gaussian_options)} needs distribution=gaussian, "
            f"got distribution={options.distribution}"
        )


def _compute_scale_and_center(low: Array, high: Array) -> tuple[Array, Array]:
    """Return half the range between `low` and `high`, and their midpoint, for each entry.

    If a bound is infinite, the scale is 1, and the center is the value nearest to 0 that is at
    least 1 from the other bound.
    """
    scale, center = np.ones(len(low)), np.clip(0, low + 1, high - 1)
    is_bounded = np.isfinite(low) & np.isfinite(high)
    low, high = low[is_bounded], high[is_bounded]
    scale[is_bounded] = np.where(high > low, (high - low) / 2, 1)
    center[is_bounded] = (low + high) / 2
    return scale, center


@document_options(PolicyOptions)
def make_policy(observation_space: Space, action_space: Space, **options: Any) -> Policy:
    """Return the multilayer perceptron (MLP) policy that `train` would create for these spaces.

    Parameters
    ----------
    observation_space, action_space : gymnasium.Space
    {options}

    Returns
    -------
    Policy
        It takes obs (N, features), flattened and with discrete parts one-hot.

    Examples
    --------
    >>> import gymnasium, npgrad
    >>> env = gymnasium.make("CartPole-v1")
    >>> npgrad.make_policy(env.observation_space, env.action_space, hidden=(8,)).size
    58
    """
    require_known(options, PolicyOptions.get_option_names())
    validate_box_options(options, action_space)
    architecture = PolicyOptions(**options).with_space_defaults(observation_space, action_space)
    return architecture.filled().make_policy(observation_space, action_space)
