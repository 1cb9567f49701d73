"""The interface of an action distribution, as closed-form functions of the network's outputs."""

import numpy as np

from npgrad.base.errors import InputError, require_shape
from npgrad.base.types import Array
from npgrad.policies.fisher_factor import DenseRoot, FisherRoot


class Distribution:
    """An action distribution π(a | z), where each row of z is the network's output for one state.

    A subclass sets `size` and `action_shape`, and implements the seven methods from `sample` to
    `fisher_root`. The others are optional, and each names the feature that requires it.
    `check_distribution` tests a subclass.

    Attributes
    ----------
    size : int
        The number of network outputs: in every method, z is (N, size).
    action_shape : tuple of int
        The shape of one action: in every method, actions are (N, *action_shape).
    is_continuous : bool
        Whether every entry of an action is continuous. `log_barrier` skips such a distribution.
    """

    size: int
    action_shape: tuple[int, ...] = ()
    is_continuous: bool = False

    def __init_subclass__(cls) -> None:
        # A subclass that overrides `fisher_root` must not inherit a `root` that ignores it.
        if "fisher_root" in vars(cls) and "build_root_operator" not in vars(cls):
            cls.build_root_operator = Distribution.build_root_operator  # type: ignore[method-assign]

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        """Return a random action for each row of z, (N, *action_shape)."""
        raise NotImplementedError

    def mode(self, z: Array) -> Array:
        """Return the deterministic (most probable) action for each row of z, (N, *action_shape)."""
        raise NotImplementedError

    def log_prob(self, z: Array, actions: Array) -> Array:
        """Return log π(a | z), (N,)."""
        raise NotImplementedError

    def score(self, z: Array, actions: Array) -> Array:
        """Return ∇_z log π(a | z), (N, size)."""
        raise NotImplementedError

    def kl(self, z_old: Array, z_new: Array) -> Array:
        """Return KL(old ‖ new), (N,)."""
        raise NotImplementedError

    def entropy(self, z: Array) -> Array:
        """Return −E log π, (N,)."""
        raise NotImplementedError

    def fisher_root(self, z: Array) -> Array:
        """Return a square root S of the Fisher matrix in z: SSᵀ = M = E[score scoreᵀ].

        Parameters
        ----------
        z : (N, size) array
            The network's outputs.

        Returns
        -------
        (N, size, rank) or (N, size) array
            S for each state, or only its diagonal if it is diagonal.
        """
        raise NotImplementedError

    def build_root_operator(self, z: Array) -> FisherRoot:
        """Return S as a linear operator. Override it to avoid forming a large S."""
        return DenseRoot(np.asarray(self.fisher_root(z), z.dtype))

    def kl_gradient(self, z_old: Array, z_new: Array) -> Array:
        """Return the gradient of KL(old ‖ new) in z_new, (N, size), for a KL penalty."""
        raise InputError(f"a KL penalty requires {type(self).__name__} to implement kl_gradient")

    def entropy_gradient(self, z: Array) -> Array:
        """Return the gradient of the entropy in z, (N, size), for an entropy bonus."""
        raise InputError(
            f"entropy_bonus requires {type(self).__name__} to implement entropy_gradient"
        )

    def probabilities(self, z: Array) -> Array:
        """Return the probability of each of A discrete actions, (N, A)."""
        raise InputError(
            f"{type(self).__name__} does not implement probabilities, "
            "which requires discrete actions"
        )

    def encode_actions(self, actions: Array) -> Array:
        """Return actions as inputs to a Q network, (N, features)."""
        return actions.reshape(len(actions), -1)

    def validate_actions(self, actions: Array, row_count: int) -> Array:
        """Return `actions` as an array, after validating its shape (row_count, *action_shape)."""
        actions = np.asarray(actions)
        require_shape("actions", actions, (row_count, *self.action_shape))
        return actions
