"""Section 7: the update in the plane of the plain gradient and the natural direction."""

from dataclasses import dataclass

import numpy as np

from npgrad.algorithms.natural_gradient import step_length
from npgrad.base.types import Array
from npgrad.fisher.cg import conjugate_gradient
from npgrad.inspection.convergence import run_steepest_descent
from npgrad.inspection.linear_system import (
    NO_EXACT_SOLUTION,
    LinearSystem,
    SectionSkipped,
    compute_angle,
)

GRID_ANGLES, GRID_RADII = np.linspace(0, 2 * np.pi, 41), np.linspace(0, 1.5, 11)
ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 201)
ITERATION_COUNT = 10


@dataclass(frozen=True)
class ProjectedStep:
    """A step's projection `point` (2,), its angle `off_plane` in degrees, and its true `gain`."""

    point: Array
    off_plane: float
    gain: float


@dataclass(frozen=True)
class Geometry:
    """Steps Δ as points (…, 2): their components along g, and orthogonal to g towards x.

    angle: between g and the exact direction x, in degrees.
    points, gain, kl: a polar grid, and the surrogate's true gain and the true mean KL on it.
    ellipse, undamped: where ½ Δᵀ(F + λI)Δ = δ, and where ½ ΔᵀFΔ = δ.
    plain, natural: the steps along g and along x that end on the ellipse, with their true gains.
    cg, descent: each method's iterates times the natural step's β. They leave the plane, and
        are projected onto it in the norm of F + λI.
    trials: the update's line-search trials, projected likewise.
    taken, given: the update's step and the step to `theta_new`; None for a zero step.
    """

    angle: float
    points: Array
    gain: Array
    kl: Array
    ellipse: Array
    undamped: Array
    plain: Array
    natural: Array
    plain_gain: float
    natural_gain: float
    cg: Array
    descent: Array
    trials: Array
    taken: ProjectedStep | None
    given: ProjectedStep | None


def compute_geometry(system: LinearSystem, left_out: dict[str, str]) -> Geometry:
    """Return the surrogate, the trust region and the steps in the plane of g and x."""
    system.require_gradient()
    F, g, damping, delta = system.fisher, system.g, system.damping, system.kl_limit
    x = system.solve_exactly(damping)
    if x is None:
        raise SectionSkipped(NO_EXACT_SOLUTION)
    if not compute_angle(x, g) > 1e-3:
        raise SectionSkipped("the natural direction is parallel to g, so they span no plane")
    basis, R = np.linalg.qr(np.column_stack([g, x]))
    basis = basis * np.sign(np.diagonal(R))
    F_basis = F @ basis
    curvature = basis.T @ F_basis  # F within the plane, (2, 2)
    damped = curvature + damping * np.eye(2)
    # Δ @ projection is the point of the plane that is nearest to Δ in the norm of F + λI.
    projection = np.linalg.solve(damped, (F_basis + damping * basis).T).T

    def compute_ellipse(A: Array, angles: Array) -> Array:
        """Return the points Δ, (angles, 2), with ½ ΔᵀAΔ = δ."""
        eigenvalues, eigenvectors = np.linalg.eigh(A)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        semi_axes = np.sqrt(2 * delta / eigenvalues.clip(1e-12 * eigenvalues[1]))
        return np.asarray(circle * semi_axes @ eigenvectors.T)

    def project_step(theta_new: Array | None) -> ProjectedStep | None:
        if theta_new is None or not (step := theta_new - surrogate.theta).any():
            return None
        with np.errstate(all="ignore"):
            gain = surrogate.gain(surrogate.theta + step)
        off_plane = compute_angle(step, basis @ (step @ basis))
        return ProjectedStep(step @ projection, off_plane, gain)

    # The grid covers the undamped ellipse, unless that is far larger than the damped one.
    grid_ellipse = compute_ellipse(curvature + 0.1 * damping * np.eye(2), GRID_ANGLES)
    points = GRID_RADII[:, None, None] * grid_ellipse
    surrogate, report = system.surrogate, system.snapshot.report
    beta = step_length(F, x, delta, damping)
    steps = step_length(F, g, delta, damping) * g, beta * x
    with np.errstate(all="ignore"):
        thetas = (surrogate.theta + basis @ point for point in points.reshape(-1, 2))
        measured = np.transpose([(surrogate.gain(theta), surrogate.kl(theta)) for theta in thetas])
        gains = [surrogate.gain(surrogate.theta + step) for step in steps]
    cg = conjugate_gradient(F, g, ITERATION_COUNT, damping=damping, keep_iterates=True).iterates
    assert cg is not None
    full_step = np.zeros(2) if report.full_step is None else report.full_step @ projection
    return Geometry(
        angle=compute_angle(x, g),
        points=points,
        gain=measured[0].reshape(points.shape[:2]),
        kl=measured[1].reshape(points.shape[:2]),
        ellipse=compute_ellipse(damped, ELLIPSE_ANGLES),
        undamped=compute_ellipse(curvature, ELLIPSE_ANGLES),
        plain=steps[0] @ basis,
        natural=steps[1] @ basis,
        plain_gain=gains[0],
        natural_gain=gains[1],
        cg=beta * cg @ projection,
        descent=beta * run_steepest_descent(system, damping, ITERATION_COUNT) @ projection,
        trials=np.outer([trial.fraction for trial in report.trials], full_step),
        taken=project_step(system.snapshot.theta_new),
        given=project_step(system.snapshot.given_theta),
    )
