"""The linear-quadratic regulator, with a linear Gaussian policy."""

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from npgrad.base.errors import InputError
from npgrad.base.kinds import FRACTION, NON_NEGATIVE
from npgrad.base.options import parse_value
from npgrad.base.types import Array
from npgrad.envs.batched import BatchedEnv
from npgrad.exact.lyapunov import CANCELLATION_RTOL, LyapunovEquation, factor_semidefinite
from npgrad.exact.riccati import compute_cost_matrix, compute_optimal_gain
from npgrad.exact.validation import validate_array, validate_env_sizes
from npgrad.fisher.fisher import Fisher
from npgrad.nn.dense import Dense
from npgrad.nn.log_std import LogStd
from npgrad.policies.gaussian import LOG_STD_FLOOR, Gaussian
from npgrad.policies.normalizer import Normalizer
from npgrad.policies.policy import Policy


class Regulator:
    """The linear-quadratic regulator: a continuous problem whose return and gradient are exact.

    The dynamics are x′ = Ax + Bu + noise · N(0, I) from x₀ ~ N(0, I), and the reward is −(xᵀQx +
    uᵀRu).

    Parameters
    ----------
    A : (n, n) array
        The state transition matrix.
    B : (n, m) array
        The input matrix, which multiplies the action u.
    Q : (n, n) array
        The state cost matrix, positive semi-definite.
    R : (m, m) array
        The action cost matrix, positive semi-definite. A singular R is treated as the limit of
        R + εI, so a gain whose actions grow faster than γ discounts them has J = −∞.
    gamma : float
        The discount γ, from 0 to 1.
    noise : float
        The standard deviation of the process noise in each step.

    Attributes
    ----------
    policy : Policy
        Samples u ~ N(Kx, Σ) with Σ = diag(σ²). Its θ is Kᵀ (n, m), flattened, then log σ (m,). A
        log σ at its floor makes it deterministic, which a finite return at γ = 1 requires.

    Examples
    --------
    >>> import npgrad
    >>> problem = npgrad.exact.Regulator(A=[[1]], B=[[1]], Q=[[1]], R=[[1]], gamma=1)
    >>> problem.expected_return(problem.theta_of([[-1]]))  # u = −x reaches x = 0 in one step
    -2.0
    >>> round(problem.optimal_return(), 3)
    -1.618
    """

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        gamma: float = 0.9,
        noise: float = 0.0,
    ) -> None:
        self.B = validate_array("B", B, (None, None))
        n, m = self.B.shape
        self.A = validate_array("A", A, (n, n))
        self.Q, self.R = _validate_cost("Q", Q, n), _validate_cost("R", R, m)
        self.gamma: float = parse_value("gamma", FRACTION, gamma)
        self.noise: float = parse_value("noise", NON_NEGATIVE, noise)
        if self.gamma == 1 and self.noise:
            raise InputError(
                f"noise={self.noise:g} has an infinite cost at gamma=1; set gamma < 1 or noise=0"
            )
        identity = Normalizer.identity(np.zeros(n, bool))  # so that a trained θ is still K
        self.policy = Policy([Dense(n, m, bias=False, gain=0.01), LogStd(m)], Gaussian(m), identity)

    def env(self, num_envs: int = 1, max_episode_steps: int | None = 100) -> BatchedEnv:
        """Return a Gymnasium VectorEnv that samples the problem. Episodes end only by truncation.

        Parameters
        ----------
        num_envs : int
            The number of sub-environments.
        max_episode_steps : int or None
            The time limit, if any.

        Returns
        -------
        BatchedEnv
            An environment for `train` or a `Collector`.
        """
        return RegulatorEnv(self, *validate_env_sizes(num_envs, max_episode_steps))

    def theta_of(self, K: ArrayLike) -> Array:
        """Return the θ (P,) of the deterministic policy u = Kx, for K (m, n)."""
        K = validate_array("K", K, self.B.T.shape)
        return np.concatenate([K.T.ravel(), np.full(len(K), LOG_STD_FLOOR)])

    def expected_return(self, theta: Array) -> float:
        """Return J = −tr(P) − (γ tr(PW) + tr(RΣ)) / (1 − γ).

        P is `cost_matrix`, and W = BΣBᵀ + noise² · I is the covariance that each step adds.

        Parameters
        ----------
        theta : (P,) array
            The policy's parameters.

        Returns
        -------
        float
            J, or −∞ if the cost grows faster than γ discounts it.
        """
        K, variances = self._split_theta(theta)
        P = self._solve_cost_matrix(K, variances)
        if P is None:
            return -np.inf
        state_cost = np.trace(P @ self._compute_source_moment(variances))
        return -float(state_cost + np.diag(self.R) @ variances * self._effective_horizon)

    def moments(self, theta: Array) -> Array:
        """Return the state's discounted second moment X = Σₜ γᵗ E[xₜxₜᵀ], (n, n), for θ (P,)."""
        K, variances = self._split_theta(theta)
        # X = source + γMXMᵀ is the equation of the cost matrix for the transposed system.
        source_factor = factor_semidefinite(self._compute_source_moment(variances))
        equation = LyapunovEquation(self.A.T, K.T, self.B.T, source_factor)
        if self.gamma * equation.growth_rate >= 1 or (self.gamma == 1 and variances.any()):
            raise self._create_divergence_error("the state's moments are infinite")
        return equation.solve(self.gamma)

    def cost_matrix(self, theta: Array) -> Array:
        """Return the matrix P (n, n) with V(x) = −xᵀPx + constant, for the policy at θ."""
        P = self._solve_cost_matrix(*self._split_theta(theta))
        if P is None:
            raise self._create_divergence_error("the cost is infinite")
        return P

    def gradient(self, theta: Array) -> Array:
        """Return ∇J, (P,), for θ (P,).

        With M = A + BK it is −2(RK + γBᵀPM)X in K, and −2σ² diag(R + γBᵀPB) / (1 − γ) in log σ.
        """
        K, variances = self._split_theta(theta)
        P = self.cost_matrix(theta)
        M = self.A + self.B @ K
        d_gain = -2 * (self.R @ K + self.gamma * self.B.T @ P @ M) @ self.moments(theta)
        curvature = np.diag(self.R + self.gamma * self.B.T @ P @ self.B)
        d_log_std = -2 * variances * curvature * self._effective_horizon
        return np.concatenate([d_gain.T.ravel(), d_log_std])

    def fisher(self, theta: Array) -> Fisher:
        """Return F at θ (P,) under the visitation, which is normalized unless γ = 1.

        The policy is linear, so F depends only on X, and any n states with that moment give it.
        """
        X = self.moments(theta) / (self._effective_horizon or 1)
        states = np.sqrt(len(X)) * np.linalg.cholesky(X).T
        return Fisher(self.policy, validate_array("theta", theta, (self.policy.size,)), states)

    def optimal_theta(self) -> Array:
        """Return the optimal θ, (P,): the K of Riccati's equation, and σ at its floor."""
        C, D = factor_semidefinite(self.Q), factor_semidefinite(self.R)
        return self.theta_of(compute_optimal_gain(self.A, self.B, C, D, self.gamma))

    def optimal_return(self) -> float:
        """Return the highest J of any policy."""
        return self.expected_return(self.optimal_theta())

    @property
    def _effective_horizon(self) -> float:
        """Σₜ γᵗ, which multiplies the cost of noise. At γ = 1 there is no noise, and it is 0."""
        return 1 / (1 - self.gamma) if self.gamma < 1 else 0.0

    def _split_theta(self, theta: Array) -> tuple[Array, Array]:
        """Return K (m, n) and σ² (m,)."""
        blocks = self.policy.blocks(validate_array("theta", theta, (self.policy.size,)))
        log_std = blocks["log_std"]
        return blocks["dense0.weight"].T, np.exp(2 * log_std) * (log_std > LOG_STD_FLOOR)

    def _compute_source_moment(self, variances: Array) -> Array:
        """Return I + γW / (1 − γ), (n, n): the discounted second moment of x₀ and all the noise."""
        identity = np.eye(len(self.A))
        W = (self.B * variances) @ self.B.T + self.noise**2 * identity
        return np.asarray(identity + self.gamma * self._effective_horizon * W)

    def _solve_cost_matrix(self, K: Array, variances: Array) -> Array | None:
        """Return the P (n, n) of u ~ N(Kx, diag(variances)), or None if its cost is infinite."""
        if self.gamma == 1 and variances.any():
            return None
        C, D = factor_semidefinite(self.Q), factor_semidefinite(self.R)
        return compute_cost_matrix(self.A, self.B, C, D, K, self.gamma)

    def _create_divergence_error(self, summary: str) -> InputError:
        return InputError(
            f"{summary} for this theta at gamma={self.gamma:g}; expected a gain K with "
            "gamma * spectral_radius(A + BK)**2 < 1, and at gamma=1 the deterministic theta_of(K)"
        )


