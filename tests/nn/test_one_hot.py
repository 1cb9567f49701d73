"""OneHot matches the dense matrix, and large tabular tasks never build that matrix."""

import copy
import operator
import tracemalloc

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from threadpoolctl import threadpool_info, threadpool_limits

import npgrad
from npgrad.nn.one_hot import OneHot, join_rows

INDICES = np.array([2, 0, 2, 4])
SUPPORTED_OPERATIONS = [
    lambda x: x,
    lambda x: x.shape,
    lambda x: x.dot(np.arange(5)),
    lambda x: x.dot(np.arange(10.0).reshape(5, 2)),
    lambda x: x[1:],
    lambda x: x[[3, 0]],
    lambda x: x[np.array([True, False, False, True])],
    lambda x: join_rows([x, x[:2]]),
    copy.deepcopy,
]
UNSUPPORTED_OPERATIONS = [
    lambda x: x.fill(3),
    lambda x: operator.setitem(x, slice(None), 3),
    lambda x: setattr(x, "width", 3),
    lambda x: x.mean(axis=0),
    lambda x: x @ np.arange(5),
    lambda x: np.ones(4) @ x,
    lambda x: 1 - x,
    lambda x: x == 1,
    lambda x: x != 1,
    lambda x: x[2],
    lambda x: x[..., :3],
    lambda x: np.concatenate([x, x]),
    lambda x: x.dot(np.arange(6)),
    lambda x: np.asarray(x, copy=False),
    np.exp,
    np.mean,
    list,
]


@pytest.mark.parametrize("operation", SUPPORTED_OPERATIONS)
def test_supported_operations_match_dense_matrix(operation):
    assert (
        np.asarray(operation(OneHot(INDICES, 5))).tolist()
        == np.array(operation(np.eye(5)[INDICES])).tolist()
    )


@pytest.mark.parametrize("operation", UNSUPPORTED_OPERATIONS)
def test_unsupported_operations_raise(operation):
    with pytest.raises((TypeError, AttributeError, ValueError)):
        operation(OneHot(INDICES, 5))


@pytest.mark.parametrize("critic", ["table", "mlp"])
def test_values_of_many_states_allocate_no_dense_matrix(critic):
    class Ring(gymnasium.Env):
        observation_space = gymnasium.spaces.Discrete(20_000)
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.position = 0
            return self.position, {}

        def step(self, action):
            self.position += 1
            return self.position, float(action), self.position == 5, False, {}

    run = npgrad.train(Ring, critic=critic, steps=1, batch_steps=100)
    tracemalloc.start()
    try:
        values = run.values(np.arange(20_000))
        assert tracemalloc.get_traced_memory()[1] < 20_000**2 * 8 / 100
    finally:
        tracemalloc.stop()
    assert values.shape == (20_000,)
    assert np.isfinite(values[:5]).all()
    assert type(run.features([3])) is np.ndarray


@pytest.mark.parametrize("solver", ["cg", "cholesky", "gram", "kfac", "diagonal"])
@pytest.mark.parametrize("first_layers", [[], [npgrad.LayerNorm(5)]])
def test_trpo_step_matches_dense_observations(solver, first_layers):
    rng = np.random.default_rng(0)
    policy = npgrad.Policy(first_layers + npgrad.mlp(5, (3,), 2), npgrad.Categorical(2))
    theta, rest = rng.normal(size=policy.size), ([0, 1, 1, 0], rng.normal(size=4))
    sparse, dense = (
        npgrad.trpo_step(policy, theta, npgrad.Batch(obs, *rest), solver=solver)[0]
        for obs in (OneHot(INDICES, 5), np.eye(5)[INDICES])
    )
    assert sparse == pytest.approx(dense, rel=1e-7)


@pytest.mark.slow
def test_large_frozen_lake_needs_no_quadratic_memory():
    lake = {"desc": generate_random_map(70, 0.95, seed=0)}
    env = gymnasium.make("FrozenLake-v1", **lake)
    tracemalloc.start()
    try:
        run = npgrad.train("FrozenLake-v1", env_args=lake, steps=4000)
        mdp = npgrad.TabularMDP.from_env(env)
        npgrad.trpo_step(run.policy, run.theta, mdp.batch(run.policy, run.theta))
        assert tracemalloc.get_traced_memory()[1] < 4900**2 * 8 / 5
    finally:
        tracemalloc.stop()
    values, (probabilities, next_states, rewards, terminated, _) = np.zeros(4900), mdp.outcomes
    mean_rewards, weights = (
        (probabilities * rewards).sum(axis=2),
        0.99 * ~terminated * probabilities,
    )
    for _ in range(2500):  # value iteration
        values = (mean_rewards + np.einsum("sak,sak->sa", weights, values[next_states])).max(axis=1)
    assert mdp.optimal_return() == pytest.approx(values[0], rel=1e-6)


def test_small_run_uses_one_blas_thread_and_restores_the_limit():
    def get_thread_counts():
        return {
            library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
        }

    thread_counts = []
    with threadpool_limits(2):
        npgrad.train(
            "CartPole-v1", steps=1, callback=lambda _: thread_counts.append(get_thread_counts())
        )
        assert (thread_counts, get_thread_counts()) == ([{1}], {2})
