"""Check a distribution's closed forms against its log-probability and its samples."""

from collections.abc import Callable

import numpy as np

from npgrad.base.errors import InputError, require_shape
from npgrad.base.types import Array
from npgrad.check.gradients import check_gradient
from npgrad.check.identities import MAX_ENTRIES, check_close, check_curvature, run_checks
from npgrad.check.pytree import to_float64_array
from npgrad.check.report import CheckReport
from npgrad.policies.distribution import Distribution

ROW_COUNT = 3  # z has several rows, to detect a sum over the wrong axis
OUTPUT_STD = 0.7  # z is small, so that every outcome's probability is far from 0
SAMPLE_COUNT = 20_000  # gives a standard error of 0.7% of a sample's standard deviation
MAX_SAMPLE_ENTRIES = 2_000_000  # bounds samples × outputs, and so the memory, to 16 MB per array
MAX_STANDARD_ERRORS = 6  # a normal mean exceeds this with probability 2e-9
# An outcome of probability 10 / n is absent from n samples with probability e⁻¹⁰. Its value is
# assumed to exceed the largest sampled one by at most 10, as a log-probability of that order does.
RARE_OUTCOME_COUNT = RARE_OUTCOME_EXCESS = 10
ZERO_KL_TOLERANCE = 1e-12  # the round-off of float64 terms of order 1 that cancel


def check_distribution(
    distribution: Distribution, z: Array | None = None, *, seed: int = 0
) -> CheckReport:
    """Check a distribution's closed forms against its log-probability and its samples.

    Derivatives are compared with finite differences. Each expectation is compared with a mean over
    samples at z's first row, which detects errors of several per cent.

    Parameters
    ----------
    distribution : Distribution
        The instance to check.
    z : ndarray (N, distribution.size), optional
        The network outputs at which to check it. Random by default.
    seed : int
        Seeds z, the samples and the random directions.

    Returns
    -------
    CheckReport
        A row for each identity.

    Examples
    --------
    >>> import npgrad
    >>> npgrad.check_distribution(npgrad.Categorical(3)).verdict
    'pass'
    """
    if not isinstance(distribution, Distribution):
        raise InputError(f"distribution must be a Distribution instance, not {distribution!r}")
    rng = np.random.default_rng(seed)
    if z is None:
        z = rng.normal(0, OUTPUT_STD, (ROW_COUNT, distribution.size))
    z = to_float64_array("z", z)
    require_shape("z", z, (None, distribution.size))
    checker = _DistributionChecker(distribution, z, rng)
    checks = {
        "score": checker.check_score,
        "fisher_root = Hessian of kl": checker.check_fisher_root,
        "kl with itself = 0": checker.check_zero_kl,
        "sample: E score = 0": checker.check_score_mean,
        "fisher_root = E score²": checker.check_score_variance,
        "kl = E log ratio": checker.check_kl,
        "entropy = −E log_prob": checker.check_entropy,
    }
    optional_checks = {
        "kl_gradient": checker.check_kl_gradient,
        "entropy_gradient": checker.check_entropy_gradient,
    }
    if not distribution.action_shape:
        optional_checks["probabilities"] = checker.check_probabilities
    for method, check in optional_checks.items():
        if getattr(type(distribution), method) is not getattr(Distribution, method):
            checks[method] = check
    return CheckReport.combine({type(distribution).__name__.lower(): run_checks(checks)})


