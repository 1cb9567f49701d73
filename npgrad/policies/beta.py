"""The Beta distribution, for bounded continuous actions (Chou, Maturana and Scherer, 2017)."""

import numpy as np
from numpy.typing import ArrayLike

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.nn.activations import sigmoid, softplus
from npgrad.policies.distribution import Distribution
from npgrad.policies.fisher_factor import FisherRoot, PairwiseRoot, densify_root
from npgrad.policies.special_functions import digamma, log_gamma, trigamma


class Beta(Distribution):
    """Independent Beta distributions between bounds: a = low + (high − low) x, x ~ Beta(α, β).

    The density of x is xᵅ⁻¹ (1 − x)ᵝ⁻¹ / B(α, β), where B(α, β) = Γ(α) Γ(β) / Γ(α + β). The
    concentrations are [α, β] = 1 + softplus(z), so the density is finite and has a single mode.

    Parameters
    ----------
    low, high : float or (dimensions,) array
        The finite bounds of each entry of an action. Actions are (N, dimensions), and z is
        (N, 2 · dimensions). An entry with low = high is constant, and has no columns in z.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> z = np.log(np.expm1([[3.0, 1.0]]))  # α = 4 and β = 2
    >>> npgrad.Beta(-2, 2).mode(z)
    array([[1.]])
    """

    is_continuous = True

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = _parse_bounds(low, high)
        self._variable_entries = np.flatnonzero(self.low < self.high)
        self._widths = (self.high - self.low)[self._variable_entries]
        self.size, self.action_shape = 2 * len(self._widths), self.low.shape

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        alpha, beta, _ = _compute_concentrations(z)
        return self._scale_to_bounds(rng.beta(alpha, beta)).astype(z.dtype)

    def mode(self, z: Array) -> Array:
        """Return the action at x = (α − 1) / (α + β − 2), or at ½ if the density is uniform."""
        excess = np.maximum(softplus(z.astype(np.float64)), np.finfo(np.float64).tiny)
        alpha_excess, beta_excess = np.hsplit(excess, 2)
        return self._scale_to_bounds(alpha_excess / (alpha_excess + beta_excess)).astype(z.dtype)

    def log_prob(self, z: Array, actions: Array) -> Array:
        alpha, beta, _ = concentrations = _compute_concentrations(z)
        log_x, log_complement = self._compute_log_fractions(actions)
        log_density = (alpha - 1) * log_x + (beta - 1) * log_complement - _log_beta(concentrations)
        return _sum_entries(z, log_density - np.log(self._widths))

    def score(self, z: Array, actions: Array) -> Array:
        """Return the gradient in z, from that in (α, β): t − E t, for t = (log x, log(1 − x))."""
        mean_logs = _compute_mean_logs(_compute_concentrations(z))
        return _backpropagate(z, self._compute_log_fractions(actions) - mean_logs)

    def kl(self, z_old: Array, z_new: Array) -> Array:
        """Return Σ log B_new − log B_old − Δα E_old log x − Δβ E_old log(1 − x)."""
        old, new = _compute_concentrations(z_old), _compute_concentrations(z_new)
        linear_term = ((new - old)[:2] * _compute_mean_logs(old)).sum(axis=0)
        return _sum_entries(z_new, np.maximum(_log_beta(new) - _log_beta(old) - linear_term, 0))

    def kl_gradient(self, z_old: Array, z_new: Array) -> Array:
        old, new = _compute_concentrations(z_old), _compute_concentrations(z_new)
        return _backpropagate(z_new, _compute_mean_logs(new) - _compute_mean_logs(old))

    def entropy(self, z: Array) -> Array:
        """Return Σ log B − (α − 1) E log x − (β − 1) E log(1 − x) + log(high − low)."""
        concentrations = _compute_concentrations(z)
        linear_term = ((concentrations[:2] - 1) * _compute_mean_logs(concentrations)).sum(axis=0)
        return _sum_entries(z, _log_beta(concentrations) - linear_term + np.log(self._widths))

    def entropy_gradient(self, z: Array) -> Array:
        """Return the gradient in z, from that in α: (α + β − 2) ψ′(α + β) − (α − 1) ψ′(α)."""
        concentrations = _compute_concentrations(z)
        trigammas = trigamma(concentrations)
        shared_term = (concentrations[2] - 2) * trigammas[2]
        return _backpropagate(z, shared_term - (concentrations[:2] - 1) * trigammas[:2])

    def fisher_root(self, z: Array) -> Array:
        return densify_root(Beta.build_root_operator(self, z), z)

    def build_root_operator(self, z: Array) -> FisherRoot:
        """Return the Cholesky factor of M, which has a 2 × 2 block for each entry of an action.

        In (α, β), the block is the covariance of log x and log(1 − x). Their variances are
        ψ′(α) − ψ′(α + β) and ψ′(β) − ψ′(α + β), and their covariance is −ψ′(α + β).
        """
        trigammas = trigamma(_compute_concentrations(z))
        stds = np.sqrt(np.maximum(trigammas[:2] - trigammas[2], 0))
        # The maximum keeps the correlation at or above −1 despite rounding.
        correlation = -trigammas[2] / np.maximum(stds[0] * stds[1], trigammas[2])
        return PairwiseRoot(_backpropagate(z, stds), correlation)

    def validate_actions(self, actions: Array, row_count: int) -> Array:
        actions = super().validate_actions(actions, row_count)
        # Rounding to float32 can move an action at a bound to just outside it.
        tolerance = np.finfo(np.float32).eps * np.maximum(abs(self.low), abs(self.high))
        is_outside = (actions < self.low - tolerance) | (actions > self.high + tolerance)
        if is_outside.any():
            row, entry = np.argwhere(is_outside)[0]
            raise InputError(
                f"actions[{row}, {entry}] is {actions[row, entry]:g}, expected a value within the "
                f"Beta distribution's bounds [{self.low[entry]:g}, {self.high[entry]:g}]"
            )
        return actions

    def _scale_to_bounds(self, x: Array) -> Array:
        """Return the actions (N, dimensions) for the variable entries' x in [0, 1]."""
        actions = np.tile(self.low, (len(x), 1))
        actions[:, self._variable_entries] += self._widths * x
        np.minimum(actions, self.high, out=actions)  # low + (high − low) can round to above high
        return actions

    def _compute_log_fractions(self, actions: Array) -> Array:
        """Return log x and log(1 − x) of the variable entries, (2, N, entries).

        A sample can round to a bound, where one of them would be −∞. So x and 1 − x are at least
        the machine epsilon of the actions' dtype.
        """
        distances = np.stack([actions - self.low, self.high - actions])[..., self._variable_entries]
        epsilon = np.finfo(np.result_type(actions, np.float32)).eps
        log_fractions: Array = np.log(np.maximum(distances / self._widths, epsilon))
        return log_fractions