class RegulatorEnv(BatchedEnv):
    """Samples a Regulator. The state is (n, num_envs)."""

    def __init__(self, problem: Regulator, num_envs: int, max_episode_steps: int | None) -> None:
        self.problem = problem
        spaces = (Box(-np.inf, np.inf, (size,), np.float64) for size in problem.B.shape)
        observation_space, action_space = spaces
        super().__init__(num_envs, max_episode_steps, observation_space, action_space)

    def start(self, count: int) -> Array:
        return self.np_random.standard_normal((len(self.problem.A), count))

    def advance(self, state: Array, actions: Array) -> tuple[Array, Array, Array]:
        problem, x, u = self.problem, state, actions.T
        costs = (x * (problem.Q @ x)).sum(axis=0) + (u * (problem.R @ u)).sum(axis=0)
        noise = problem.noise * self.np_random.standard_normal(x.shape)
        return problem.A @ x + problem.B @ u + noise, -costs, np.zeros(len(costs), bool)

    def observe(self, state: Array) -> Array:
        return state.T.copy()


def _validate_cost(name: str, matrix: ArrayLike, size: int) -> Array:
    """Return the symmetric part of a cost matrix (size, size), which must be semi-definite."""
    matrix = validate_array(name, matrix, (size, size))
    matrix = (matrix + matrix.T) / 2  # a quadratic form depends only on this part
    # Scale the diagonal to 1, so that a large entry cannot hide a negative eigenvalue. An entry
    # that is not positive has no scale of its own, and is compared with the largest.
    scales = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), np.abs(matrix).max() or 1))
    eigenvalues = np.linalg.eigvalsh(matrix / scales / scales[:, None])
    if eigenvalues[0] < -CANCELLATION_RTOL * eigenvalues[-1]:
        raise InputError(
            f"{name} must be positive semi-definite, got an eigenvalue of {eigenvalues[0]:g} "
            "after scaling its diagonal"
        )
    return np.asarray(matrix)
