"""The Fisher matrix of a policy on a batch of states."""

import sys
from collections.abc import Iterator

import numpy as np

from npgrad.base.errors import require_shape, validate_weights
from npgrad.base.types import Array, Features
from npgrad.fisher.kronecker_factors import (
    KroneckerGroup,
    build_kronecker_groups,
    sum_group_products,
)
from npgrad.fisher.memory import DEFAULT_MEMORY_LIMIT_GB, validate_memory
from npgrad.nn.network import Trace
from npgrad.nn.one_hot import convert_to_features
from npgrad.policies.fisher_factor import DenseRoot
from npgrad.policies.policy import Policy

MIN_WORKSPACE_ELEMENTS = 2**20  # `dense` may allocate this much per chunk, however small F is
MAX_FACTOR_ELEMENTS = 2**23  # the allocation limit of `compute_groups` for one layer of a chunk


class Fisher:
    """A policy's Fisher matrix on a batch of states: F = Σₙ dₙ Dₙᵀ Mₙ Dₙ = BᵀB, (P, P).

    D is the Jacobian of the network's outputs in θ, and M = SSᵀ is the distribution's Fisher matrix
    in closed form. B stacks √dₙ Sₙᵀ Dₙ over the states. `F @ v` never forms F.

    Parameters
    ----------
    policy : Policy
        The policy.
    theta : (P,) array
        The policy's parameters.
    obs : (N, features) array
        The observations, not yet standardized.
    weights : (N,) array, optional
        The states' weights d, which sum to 1; equal by default.
    actions : (N, *action_shape) array, optional
        If given, S is each action's score, which gives the sampled Fisher Σₙ dₙ ∇log π ∇log πᵀ.
    trace : Trace, optional
        The policy's forward pass at this θ and obs, to avoid recomputing it.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> policy = npgrad.Policy([npgrad.Dense(1, 2, bias=False)], npgrad.Categorical(2))
    >>> F = npgrad.Fisher(policy, np.zeros(2), np.ones((1, 1)))
    >>> F.dense()  # diag(p) − ppᵀ
    array([[ 0.25, -0.25],
           [-0.25,  0.25]])
    >>> F @ np.array([1.0, -1.0])
    array([ 0.5, -0.5])
    """

    def __init__(
        self,
        policy: Policy,
        theta: Array,
        obs: Features,
        weights: Array | None = None,
        actions: Array | None = None,
        *,
        trace: Trace | None = None,
    ) -> None:
        self.policy, self.theta, self.obs = policy, theta, convert_to_features(obs)
        self.weights = validate_weights(weights, len(obs))
        self.trace = trace or policy.trace(theta, obs)
        self.shape, self.dtype = (policy.size, policy.size), theta.dtype
        distribution, z = policy.distribution, self.trace.outputs
        self.actions = actions
        if actions is None:
            self._root = distribution.build_root_operator(z)
        else:
            self.actions = distribution.validate_actions(actions, len(obs))
            self._root = DenseRoot(distribution.score(z, self.actions)[:, :, None])
        self._sqrt_weights = np.sqrt(self.weights).astype(self.dtype)[:, None]
        self.rank = self._root.rank  # the rank of each M; B has N · rank rows

    def root_product(self, v: Array) -> Array:
        """Return Bv, (N, rank), for v (P,): one tangent pass."""
        u: Array = self._sqrt_weights * self._root.rmatvec(self.trace.tangent(v))
        return u

    def root_transposed_product(self, u: Array) -> Array:
        """Return Bᵀu, (P,), for u (N, rank): one backward pass."""
        return self.trace.gradient(self._root.matvec(self._sqrt_weights * u))

    def __matmul__(self, v: Array) -> Array:
        """Return Fv = Bᵀ(Bv) without forming F, for v (P,) or each column of v (P, k)."""
        v = np.asarray(v, self.dtype)
        require_shape("v", v, (self.shape[0], None) if v.ndim > 1 else self.shape[:1])
        if v.ndim == 2:
            return np.column_stack([self @ column for column in v.T])
        return self.root_transposed_product(self.root_product(v))

    matvec = rmatvec = __matmul__  # SciPy's names; F is symmetric

    def quadratic_form(self, v: Array) -> float:
        """Return vᵀFv = ‖Bv‖² for v (P,), which is non-negative in floating point too."""
        return float(np.square(self.root_product(v)).sum())

    def select_states(self, rows: Array | slice) -> "Fisher":
        """Return the Fisher matrix of the states in `rows`, with their weights renormalized."""
        weights = self.weights[rows] / self.weights[rows].sum()
        actions = None if self.actions is None else self.actions[rows]
        return Fisher(self.policy, self.theta, self.obs[rows], weights, actions)

    def compute_groups(self) -> list[KroneckerGroup]:
        """Return B's rows in factored form, layer by layer: one backward pass per column of S."""
        columns = np.eye(max(self.rank, 1), self.rank, dtype=self.dtype)
        root_columns = (self._root.matvec(self._sqrt_weights * column) for column in columns)
        return build_kronecker_groups([self.trace.backpropagate(dz) for dz in root_columns])

    def iterate_chunks(self, max_states: int = sys.maxsize) -> Iterator[tuple[float, "Fisher"]]:
        """Yield (weight, chunk) with F = Σ weight · chunk, in chunks of at most `max_states`."""
        elements_per_state = max(self.rank, 1) * self.max_layer_width
        chunk_size = max(min(max_states, MAX_FACTOR_ELEMENTS // elements_per_state), 1)
        for start in range(0, len(self.obs), chunk_size):
            rows = slice(start, start + chunk_size)
            chunk_weight = float(self.weights[rows].sum())
            if chunk_weight > 0:
                yield chunk_weight, self.select_states(rows) if chunk_size < len(self.obs) else self

    def diagonal(self) -> Array:
        """Return the diagonal of F, (P,)."""
        diagonal = np.zeros(self.shape[0], self.dtype)
        for chunk_weight, chunk in self.iterate_chunks():
            for span, left, right in chunk.compute_groups():
                group_diagonal = np.square(left).T @ np.square(right).sum(axis=0)
                diagonal[span] += chunk_weight * group_diagonal.ravel()
        return diagonal

    def dense(self, memory_limit: float = DEFAULT_MEMORY_LIMIT_GB) -> Array:
        """Return F, (P, P), or raise MemoryLimitError if that exceeds `memory_limit` GB."""
        validate_memory(
            "the dense Fisher", self.shape[0], self.estimate_dense_bytes(), memory_limit
        )
        # Each state needs about max_layer_width² elements. A chunk may use as much memory as F.
        workspace = max(self.shape[0] ** 2, MIN_WORKSPACE_ELEMENTS)
        chunks = self.iterate_chunks(workspace // self.max_layer_width**2)
        return sum_group_products((weight, chunk.compute_groups()) for weight, chunk in chunks)

    def estimate_dense_bytes(self) -> int:
        """Estimate the peak memory of `dense`: F, and the sums from which it is assembled."""
        return 2 * self.shape[0] ** 2 * self.dtype.itemsize

    @property
    def max_layer_width(self) -> int:
        """The largest dimension of any parameter block of θ."""
        blocks = self.policy.blocks(self.theta).values()
        return int(max(max(block.shape, default=1) for block in blocks))
