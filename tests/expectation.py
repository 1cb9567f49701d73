"""Expectations over a distribution's actions, by enumeration or Gauss–Hermite quadrature."""

import itertools

import numpy as np

import npgrad


def iterate_weighted_actions(distribution, z):
    """Yield actions for all rows and their weights (N,), exact for polynomials in the noise."""
    if isinstance(distribution, npgrad.Gaussian):
        mean, log_std = np.split(z, 2, axis=1)
        nodes, weights = np.polynomial.hermite_e.hermegauss(4)
        for combination in map(list, itertools.product(range(4), repeat=mean.shape[1])):
            weight = np.prod(weights[combination] / weights.sum())
            yield mean + np.exp(log_std) * nodes[combination], np.full(len(z), weight)
        return
    if type(distribution) is npgrad.Product:
        part_outputs = np.split(
            z, np.cumsum([part.size for part in distribution.parts])[:-1], axis=1
        )
        for combination in itertools.product(
            *map(iterate_weighted_actions, distribution.parts, part_outputs)
        ):
            actions, weights = zip(*combination, strict=True)
            yield np.column_stack(actions), np.prod(weights, axis=0)
        return
    is_bernoulli = isinstance(distribution, npgrad.Bernoulli)
    sizes = [2] * z.shape[1] if is_bernoulli else getattr(distribution, "sizes", [z.shape[1]])
    for action in itertools.product(*map(range, sizes)):
        actions = np.tile(action, (len(z), 1)).reshape(len(z), *distribution.action_shape)
        yield actions, np.exp(distribution.log_prob(z, actions))


def expectation(distribution, z, f):
    """Return E_a f(a), (N, …), for f from actions to (N, …)."""
    return sum(
        (weight * f(actions).T).T for actions, weight in iterate_weighted_actions(distribution, z)
    )
