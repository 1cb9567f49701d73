"""Time optimal_return on large FrozenLake maps, against QuantEcon's sparse policy iteration."""

import tracemalloc
from itertools import count

import gymnasium
import numpy as np
import quantecon
import scipy.sparse
from common import print_table, time_call
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import npgrad


def solve_with_quantecon(mdp, iterations):
    probabilities, next_states, *_ = mdp.outcomes  # terminal states are absorbing, with reward 0
    states, actions, _ = np.indices(probabilities.shape)
    indices = (states * 4 + actions).ravel(), next_states.ravel()
    transitions = scipy.sparse.csr_matrix(
        (probabilities.ravel(), indices), (4 * mdp.states, mdp.states)
    )
    pairs = states[..., 0].ravel(), actions[..., 0].ravel()
    problem = quantecon.markov.DiscreteDP(mdp.rewards.ravel(), transitions, mdp.gamma, *pairs)
    return problem.solve("policy_iteration", max_iter=iterations).v @ mdp.start


def benchmark_map(side):
    env = gymnasium.make("FrozenLake-v1", desc=generate_random_map(side, 0.95, seed=0))

    def time_on_new_mdp(function):
        return min(time_call(function, npgrad.TabularMDP.from_env(env))[0] for _ in range(3))

    def take_trpo_step(mdp):
        policy = mdp.make_policy()
        theta = np.zeros(policy.size)
        npgrad.trpo_step(policy, theta, mdp.batch(policy, theta))

    mdp = npgrad.TabularMDP.from_env(env)
    mdp.optimal_return()  # a process's first solve also warms up the allocator
    mdp = npgrad.TabularMDP.from_env(env)
    tracemalloc.start()
    optimum = mdp.optimal_return()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Ties prevent QuantEcon from converging, so find the iteration count that it needs.
    iteration_count = next(
        n
        for n in count(side // 10, side // 10)
        if np.isclose(solve_with_quantecon(mdp, n), optimum, 1e-6, 0)
    )
    quantecon_seconds = time_on_new_mdp(lambda mdp: solve_with_quantecon(mdp, iteration_count))
    npgrad_seconds = time_on_new_mdp(npgrad.TabularMDP.optimal_return)
    times = [
        f"{x:.3f} s" for x in (quantecon_seconds, npgrad_seconds, time_on_new_mdp(take_trpo_step))
    ]
    return [
        f"{side} × {side}",
        *times[:2],
        f"{quantecon_seconds / npgrad_seconds:.1f}×",
        f"{peak_bytes / 1e6:.0f} MB",
        times[2],
    ]


header = ["Lake", "QuantEcon", "`optimal_return`", "Ratio", "Peak memory", "An exact TRPO step"]
print_table(header, map(benchmark_map, (20, 50, 158)))
