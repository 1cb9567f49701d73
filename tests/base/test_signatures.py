import sys

import pytest

from npgrad import check_backward


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_checker_does_not_evaluate_lazy_annotations():
    def f(a: Undefined, b: Undefined):  # noqa: F821
        return a * b

    def backward(a: Undefined, b, dy):  # noqa: F821
        return b * dy, a * dy

    assert check_backward(f, backward, (2.0, 3.0))
