"""The fixed-step checker, against closed-form gradients."""

import numpy as np
import pytest

from npgrad import InputError
from npgrad.check.central_difference import check_with_fixed_step

X = np.random.default_rng(0).normal(size=(2, 3))


def sum_sines(x):
    return np.sin(x).sum()


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize(("factor", "expected"), [(1, True), (1.0001, False), (np.nan, False)])
def test_fixed_step_check_accepts_only_the_correct_gradient(unit, factor, expected):
    gradient = factor * unit * np.cos(X)
    assert check_with_fixed_step(lambda x: unit * sum_sines(x), gradient, X) is expected


def test_fixed_step_check_rejects_a_gradient_of_another_shape():
    with pytest.raises(InputError, match="gradient"):
        check_with_fixed_step(sum_sines, np.cos(X[0]), X)