class _DistributionChecker:
    """The checks of the distribution `pi` at the outputs z (N, size), one method per identity."""

    def __init__(self, distribution: Distribution, z: Array, rng: np.random.Generator) -> None:
        self.pi, self.z = distribution, z
        self.row_weights = rng.uniform(1, 2, len(z))
        self.v = rng.normal(size=z.shape)
        self.z_new = _select_distant_outputs(distribution, z)
        self.actions = distribution.validate_actions(distribution.sample(z, rng), len(z))
        # Expectations are estimated from many samples at the first row of z.
        sample_count = min(SAMPLE_COUNT, MAX_SAMPLE_ENTRIES // distribution.size)
        self.z_repeated = np.repeat(z[:1], sample_count, axis=0)
        self.samples = distribution.sample(self.z_repeated, rng)

    def check_score(self) -> CheckReport:
        analytic = self.pi.score(self.z, self.actions)
        return self._check_row_gradients(
            lambda z: self.pi.log_prob(z, self.actions), analytic, self.z
        )

    def check_kl_gradient(self) -> CheckReport:
        analytic = self.pi.kl_gradient(self.z, self.z_new)
        return self._check_row_gradients(lambda z: self.pi.kl(self.z, z), analytic, self.z_new)

    def check_entropy_gradient(self) -> CheckReport:
        analytic = self.pi.entropy_gradient(self.z)
        if not analytic.any():  # a constant f is inconclusive, so add Σz to it
            return self._check_row_gradients(
                lambda z: self.pi.entropy(z) + z.sum(axis=1), analytic + 1, self.z
            )
        return self._check_row_gradients(self.pi.entropy, analytic, self.z)

    def check_fisher_root(self) -> CheckReport:
        analytic = self._compute_quadratic_forms()
        return check_curvature(lambda t: self.pi.kl(self.z, self.z + t * self.v), analytic)

    def check_zero_kl(self) -> CheckReport:
        kl = self.pi.kl(self.z, self.z)
        return check_close(kl, np.zeros(len(self.z)), "kl(z, z) is not 0", ZERO_KL_TOLERANCE)

    def check_probabilities(self) -> CheckReport:
        actual = self.pi.probabilities(self.z)
        row_count, action_count = actual.shape
        log_probs = [self.pi.log_prob(self.z, np.full(row_count, a)) for a in range(action_count)]
        return check_close(actual, np.exp(log_probs).T, "probabilities differs from exp(log_prob)")

    def check_score_mean(self) -> CheckReport:
        return _check_expectation(0.0, self._project_scores(), "sample does not draw from log_prob")

    def check_score_variance(self) -> CheckReport:
        analytic, squares = self._compute_quadratic_forms()[0], self._project_scores() ** 2
        return _check_expectation(analytic, squares, "SSᵀ is not the score's variance")

    def check_kl(self) -> CheckReport:
        z_new = np.repeat(self.z_new[:1], len(self.z_repeated), axis=0)
        old_log_probs = self.pi.log_prob(self.z_repeated, self.samples)
        log_ratios = old_log_probs - self.pi.log_prob(z_new, self.samples)
        analytic = self.pi.kl(self.z, self.z_new)[0]
        return _check_expectation(analytic, log_ratios, "kl is not KL(old ‖ new)")

    def check_entropy(self) -> CheckReport:
        log_probs = self.pi.log_prob(self.z_repeated, self.samples)
        analytic = self.pi.entropy(self.z)[0]
        return _check_expectation(analytic, -log_probs, "entropy and log_prob disagree")

    def _check_row_gradients(
        self, f: Callable[[Array], Array], analytic: Array, z: Array
    ) -> CheckReport:
        """Check that row i of `analytic` is the gradient of f(z)[i], through a weighted sum."""
        require_shape("the result", analytic, z.shape)
        weighted = self.row_weights[:, None] * analytic
        return check_gradient(
            lambda z: self.row_weights @ f(z), weighted, z, max_entries=MAX_ENTRIES
        )

    def _compute_quadratic_forms(self) -> Array:
        """Return vᵀMv = ‖Sᵀv‖² for each row, (N,), where S is `fisher_root`."""
        root = self.pi.fisher_root(self.z)
        require_shape("fisher_root(z)", root, (*self.z.shape, None)[: max(root.ndim, 2)])
        projected = root * self.v if root.ndim == 2 else np.einsum("nkr,nk->nr", root, self.v)
        return np.asarray(np.square(projected).sum(axis=1))

    def _project_scores(self) -> Array:
        """Return each sample's score along the first row of v."""
        return np.asarray(self.pi.score(self.z_repeated, self.samples) @ self.v[0])


@np.errstate(all="ignore")
def _select_distant_outputs(distribution: Distribution, z: Array) -> Array:
    """Return valid outputs far enough from z to distinguish KL(old ‖ new) from its reverse.

    The KL is symmetric to second order, so the offsets are of order 1. They differ between columns,
    since a softmax ignores a common offset. They are halved until the KL is finite, down to 1e-3.
    """
    offset: Array = np.sign(z) * np.linspace(3, 0.5, z.shape[1])
    while abs(offset).max() > 1e-3 and not np.isfinite(distribution.kl(z, z + offset)).all():
        offset /= 2
    return z + offset


def _check_expectation(analytic: float, samples: Array, cause: str) -> CheckReport:
    """Check that `analytic` is the mean of the n `samples`.

    The tolerance is 6 · std / √n + 10 · (10 + max|sample|) / n. The second term allows for outcomes
    that are too rare to have been sampled.
    """
    n, std = len(samples), float(samples.std())
    rare_outcome_term = RARE_OUTCOME_COUNT * (RARE_OUTCOME_EXCESS + abs(samples).max()) / n
    tolerance = float(MAX_STANDARD_ERRORS * std / n**0.5 + rare_outcome_term)
    return check_close(np.array(analytic), samples.mean(), cause, tolerance, scale=std)
