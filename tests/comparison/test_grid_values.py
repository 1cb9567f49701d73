"""Grid values are compared after parsing."""

import pytest

import npgrad


@pytest.mark.parametrize(
    "grid",
    [
        {"kl_limit": [0.1, 0.1]},
        {"kl_limit": ["0.1", "0.10"]},
        {"kl_limit": ["0.1..0.01", "1e-1..1e-2"]},
        {"hidden": ["8x8", (8, 8)]},
        {"batch_steps": ["1e3", 1000]},
        {"bias": ["yes", True]},
        {"solver": ["CG", "cg"]},
    ],
)
def test_duplicate_grid_value_is_rejected(grid):
    with pytest.raises(npgrad.InputError, match=f"the same {min(grid)} twice"):
        npgrad.compare("CartPole-v1", "trpo", grid=grid, seeds=1, steps=1)
