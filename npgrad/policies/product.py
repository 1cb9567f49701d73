"""A product of independent distributions, such as a discrete choice and a continuous amount."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.policies.categorical import Categorical
from npgrad.policies.distribution import Distribution
from npgrad.policies.fisher_factor import BlockDiagonalRoot, FisherRoot, densify_root


class Product(Distribution):
    """Independent parts: π(a | z) = Π πₖ(aₖ | zₖ), with z = [z₁, z₂, …] and a = [a₁, a₂, …].

    So log π, the KL and the entropy are sums over the parts, and their gradients are concatenated.
    Each part's score has mean 0, so the scores of two parts are uncorrelated: M is block-diagonal.

    Parameters
    ----------
    parts : sequence of Distribution
        Actions are (N, the entries of all parts), and are floats if those of any part are.

    Examples
    --------
    >>> import numpy as np
    >>> import npgrad
    >>> item_and_amount = npgrad.Product([npgrad.Categorical(3), npgrad.Gaussian(1)])
    >>> item_and_amount.mode(np.array([[0.0, 0.0, 1.0, 0.5, -1.0]]))  # z = [logits, μ, log σ]
    array([[2. , 0.5]])
    """

    def __init__(self, parts: Sequence[Distribution]) -> None:
        self.parts = list(parts) if isinstance(parts, Iterable) else []
        if not (self.parts and all(isinstance(part, Distribution) for part in self.parts)):
            raise InputError(f"parts must be a list of one or more Distributions, got {parts!r}")
        self.spans = compute_spans(part.size for part in self.parts)
        self._action_spans = compute_spans(math.prod(part.action_shape) for part in self.parts)
        self.size, self.action_shape = self.spans[-1].stop, (self._action_spans[-1].stop,)
        self.is_continuous = all(part.is_continuous for part in self.parts)

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        return _join_actions(
            self._call_parts("sample", self._split_outputs(z), [rng] * len(self.parts))
        )

    def mode(self, z: Array) -> Array:
        return _join_actions(self._call_parts("mode", self._split_outputs(z)))

    def log_prob(self, z: Array, actions: Array) -> Array:
        return _sum_terms(
            self._call_parts("log_prob", self._split_outputs(z), self._split_actions(actions))
        )

    def score(self, z: Array, actions: Array) -> Array:
        return np.hstack(
            self._call_parts("score", self._split_outputs(z), self._split_actions(actions))
        )

    def kl(self, z_old: Array, z_new: Array) -> Array:
        return _sum_terms(
            self._call_parts("kl", self._split_outputs(z_old), self._split_outputs(z_new))
        )

    def kl_gradient(self, z_old: Array, z_new: Array) -> Array:
        return np.hstack(
            self._call_parts("kl_gradient", self._split_outputs(z_old), self._split_outputs(z_new))
        )

    def entropy(self, z: Array) -> Array:
        return _sum_terms(self._call_parts("entropy", self._split_outputs(z)))

    def entropy_gradient(self, z: Array) -> Array:
        return np.hstack(self._call_parts("entropy_gradient", self._split_outputs(z)))

    def fisher_root(self, z: Array) -> Array:
        return densify_root(Product.build_root_operator(self, z), z)

    def build_root_operator(self, z: Array) -> FisherRoot:
        return BlockDiagonalRoot(self._call_parts("build_root_operator", self._split_outputs(z)))

    def encode_actions(self, actions: Array) -> Array:
        return np.hstack(self._call_parts("encode_actions", self._split_actions(actions)))

    def validate_actions(self, actions: Array, rows: int) -> Array:
        return _join_actions(
            self._split_actions(super().validate_actions(actions, rows), validate=True)
        )

    def _call_parts(self, method: str, *arguments: Iterable[Any]) -> list[Any]:
        """Call `method` on every part, with the corresponding item of each of `arguments`."""
        calls = zip(self.parts, *arguments, strict=True)
        return [getattr(part, method)(*args) for part, *args in calls]

    def _split_outputs(self, z: Array) -> list[Array]:
        return [z[:, span] for span in self.spans]

    def _split_actions(self, actions: Array, validate: bool = False) -> list[Array]:
        """Return each part's actions in that part's shape and dtype."""
        rows = len(actions)
        pieces = [
            actions[:, entries].reshape(rows, *part.action_shape)
            for part, entries in zip(self.parts, self._action_spans, strict=True)
        ]
        if validate or actions.dtype.kind == "f":  # validation converts discrete parts to integers
            return self._call_parts("validate_actions", pieces, [rows] * len(pieces))
        return pieces


class MultiCategorical(Product):
    """A Product of softmax distributions.

    Parameters
    ----------
    sizes : sequence of int
        The number of choices in each part. z is (N, sum(sizes)), and actions are (N, len(sizes)).
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = [int(size) for size in sizes]
        super().__init__([Categorical(size) for size in self.sizes])

    def sample(self, z: Array, rng: np.random.Generator) -> Array:
        return self.mode(z + rng.gumbel(size=z.shape))  # one draw for all parts is faster


def flatten_parts(distribution: Distribution) -> list[Distribution]:
    """Return the parts of a Product, however nested, in order; or else `[distribution]`."""
    if not isinstance(distribution, Product):
        return [distribution]
    return [factor for part in distribution.parts for factor in flatten_parts(part)]


def compute_spans(widths: Iterable[int]) -> list[slice]:
    """Return the consecutive column slices with these `widths`."""
    return [slice(*edges) for edges in pairwise(accumulate(widths, initial=0))]


def _sum_terms(terms: list[Array]) -> Array:
    total: Array = np.sum(terms, axis=0)
    return total


def _join_actions(pieces: list[Array]) -> Array:
    """Concatenate the parts' actions. Integers do not promote float32 to float64."""
    float_dtypes = [piece.dtype for piece in pieces if piece.dtype.kind == "f"]
    columns = [piece.reshape(len(piece), math.prod(piece.shape[1:])) for piece in pieces]
    return np.concatenate(
        columns, axis=1, dtype=np.result_type(*float_dtypes) if float_dtypes else None
    )
