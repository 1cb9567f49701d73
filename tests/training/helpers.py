"""An environment and training shortcuts that several test modules share."""

import gymnasium
from gymnasium import spaces

import npgrad

UNIT_BOX, TWO_VALUES = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)


class FixedLengthNoise(gymnasium.Env):
    """Random observations and rewards in any spaces, truncated after `length` steps."""

    def __init__(self, observations=UNIT_BOX, actions=TWO_VALUES, length=5):
        self.observation_space, self.action_space, self.length = observations, actions, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.time += 1
        reward = self.np_random.random()
        return self.observation_space.sample(), reward, False, self.time == self.length, {}


def train_briefly(env, **options):
    """Train for one small update, unless `options` override that."""
    return npgrad.train(env, **{"steps": 1, "batch_steps": 20, "normalize": "off"} | options)


def collect_updates(env, *algo, **options):
    """Train, and return what a callback receives after each update."""
    updates = []
    npgrad.train(env, *algo, callback=updates.append, **options)
    return updates
