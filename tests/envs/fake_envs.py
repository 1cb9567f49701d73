"""Small fake environments with predictable steps, and helpers shared by the tests."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import npgrad

SHORT_RUN = {"steps": 300, "batch_steps": 50}
SHORT_MASKED_RUN = {"steps": 600, "warmup_steps": 50, "action_mask": True}


class Counter(gymnasium.Env):
    """The observation, in a reused buffer, and the reward are both the episode's step count."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=3, terminates=True):
        self.length, self.terminates = length, terminates
        self.count, self.received = np.zeros(1), []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = np.zeros(1)  # in SAME_STEP, Gymnasium still holds the old one as final_obs
        return self.count, {}

    def step(self, action):
        self.received.append(action)
        self.count += 1
        is_done = bool(self.count[0] >= self.length)
        return (
            self.count,
            self.count[0],
            is_done and self.terminates,
            is_done and not self.terminates,
            {},
        )


class Noise(gymnasium.Env):
    """Observes random samples of any space, and asserts that each action is in its space."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert action.dtype == self.action_space.dtype
        draw = self.np_random.random()
        return self.observation_space.sample(), draw, draw < 0.2, False, {}


def collect(env, seed=0, policy_options=None, collector_options=None, **collect_options):
    collector = npgrad.Collector(env, seed, **collector_options or {})
    spaces = collector.observation_space, collector.action_space
    policy = npgrad.make_policy(*spaces, **policy_options or {})
    return collector.collect(policy, policy.init(np.random.default_rng(0)), **collect_options)


class Task(npgrad.BatchedEnv):
    """Draws x at each step and returns `reward(x, action)`. Episodes default to one step."""

    def __init__(
        self, actions, reward, draw=lambda rng, n: np.ones(n), max_episode_steps=None, num_envs=20
    ):
        super().__init__(
            num_envs, max_episode_steps, spaces.Box(-np.inf, np.inf, (1,), float), actions
        )
        self.reward, self.draw = reward, draw

    def start(self, count):
        return self.draw(self.np_random, count)[None]

    def advance(self, state, actions):
        rewards = self.reward(state[0], actions.reshape(-1).astype(float)) + 0.0
        return self.start(len(rewards)), rewards, np.full(len(rewards), not self.max_episode_steps)

    def observe(self, state):
        return state.T.copy()


class Cards(gymnasium.Env):
    """Each card can be played once, and costs its index. Playing it again raises ValueError."""

    observation_space, action_space = Box(0, 1, (4,)), Discrete(4)

    def __init__(self, mask_source="info", limit=9):
        self.mask_source, self.limit = mask_source, limit
        if mask_source == "method":
            self.action_masks = lambda: self.hand > 0
        if mask_source == "observation":
            self.observation_space = Dict(hand=Box(0, 1, (4,)), action_mask=MultiBinary(4))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.time = np.ones(4, np.int8), 0
        self.hand[self.np_random.integers(4)] = 0
        return self.observe({"cost": 99})

    def step(self, action):
        if not self.hand[action]:
            raise ValueError("card already played")
        self.hand[action], self.time = 0, self.time + 1
        obs, info = self.observe(
            {"cost": action} | ({} if self.hand.any() else {"is_success": True})
        )
        return obs, float(action * self.time), not self.hand.any(), self.time == self.limit, info

    def observe(self, info):
        obs, mask = self.hand.astype(np.float32), {"action_mask": self.hand.copy()}
        obs = {"hand": obs, **mask} if self.mask_source == "observation" else obs
        return obs, info | (mask if self.mask_source == "info" else {})


class MultiDiscreteCards(Cards):
    action_space = MultiDiscrete([4, 2])

    def step(self, action):
        assert action[1] == 1
        return super().step(action[0])

    def observe(self, info):
        return self.hand.astype(np.float32), {"action_mask": (self.hand, np.array([0, 1]))}


class GlobalRandomEnv(gymnasium.Env):
    """Draws its reward and observations from the global generators and from its spaces."""

    action_space = Discrete(2)

    def __init__(self, reseeds=False):
        self.observation_space, self.reseeds = Box(0, 1, (1,), float), reseeds
        self.reward = np.random.rand() + random.random()  # noqa: NPY002

    def reset(self, *, seed=None, options=None):
        if self.reseeds and seed is not None:
            np.random.seed(seed)  # noqa: NPY002
        return self.observation_space.sample(), {}

    def step(self, action):
        obs = np.random.rand(1) * random.random() * self.action_space.sample()  # noqa: NPY002
        return obs, self.reward, True, False, {}
