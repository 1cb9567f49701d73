import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npgrad.base.errors import InputError
from npgrad.check import check_gradient, taylor_test
from npgrad.plots.check import plot_check
from npgrad.plots.style import import_pyplot

X = np.random.default_rng(0).normal(size=4)


def f(x):
    return np.exp(x).sum()


@given(st.integers(0, 2**32))
def test_taylor_slope_is_at_least_the_order_of_the_first_wrong_term(seed):
    x = np.random.default_rng(seed).normal(size=4)
    g = np.exp(x)  # also the Hessian's diagonal
    for gradient, hessian, verdict, slope in [
        (g, None, "pass", 2),
        (1.03 * g, None, "fail", 1),
        (g, g.__mul__, "pass", 3),
        (g, (1.03 * g).__mul__, "fail", 2),
    ]:
        report = taylor_test(f, gradient, x, hessian=hessian)
        assert (report.verdict, bool(report)) == (verdict, verdict == "pass")
        # Where the leading term happens to be small, the next one steepens the line.
        assert report.slope > slope - 0.1


def test_taylor_remainder_at_round_off_passes():
    report = taylor_test(X.dot, X, X + 1)
    assert (report.verdict, report.slope) == ("pass", None)


def test_taylor_test_is_inconclusive_if_nondifferentiable_or_below_round_off():
    assert taylor_test(abs, 1.0, 0.0).verdict == "inconclusive"
    assert taylor_test(lambda x: 1e30 + f(x), np.exp, X).verdict == "inconclusive"


def test_plot_of_a_wrong_gradient_converges_to_its_error():
    ax = plot_check(check_gradient(f, np.exp(X) + 0.01, X))
    steps, errors = ax.lines[0].get_data()
    import_pyplot().close(ax.figure)
    assert errors[(steps > 1e-8) & (steps < 1e-3)] == pytest.approx(0.01, rel=1e-3)
    with pytest.raises(InputError, match="no finite differences to plot"):
        plot_check(check_gradient(f, X[:2], X))