def _parse_bounds(low: ArrayLike, high: ArrayLike) -> tuple[Array, Array]:
    """Return the bounds as two float64 vectors of equal length, or raise InputError."""
    received = f"got low={low!r} and high={high!r}"
    try:
        lows, highs = np.array(np.broadcast_arrays(np.atleast_1d(low), high), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"low and high must be numbers of the same shape, {received}") from None
    if lows.ndim != 1 or not np.isfinite([lows, highs]).all():
        raise InputError(f"low and high must be finite scalars or vectors, {received}")
    if (lows > highs).any() or (lows == highs).all():
        raise InputError(f"expected low ≤ high in every entry and low < high in one, {received}")
    return lows, highs


def _compute_concentrations(z: Array) -> Array:
    """Return α, β and α + β, (3, N, entries).

    They are float64 for any z, since the KL is a small difference between large values of log Γ.
    """
    concentrations = 1 + softplus(z.astype(np.float64))
    entry_count = z.shape[1] // 2
    alpha, beta = concentrations[:, :entry_count], concentrations[:, entry_count:]
    return np.array([alpha, beta, alpha + beta])


def _log_beta(concentrations: Array) -> Array:
    """Return log B(α, β) = log Γ(α) + log Γ(β) − log Γ(α + β), (N, entries)."""
    log_gammas = log_gamma(concentrations)
    log_beta: Array = log_gammas[0] + log_gammas[1] - log_gammas[2]
    return log_beta


def _compute_mean_logs(concentrations: Array) -> Array:
    """Return E log x = ψ(α) − ψ(α + β) and E log(1 − x) = ψ(β) − ψ(α + β), (2, N, entries)."""
    digammas = digamma(concentrations)
    mean_logs: Array = digammas[:2] - digammas[2]
    return mean_logs


def _backpropagate(z: Array, derivatives: Array) -> Array:
    """Convert `derivatives` in α and β, (2, N, entries), to derivatives in z, (N, size)."""
    dz: Array = np.hstack(tuple(derivatives)) * sigmoid(z)  # the derivative of softplus
    return dz.astype(z.dtype, copy=False)


def _sum_entries(z: Array, terms: Array) -> Array:
    """Return the sum of `terms` (N, entries) over an action's entries, in the dtype of `z`."""
    total: Array = terms.sum(axis=1).astype(z.dtype, copy=False)
    return total
