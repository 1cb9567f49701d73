"""The Batch: weighted observations, actions and advantages."""

import numpy as np

from npgrad.base.array_conversion import to_real_array
from npgrad.base.errors import InputError, require_shape, validate_weights
from npgrad.base.types import Array, Features
from npgrad.nn.one_hot import Masked, OneHot, strip_mask


class Batch:
    """Weighted samples for one update: an expectation of f(s, a) is scale · Σₙ dₙ fₙ.

    `estimate_batch` creates one from a rollout and a critic. Any array may be a list or a tensor.

    Parameters
    ----------
    obs : (N, features) array or OneHot
        The observations, not yet standardized.
    actions : (N, *action_shape) array
        The action taken in each state.
    advantages : (N,) array
        An estimate of each action's advantage.
    weights : (N,) array, optional
        The samples' weights d, which sum to 1; equal by default.
    scale : float
        Any common factor, such as 1 / (1 − γ) or the steps per trajectory.

    Examples
    --------
    >>> import npgrad
    >>> batch = npgrad.Batch(obs=[[0.0], [1.0]], actions=[1, 0], advantages=[2.0, -1.0])
    >>> len(batch), batch.weights
    (2, array([0.5, 0.5]))
    """

    def __init__(
        self,
        obs: Features,
        actions: Array,
        advantages: Array,
        weights: Array | None = None,
        scale: float = 1.0,
    ) -> None:
        is_structured = isinstance(obs, OneHot | Masked)
        self.obs = obs if is_structured else to_real_array("obs", obs)
        self.actions = to_real_array("actions", actions)
        self.advantages = to_real_array("advantages", advantages) + 0.0  # a floating-point copy
        require_shape("obs", self.obs, (None, None))
        require_shape("actions", self.actions, (len(self.obs), *self.actions.shape[1:]))
        require_shape("advantages", self.advantages, (len(self.obs),))
        arrays = {
            "obs": strip_mask(self.obs),
            "actions": self.actions,
            "advantages": self.advantages,
        }
        for name, values in arrays.items():
            if isinstance(values, np.ndarray) and not np.isfinite(values).all():
                row = np.argwhere(~np.isfinite(values))[0, 0]
                raise InputError(
                    f"{name} contains NaN or infinity in row {row}, expected finite values"
                )
        weights = None if weights is None else to_real_array("weights", weights)
        self.weights = validate_weights(weights, len(self.obs))
        self.scale = float(to_real_array("scale", scale))

    def __len__(self) -> int:
        return len(self.obs)
