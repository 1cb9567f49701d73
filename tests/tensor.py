"""A fake torch tensor, since CI has no torch."""

import numpy as np


class Tensor:
    """Like a torch leaf tensor, it rejects NumPy conversion and `mul_` if it requires grad."""

    def __init__(self, values, requires_grad=True):
        self.values, self.requires_grad = np.asarray(values), requires_grad
        self.shape, self.ndim = self.values.shape, self.values.ndim

    def detach(self):
        return Tensor(self.values, requires_grad=False)

    def cpu(self):
        return self

    def is_floating_point(self):
        return self.values.dtype.kind == "f"

    def new_tensor(self, values, requires_grad=False):
        return Tensor(values, requires_grad)

    def mul_(self, factor):
        if self.requires_grad:
            raise RuntimeError("a leaf that requires grad is being used in an in-place operation")
        self.values *= factor
        return self

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise RuntimeError("a tensor that requires grad must be detached first")
        return np.asarray(self.values, dtype)
