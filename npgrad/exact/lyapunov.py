"""Lyapunov's equation and invariant subspaces, computed independently of the states' units.

Rotations and norms add up entries of different states, so they are meaningful only in comparable
units. Every computation here therefore starts from `compute_state_scales`.
"""

import numpy as np

from npgrad.base.types import Array

EPSILON = np.finfo(float).eps
CANCELLATION_RTOL = 1e-12  # a sum below this fraction of its terms' magnitudes counts as zero
MAX_DOUBLINGS = 64  # 2⁶⁴ terms suffice for any decay rate that float64 distinguishes from 1


def compute_spectral_radius(M: Array) -> float:
    """Return the largest magnitude of an eigenvalue of M (n, n), or 0 if n is 0."""
    return float(np.abs(np.linalg.eigvals(M)).max(initial=0))


def compute_state_scales(A: Array, C: Array) -> Array:
    """Return how strongly each state affects the outputs Cx within n steps of x′ = Ax, (n,).

    The scales d transform as the columns of C do, so d · x does not depend on the units of x. They
    are sums of magnitudes, and so 0 only for a state that has no path to an output.
    """
    coupling = np.abs(A) / max(1, compute_spectral_radius(np.abs(A)))
    scales = direct_effects = np.abs(C).sum(axis=0)
    for _ in range(len(A) - 1):
        scales = direct_effects + scales @ coupling
    return np.asarray(scales)


def round_scales(scales: Array) -> Array:
    """Return the next powers of two, which scale without rounding error; 1 for a scale of 0."""
    return np.asarray(np.ldexp(1.0, np.frexp(scales)[1]))


def factor_semidefinite(S: Array) -> Array:
    """Return a factor C (n, n) with CᵀC = S, for a positive semi-definite S (n, n)."""
    is_positive = np.diag(S) > 0
    scales = round_scales(np.sqrt(np.diag(S) * is_positive))
    scaled = S / scales / scales[:, None] * np.outer(is_positive, is_positive)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled)
    # A square root would magnify an eigenvalue that is only rounding error.
    eigenvalues[eigenvalues < len(S) * EPSILON * eigenvalues.max(initial=0)] = 0
    return np.asarray(np.sqrt(eigenvalues)[:, None] * eigenvectors.T * scales * is_positive)


class LyapunovEquation:
    """The equation P = CᵀC + γMᵀPM, for the closed-loop matrix M = A + BK.

    With a large gain K, the powers of M are small differences of large terms. The equation is
    therefore solved in coordinates z = Tx that approximately diagonalize P. There, large and small
    terms are in separate entries.

    Attributes
    ----------
    T, T_inverse : (n, n) array
        The change of coordinates and its inverse.
    M : (n, n) array
        The closed-loop matrix in the coordinates z.
    growth_rate : float
        The squared spectral radius of M. The solution is finite if γ · growth_rate < 1.
    """

    def __init__(self, A: Array, B: Array, K: Array, C: Array) -> None:
        self.T, self.T_inverse = _compute_principal_axes(A, B, K, C)
        self.M = self.T @ A @ self.T_inverse + (self.T @ B) @ (K @ self.T_inverse)
        self.growth_rate = compute_spectral_radius(self.M) ** 2
        self._C = C @ self.T_inverse

    def solve(self, gamma: float) -> Array:
        """Return P (n, n) in the original coordinates x."""
        return np.asarray(self.T.T @ self.solve_transformed(gamma) @ self.T)

    def solve_transformed(self, gamma: float) -> Array:
        """Return P (n, n) in the coordinates z. Each iteration doubles the terms of its series."""
        P, M = self._C.T @ self._C, np.sqrt(gamma) * self.M
        for _ in range(MAX_DOUBLINGS):
            if np.square(M).sum() < EPSILON**2:
                break
            P, M = P + M.T @ P @ M, M @ M
        return np.asarray(P)


def _compute_principal_axes(A: Array, B: Array, K: Array, C: Array) -> tuple[Array, Array]:
    """Return T and T⁻¹, (n, n): a scaling, then a rotation that diagonalizes P's first terms."""
    effects = compute_state_scales(np.abs(A) + np.abs(B) @ np.abs(K), C)
    scales, M = round_scales(effects), A + B @ K
    M = M / max(1, compute_spectral_radius(M))  # so that its powers do not overflow
    factor = C  # a factor of the sum of P's first 1, 2, 4, … terms, up to at least n
    for _ in range((len(A) - 1).bit_length()):
        factor, M = np.asarray(np.linalg.qr(np.vstack([factor, factor @ M]), "r")), M @ M
    # States with a scale of 0 are excluded from the rotation.
    rotation, has_effect = np.eye(len(A)), effects > 0
    rotation[np.ix_(has_effect, has_effect)] = np.linalg.svd((factor / scales)[:, has_effect]).Vh
    return rotation * scales, (rotation / scales).T


def multiply_and_flush(left: Array, right: Array) -> Array:
    """Return left @ right, with 0 for each entry that cancels to rounding error."""
    product = left @ right
    return np.where(np.abs(product) > CANCELLATION_RTOL * np.abs(left) @ np.abs(right), product, 0)


def compute_observable_projection(A: Array, C: Array) -> tuple[Array, Array]:
    """Return S (k, n) and a right inverse (n, k), where Sx is the observable part of the state.

    Sx determines all future outputs Cx under x′ = Ax, and has the fewest entries that do.
    """
    scales = round_scales(compute_state_scales(A, C))
    basis = _compute_krylov_basis((scales[:, None] * A / scales).T, (C / scales).T)
    return basis.T * scales, basis / scales[:, None]


def compute_uncontrollable_radius(A: Array, B: Array) -> float:
    """Return the spectral radius of the modes of x′ = Ax + Bu that no action u affects."""
    scales = round_scales(compute_state_scales(A.T, B.T))
    A, B = A * scales / scales[:, None], B / scales[:, None]
    controllable = _compute_krylov_basis(A, B)
    complement = np.linalg.qr(controllable, "complete").Q[:, controllable.shape[1] :]
    return compute_spectral_radius(complement.T @ A @ complement)


def _compute_krylov_basis(A: Array, vectors: Array) -> Array:
    """Return an orthonormal basis (n, k) of the span of v, Av, A²v, …, for v in `vectors`."""
    basis, magnitudes = np.zeros((len(A), 0)), np.abs(vectors)
    while basis.shape[1] < len(A):
        residuals = vectors - basis @ (basis.T @ vectors)
        # Compare each entry with its own terms, so that a small but exact entry is kept.
        terms = magnitudes + np.abs(basis) @ (np.abs(basis.T) @ magnitudes)
        is_independent = (np.abs(residuals) > CANCELLATION_RTOL * terms).any(axis=0)
        if not is_independent.any():
            return basis
        residuals, terms = residuals[:, is_independent], terms[:, is_independent]
        pivot = (np.abs(residuals).max(axis=0) / terms.max(axis=0)).argmax()
        direction = residuals[:, pivot]  # the residual with the smallest relative rounding error
        direction = direction - basis @ (basis.T @ direction)  # reorthogonalize
        direction /= np.hypot.reduce(np.abs(direction))  # the norm, with no square to underflow
        basis = np.column_stack([basis, direction])
        vectors = np.column_stack([vectors[:, is_independent], A @ direction])
        magnitudes = np.column_stack([magnitudes[:, is_independent], np.abs(A) @ np.abs(direction)])
    return np.eye(len(A))  # the span is the whole space, and this basis adds no rounding error
