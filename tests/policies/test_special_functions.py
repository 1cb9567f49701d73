"""log Γ, ψ and ψ′ against SciPy's values, the standard library and their identities."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npgrad.policies.special_functions import digamma, log_gamma, trigamma

# x, and gammaln(x), digamma(x) and polygamma(1, x) from scipy.special 1.17.1.
SCIPY_VALUES = [
    (1e-08, 18.42068073818021, -100000000.57721564, 1e16),
    (0.01, 4.599479878042022, -100.56088545786868, 10001.621213528311),
    (0.5, 0.5723649429247, -1.9635100260214235, 4.93480220054468),
    (1.0, 0.0, -0.5772156649015329, 1.6449340668482266),
    (1.4616321449683622, -0.1214862905358497, -9.241265521729427e-17, 0.9676722454476214),
    (1.7, -0.09580769740706585, 0.20854787487349394, 0.7932328301639984),
    (2.0, 0.0, 0.42278433509846713, 0.6449340668482266),
    (3.25, 0.9358019311087253, 1.016990911068179, 0.3597982903095798),
    (9.99, 12.779315214350195, 2.250700372831201, 0.10527695014824176),
    (10.0, 12.801827480081469, 2.251752589066721, 0.10516633568168576),
    (47.5, 134.87498931216194, 3.8501664624463934, 0.02127579322371251),
    (1000.0, 5905.220423209181, 6.907255195648812, 0.001000500166666633),
    (1000000.0, 12815504.569147611, 13.81551005796419, 1.0000005000001667e-06),
    (1000000000000000.0, 3.3538776394910668e16, 34.538776394910684, 1.0000000000000005e-15),
    (1e100, 2.292585092994046e102, 230.25850929940458, 1e-100),
]
# Near a root of log Γ or ψ, the error is the rounding of terms as large as log Γ(12) = 17.5.
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 2e-14, 1e-14

positive_numbers = st.floats(-6, 9).map(lambda exponent: 10.0**exponent)


def approximate(expected):
    return pytest.approx(expected, rel=RELATIVE_TOLERANCE, abs=ABSOLUTE_TOLERANCE)


def test_special_functions_match_scipy():
    x, expected_log_gamma, expected_digamma, expected_trigamma = np.transpose(SCIPY_VALUES)
    assert log_gamma(x) == approximate(expected_log_gamma)
    assert digamma(x) == approximate(expected_digamma)
    np.testing.assert_allclose(trigamma(x), expected_trigamma, RELATIVE_TOLERANCE)


@given(positive_numbers)
def test_log_gamma_matches_standard_library(x):
    assert log_gamma(x) == approximate(math.lgamma(x))


@given(positive_numbers)
def test_digamma_and_trigamma_satisfy_duplication_formulas(x):
    assert digamma(2 * x) == approximate((digamma(x) + digamma(x + 0.5)) / 2 + math.log(2))
    expected = (trigamma(x) + trigamma(x + 0.5)) / 4
    np.testing.assert_allclose(trigamma(2 * x), expected, RELATIVE_TOLERANCE)


@given(st.floats(0.05, 0.95))
def test_digamma_and_trigamma_satisfy_reflection_formulas(x):
    assert digamma(1 - x) - digamma(x) == approximate(math.pi / math.tan(math.pi * x))
    assert trigamma(1 - x) + trigamma(x) == approximate((math.pi / math.sin(math.pi * x)) ** 2)


@given(positive_numbers)
@pytest.mark.parametrize(("function", "derivative"), [(log_gamma, digamma), (digamma, trigamma)])
def test_derivatives_match_central_differences(function, derivative, x):
    step = 1e-5 * x
    expected = (function(x + step) - function(x - step)) / (2 * step)
    assert derivative(x) == pytest.approx(expected, rel=1e-8, abs=1e-8 / x)


@pytest.mark.parametrize("function", [log_gamma, digamma, trigamma])
def test_special_functions_keep_shape_and_compute_in_float64(function):
    x = np.linspace(1, 3e38, 24, dtype=np.float32).reshape(2, 3, 4)
    expected = [function(float(value)) for value in x.flat]
    assert function(x) == approximate(np.reshape(expected, x.shape))
