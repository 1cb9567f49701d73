"""The defaults under partial observability, local optima, and optima near a bound."""

from itertools import product

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import npgrad
from tests.envs.fake_envs import Task


class Corridor(npgrad.BatchedEnv):
    """Sutton and Barto's short corridor, whose three states have the same observation."""

    def __init__(self, num_envs=30):
        super().__init__(num_envs, 200, Discrete(1), Discrete(2))

    def start(self, count):
        return np.zeros(count, int)

    def advance(self, state, actions):
        next_state = np.maximum(state + np.where((actions == 1) != (state == 1), 1, -1), 0)
        return next_state, np.full(len(state), -1.0), next_state == 3

    def observe(self, state):
        return 0 * state


class Inventory(npgrad.BatchedEnv):
    """Inventory control: an order arrives after two steps, and only the stock is observed."""

    def __init__(self, num_envs=30):
        super().__init__(num_envs, 40, Discrete(21), Discrete(8))

    def start(self, count):
        return np.full((2, count), 3)

    def advance(self, state, actions):
        sold = np.minimum(state[0], self.np_random.poisson(3, len(actions)))
        stock = state[0] - sold
        next_state = np.array([np.minimum(stock + state[1], 20), actions])
        return next_state, 6.0 * sold - 2 * actions - 0.6 * stock, np.zeros(len(actions), bool)

    def observe(self, state):
        return state[0].copy()


class Knapsack(npgrad.BatchedEnv):
    """Pack items until none fits. A pick that does not fit, or is packed already, costs 1."""

    WEIGHTS = np.array([4, 7, 5, 9, 11, 3, 8, 13, 6, 10])
    VALUES = np.array([6.0, 8, 5, 11, 12, 2, 7, 13, 8, 9])
    CAPACITY = 26

    def __init__(self, num_envs=30):
        super().__init__(num_envs, 40, MultiBinary(10), Discrete(10))

    def start(self, count):
        return np.zeros((10, count), int)

    def get_feasible_items(self, state):
        return (state == 0) & (self.WEIGHTS[:, None] <= self.CAPACITY - self.WEIGHTS @ state)

    def advance(self, state, actions):
        is_feasible = self.get_feasible_items(state)[actions, np.arange(len(actions))]
        state = state + is_feasible * (np.arange(10)[:, None] == actions)
        return (
            state,
            np.where(is_feasible, self.VALUES[actions], -1.0),
            ~self.get_feasible_items(state).any(axis=0),
        )

    def observe(self, state):
        return state.T.copy()


class Slider(npgrad.BatchedEnv):
    """Each step costs x² before the action moves x, so only the next state's value guides it."""

    def __init__(self, num_envs=5):
        super().__init__(num_envs, 10, Box(-2, 2, (1,), float), Box(-0.5, 0.5))

    def start(self, count):
        return self.np_random.uniform(-1, 1, count)

    def advance(self, state, actions):
        return np.clip(state + actions.reshape(-1), -2, 2), -(state**2), np.zeros(len(state), bool)

    def observe(self, state):
        return state[:, None].copy()


class GridWorld(gymnasium.Env):
    """As in Gymnasium's tutorial: reach a target on a 5 × 5 grid, for a reward of 1."""

    observation_space = Dict(agent=Box(0, 4, (2,), int), target=Box(0, 4, (2,), int))
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(25, 2, replace=False)
        (self.agent, self.target), self.time = np.transpose(np.divmod(cells, 5)), 0
        return {"agent": self.agent, "target": self.target}, {}

    def step(self, action):
        self.agent = np.clip(self.agent + [(1, 0), (0, 1), (-1, 0), (0, -1)][action], 0, 4)
        self.time += 1
        is_at_target = bool((self.agent == self.target).all())
        observation = {"agent": self.agent, "target": self.target}
        return observation, float(is_at_target), is_at_target, self.time == 300, {}


def test_short_corridor_converges_to_the_optimal_stochastic_policy():
    run = npgrad.train(Corridor(), steps=50_000)
    p = run.policy.probabilities(run.theta, run.features([0]))[0, 1]
    assert (2 * p - 4) / (p * (1 - p)) > -12.6  # the optimum is −11.66; uniform gives −12


def test_partially_observed_inventory_policy_beats_every_constant_order():
    def evaluate_constant_order(order):
        env = Inventory(2000)
        env.reset(seed=0)
        return sum(env.step(np.full(2000, order))[1] for _ in range(40)).mean()

    run = npgrad.train(Inventory())
    assert npgrad.evaluate(run, Inventory(2000), 2000).mean_return > max(
        map(evaluate_constant_order, range(8))
    )


@pytest.mark.slow
def test_knapsack_policy_finds_the_optimal_packing():
    packings = np.array([*product([0, 1], repeat=10)])
    optimum = (packings @ Knapsack.VALUES)[packings @ Knapsack.WEIGHTS <= Knapsack.CAPACITY].max()
    runs = [npgrad.train(Knapsack(), seed=seed, steps=60_000) for seed in range(4)]
    returns = [npgrad.evaluate(run, Knapsack(), 1).mean_return for run in runs]
    assert np.median(returns) == optimum
    assert min(returns) > 0.9 * optimum


@pytest.mark.parametrize("algo", ["trpo", "ppo"])
@pytest.mark.slow
def test_optimal_order_near_its_bound_is_learned(algo):
    env = Task(Box(0, 2000), lambda x, a: 2 * np.minimum(a, 100) - a)
    assert npgrad.train(env, algo, steps=150_000).act([1.0]) == pytest.approx(100, abs=15)


def test_optimal_action_near_its_bound_is_not_overshot():
    env, updates = Task(Box(0, 1), lambda x, a: -((a - 0.2) ** 2)), []
    run = npgrad.train(env, steps=30_000, callback=updates.append)
    assert run.act([1.0]) == pytest.approx(0.2, abs=0.05)
    assert min(x.policy.mode(x.theta_new, [[1.0]]).item() for x in updates) > 0.2 - 0.05


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(x, marks=pytest.mark.slow) for x in range(2, 6))]
)
def test_ddpg_learns_the_sign_of_the_observation(seed):
    env = Task(Box(-1, 1), lambda x, a: np.sign(a * x), lambda g, n: g.choice([-1.0, 1.0], n))
    run = npgrad.train(env, "ddpg", seed=seed, steps=1600)
    assert npgrad.evaluate(run, env).mean_return == 1


@pytest.mark.slow
def test_ddpg_learns_from_delayed_rewards():
    run = npgrad.train(Slider(), "ddpg", steps=3000)
    # The optimal return is about −0.4, and the zero action gives −3.3.
    assert npgrad.evaluate(run, Slider(500), 500).mean_return > -0.8


@pytest.mark.slow
def test_reinforce_solves_a_grid_world():
    run = npgrad.train(GridWorld, "reinforce", steps=15_000)
    assert npgrad.evaluate(run, GridWorld, 50).mean_return > 0.9
