"""The sections `geometry` and `turning`, against dense linear algebra."""

import numpy as np
import pytest

import npgrad
from tests.strategies import sample_softmax_case


def compute_angle(u, v):
    return np.degrees(np.arccos(u @ v / np.linalg.norm(u) / np.linalg.norm(v)))


def test_geometry_matches_the_npg_step_and_the_gradient():
    policy, theta, batch, _ = case = sample_softmax_case()
    options = {"damping": 0.01, "kl_limit": 0.02, "solver": "cholesky"}
    plane = npgrad.inspect_update(policy, theta, batch, sections="geometry", **options).geometry
    theta_new, report = npgrad.npg_step(*case, **options)
    step, g = theta_new - theta, npgrad.policy_gradient(policy, theta, batch)
    unit_g = g / np.linalg.norm(g)
    unit_normal = (normal := step - (step @ unit_g) * unit_g) / np.linalg.norm(normal)
    assert plane.natural == pytest.approx([step @ unit_g, step @ unit_normal])
    assert plane.trials[0] == pytest.approx(plane.natural)
    assert plane.natural_gain == pytest.approx(report.gain)
    # The natural step maximizes gᵀΔ on the ellipse.
    assert plane.ellipse[:, 0].max() == pytest.approx(plane.natural[0], rel=1e-3)
    assert plane.cg[1] == pytest.approx(plane.descent[1])
    assert abs(plane.cg[1, 1]) < 1e-9
    grid_theta = theta + plane.points[7, 5] @ [unit_g, unit_normal]
    assert plane.kl[7, 5] == pytest.approx(policy.kl(theta, grid_theta, batch.obs).mean())


@pytest.mark.parametrize("state_count", [4, 40], ids=["few states", "many states"])
def test_damping_sweep_matches_the_dense_solve(state_count):
    policy, theta, full_batch, _ = sample_softmax_case()
    rows = slice(state_count)
    batch = npgrad.Batch(
        full_batch.obs[rows], full_batch.actions[rows], full_batch.advantages[rows]
    )
    turning = npgrad.inspect_update(policy, theta, batch, sections="turning").turning
    F, g = (
        npgrad.Fisher(policy, theta, batch.obs).dense(),
        npgrad.policy_gradient(policy, theta, batch),
    )
    x, is_update_damping = np.linalg.solve(F + 0.01 * np.eye(len(g)), g), turning.dampings == 0.01
    assert turning.to_plain[is_update_damping] == pytest.approx(compute_angle(x, g))
    assert turning.to_natural[is_update_damping] == pytest.approx(
        compute_angle(x, np.linalg.pinv(F, 1e-13) @ g), abs=0.01
    )
    assert turning.to_natural[0] < 1
    assert turning.to_plain[-1] < 1


def test_default_update_has_hidden_layer_curvature_and_a_readable_solver_status():
    inspection = npgrad.inspect_update(
        "CartPole-v1", sections="fisher", cg_iterations=25, damping=0.01
    )
    hidden_trace = sum(block.trace for block in inspection.fisher.blocks[:2])
    assert hidden_trace > 0.01 * sum(block.trace for block in inspection.fisher.blocks)
    assert inspection.angle < 0.1
    assert inspection.gain_fraction == pytest.approx(1)
    assert "max_iterations" not in str(inspection)
