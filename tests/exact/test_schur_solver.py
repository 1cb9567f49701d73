"""Chains with high-degree states: the dense solution, with much less memory."""

import tracemalloc

import numpy as np
import pytest

from npgrad import TabularMDP
from npgrad.envs.tabular import TabularEnv, TransitionTable

LONG_RANGE_TRANSITIONS = {
    "reset": lambda s: 0 * s,
    "one interior target": lambda s: 0 * s + 77,
    "scattered targets": lambda s: s % 5 * 41,
    "checkpoints": lambda s: s // 100 * 100,
}


def create_chain_with_jumps(states, jump, gamma):
    """Return a chain in which action 0 advances, or terminates in every 7th state, and 1 jumps."""
    s = np.arange(states)
    next_states = np.stack([np.minimum(s + 1, states - 1), jump(s)], axis=1)[..., None]
    terminated = np.stack([s % 7 == 6, s < 0], axis=1)[..., None]
    start = np.full(states, 1 / states)
    outcomes = TransitionTable(
        np.ones(terminated.shape), next_states, np.cos(next_states), terminated, start
    )
    return TabularMDP.from_env(TabularEnv(outcomes, 1, None, None), gamma)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("name", LONG_RANGE_TRANSITIONS)
def test_values_and_visitation_equal_dense_solution(name, gamma):
    mdp = create_chain_with_jumps(300, LONG_RANGE_TRANSITIONS[name], gamma)
    pi = np.random.default_rng(0).dirichlet([6, 2], 300)
    matrix = np.eye(300) - gamma * np.einsum("sa,sat->st", pi, mdp.transitions)
    values = np.linalg.solve(matrix, (pi * mdp.rewards).sum(axis=1))
    assert mdp.values(pi) == pytest.approx(values, rel=1e-10)
    assert mdp.visitation(pi) == pytest.approx(np.linalg.solve(matrix.T, mdp.start), rel=1e-10)


@pytest.mark.parametrize("name", LONG_RANGE_TRANSITIONS)
def test_peak_memory_is_below_fifth_of_dense_matrix(name):
    tracemalloc.start()
    try:
        create_chain_with_jumps(2000, LONG_RANGE_TRANSITIONS[name], 0.9).values(
            np.full((2000, 2), 0.5)
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2000**2 / 5
