import numpy as np
import pytest

from npgrad.base.array_conversion import to_real_array
from npgrad.base.errors import InputError
from tests.tensor import Tensor


def test_to_real_array_detaches_nested_tensors():
    array = to_real_array("x", [(Tensor(1.0), 2.0), Tensor([3.0, 4.0])])
    np.testing.assert_array_equal(array, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.array([1j]), "x must be .*complex128"),
        (None, "NoneType"),
        ([[1], [1, 2]], "list or dict of arrays"),
    ],
)
def test_to_real_array_error_names_the_cause(value, message):
    with pytest.raises(InputError, match=message):
        to_real_array("x", value)
