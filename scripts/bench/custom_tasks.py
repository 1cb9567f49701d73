"""Ten small tasks, written the way practitioners write them, that the defaults were not tuned on.

`CUSTOM_TASKS` gives each task's class and the mean undiscounted returns of a random policy and of
`get_expert_action`. Run this file to measure those two baselines again.
"""

import functools
import itertools
import math

import gymnasium
import numpy as np
from gymnasium import spaces


def clip(value, low, high):
    return min(max(float(value), low), high)


def to_vector(*values):
    return np.array(values, dtype=np.float32)


class Task(gymnasium.Env):
    """Implements `reset` and `step`. A subclass defines `start`, `observe` and `advance`."""

    max_episode_steps = 50

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.start()
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        reward, terminated = self.advance(action)
        truncated = not terminated and self.steps >= self.max_episode_steps
        return self.observe(), float(reward), terminated, truncated, {}


class ToolWear(Task):
    """A cutting tool's wear is unobserved. The agent decides from its age and a noisy vibration
    reading when to replace it. The near-optimal expert thresholds a weighted sum of the two."""

    max_episode_steps = 100

    def __init__(self):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Discrete(2)  # cut a part, or replace the tool

    def start(self):
        self.wear = 0.0
        self.age = 0
        self.vibration = self.np_random.normal(0.0, 0.15)

    def observe(self):
        return to_vector(self.vibration, self.age / 10)

    def advance(self, action):
        if action == 1:
            self.start()
            return -1.0, False
        self.wear += self.np_random.exponential(0.08)
        self.age += 1
        if self.wear > 1.0:  # the tool breaks and has to be replaced anyway
            self.start()
            return -8.0, False
        self.vibration = self.wear + self.np_random.normal(0.0, 0.15)
        return 1.0, False

    def get_expert_action(self):
        estimated_wear = 0.7 * self.vibration + 0.3 * 0.08 * self.age
        return int(estimated_wear > 0.65)


class Fishery(Task):
    """The agent sets each season's catch from a fish stock that regrows at random. The
    near-optimal expert sees the stock and takes only what exceeds half of the capacity."""

    capacity = 20

    def __init__(self):
        self.observation_space = spaces.Discrete(self.capacity + 1)
        self.action_space = spaces.Discrete(6)

    def start(self):
        self.stock = int(self.np_random.integers(4, 17))

    def observe(self):
        return self.stock

    def advance(self, action):
        catch = min(int(action), self.stock)
        self.stock -= catch
        birth_probability = 0.5 * (1 - self.stock / self.capacity)
        births = int(self.np_random.binomial(self.stock, birth_probability))
        self.stock = min(self.stock + births, self.capacity)
        return catch, self.stock == 0

    def get_expert_action(self):
        return int(clip(self.stock - self.capacity // 2, 0, 5))


class PowerDispatch(Task):
    """Three generators, each with its own settings, must meet a daily demand at changing fuel
    prices. The optimal expert tries every setting against the observed demand and prices."""

    max_episode_steps = 24

    def __init__(self):
        self.observation_space = spaces.Box(0.0, 15.0, (4,), np.float32)
        self.action_space = spaces.MultiDiscrete([3, 4, 5])

    def start(self):
        self.sample_market()

    def sample_market(self):
        daily_cycle = 7 - 4 * math.cos(2 * math.pi * self.steps / 24)
        self.demand = daily_cycle + 4 * self.np_random.random() - 2
        self.prices = [0.1 + 0.5 * draw for draw in self.np_random.random(3).tolist()]

    def observe(self):
        return to_vector(self.demand, *self.prices)

    def compute_cost(self, settings):
        outputs = (3 * int(settings[0]), 2 * int(settings[1]), int(settings[2]))
        fuel = sum(output * price for output, price in zip(outputs, self.prices, strict=True))
        return fuel + 1.5 * abs(sum(outputs) - self.demand)

    def advance(self, action):
        reward = -self.compute_cost(action)
        self.sample_market()
        return reward, False

    def get_expert_action(self):
        return np.array(min(itertools.product(range(3), range(4), range(5)), key=self.compute_cost))


class Irrigation(Task):
    """Each of six valves waters a bed that dries at its own rate and grows best when half wet.
    The near-optimal expert opens a valve when the observed moisture is about to fall too low."""

    max_episode_steps = 40
    drying_rates = (0.03, 0.05, 0.07, 0.09, 0.11, 0.13)

    def __init__(self):
        self.observation_space = spaces.Box(0.0, 1.0, (6,), np.float32)
        self.action_space = spaces.MultiBinary(6)

    def start(self):
        self.moisture = self.np_random.uniform(0.2, 0.8, 6).tolist()

    def observe(self):
        return to_vector(*self.moisture)

    def advance(self, action):
        sunshine = 0.5 + self.np_random.random()
        reward = 0.0
        for bed, is_open in enumerate(np.asarray(action).tolist()):
            moisture = self.moisture[bed] + 0.25 * is_open - sunshine * self.drying_rates[bed]
            self.moisture[bed] = clip(moisture, 0.0, 1.0)
            reward += 0.25 - (self.moisture[bed] - 0.5) ** 2 - 0.02 * is_open
        return reward, False

    def get_expert_action(self):
        expected = np.subtract(self.moisture, self.drying_rates)
        return (expected < 0.375).astype(np.int8)


class SpeedLimits(Task):
    """A truck is rewarded for distance and penalized for speeding on four types of hilly road. The
    near-optimal expert uses the observed road, speed and slope to hold the speed limit."""

    max_episode_steps = 100
    limits = (14.0, 30.0, 8.0, 22.0)  # meters per second, for each kind of road

    def __init__(self):
        motion = spaces.Box(to_vector(0, -1), to_vector(40, 1))  # speed and slope
        self.observation_space = spaces.Dict({"road": spaces.Discrete(4), "motion": motion})
        self.action_space = spaces.Box(-1.0, 1.0, (1,), np.float32)

    def start(self):
        self.speed = self.np_random.uniform(5.0, 25.0)
        self.enter_road()

    def enter_road(self):
        self.road = int(self.np_random.integers(4))
        self.slope = self.np_random.uniform(-1.0, 1.0)

    def observe(self):
        return {"road": self.road, "motion": to_vector(self.speed, self.slope)}

    def compute_resistance(self):
        return self.slope + 0.04 * self.speed

    def advance(self, action):
        pedal = clip(action[0], -1.0, 1.0)
        self.speed = clip(self.speed + 5 * pedal - self.compute_resistance(), 0.0, 40.0)
        excess = max(self.speed - self.limits[self.road], 0.0)
        reward = 0.05 * self.speed - 0.15 * excess
        if self.np_random.random() < 0.05:
            self.enter_road()
        return reward, False

    def get_expert_action(self):
        acceleration = self.limits[self.road] - self.speed + self.compute_resistance()
        return to_vector(clip(acceleration / 5, -1.0, 1.0))


class SpringChain(Task):
    """Three motors damp a vibrating chain of six masses on springs, at a quadratic cost. The
    near-optimal expert is the linear-quadratic regulator on the twelve observed states."""

    max_episode_steps = 60
    force_cost = 0.1

    def __init__(self):
        self.observation_space = spaces.Box(-np.inf, np.inf, (12,), np.float32)
        self.action_space = spaces.Box(-2.0, 2.0, (3,), np.float32)
        # A semi-implicit Euler step. The state is six positions and then six velocities.
        interval = 0.2
        identity = np.eye(6)
        springs = np.eye(6, k=1) + np.eye(6, k=-1) - 2 * identity
        velocity = np.hstack([interval * springs, 0.99 * identity])
        self.dynamics = np.vstack([np.eye(6, 12) + interval * velocity, velocity])
        motors = interval * identity[:, [0, 2, 5]]
        self.control = np.vstack([interval * motors, motors])

    def start(self):
        self.state = self.np_random.uniform(-1.0, 1.0, 12)

    def observe(self):
        return self.state.astype(np.float32)

    def advance(self, action):
        force = np.minimum(np.maximum(action, -2.0), 2.0)
        cost = self.state.dot(self.state) + self.force_cost * force.dot(force)
        self.state = self.dynamics.dot(self.state) + self.control.dot(force)
        self.state[6:] += self.np_random.normal(0.0, 0.02, 6)
        return -0.1 * cost, False

    @functools.cached_property
    def gain(self):
        """The feedback matrix, found by iterating the Riccati equation."""
        cost_to_go = np.eye(12)
        for _ in range(300):
            weighted = self.control.T @ cost_to_go
            curvature = self.force_cost * np.eye(3) + weighted @ self.control
            gain = np.linalg.solve(curvature, weighted @ self.dynamics)
            closed_loop = self.dynamics - self.control @ gain
            force_term = self.force_cost * gain.T @ gain
            cost_to_go = np.eye(12) + force_term + closed_loop.T @ cost_to_go @ closed_loop
        return gain

    def get_expert_action(self):
        return np.clip(-self.gain @ self.state, -2.0, 2.0).astype(np.float32)


class Kiln(Task):
    """A burner of up to 400 kW holds a kiln at hundreds of degrees, for thousands of dollars an
    hour. The near-optimal expert solves the heat balance for the two observed temperatures."""

    max_episode_steps = 48

    def __init__(self):
        self.observation_space = spaces.Box(0.0, 1500.0, (2,), np.float32)
        self.action_space = spaces.Box(0.0, 400.0, (1,), np.float32)

    def start(self):
        self.temperature = self.np_random.uniform(300.0, 700.0)
        self.target = self.np_random.uniform(600.0, 1100.0)

    def observe(self):
        return to_vector(self.temperature, self.target)

    def compute_heat_loss(self):
        return 0.15 * (self.temperature - 20.0)

    def advance(self, action):
        power = clip(action[0], 0.0, 400.0)
        self.temperature += 0.5 * power - self.compute_heat_loss() + self.np_random.normal(0.0, 5.0)
        spoilage = 12.0 * abs(self.temperature - self.target)
        return 3000.0 - spoilage - 0.5 * power, False

    def get_expert_action(self):
        heat_needed = self.target - self.temperature + self.compute_heat_loss()
        return to_vector(clip(heat_needed / 0.5, 0.0, 400.0))


class Chlorination(Task):
    """The agent keeps a pool's chlorine at one part per million with doses that have no upper
    bound. The optimal expert tops up what the observed bathers will use, often near zero."""

    def __init__(self):
        self.observation_space = spaces.Box(to_vector(0, 0), to_vector(5, 1))
        self.action_space = spaces.Box(0.0, np.inf, (1,), np.float32)

    def start(self):
        self.chlorine = self.np_random.uniform(0.0, 2.0)
        self.bathers = self.np_random.random() ** 3  # the load is skewed towards 0

    def observe(self):
        return to_vector(self.chlorine, self.bathers)

    def compute_residual_chlorine(self):
        return self.chlorine * (0.95 - 0.6 * self.bathers)

    def advance(self, action):
        dose = max(float(action[0]), 0.0)
        level = self.compute_residual_chlorine() + dose + self.np_random.normal(0.0, 0.02)
        self.chlorine = clip(level, 0.0, 5.0)
        self.bathers = self.np_random.random() ** 3
        return -abs(level - 1.0), False

    def get_expert_action(self):
        return to_vector(max(1.0 - self.compute_residual_chlorine(), 0.0))


class PaintMixing(Task):
    """The agent adds twelve drops from four pigments and gets only a terminal reward, for matching
    a recipe. The optimal expert adds the pigment that the observed mix lacks most."""

    drops = 12

    def __init__(self):
        self.observation_space = spaces.Box(0.0, 1.0, (8,), np.float32)
        self.action_space = spaces.Discrete(4)

    def start(self):
        proportions = self.np_random.dirichlet([0.7] * 4)
        self.recipe = self.np_random.multinomial(self.drops, proportions).tolist()
        self.mix = [0, 0, 0, 0]

    def observe(self):
        return to_vector(*self.recipe, *self.mix) / self.drops

    def advance(self, action):
        self.mix[int(action)] += 1
        if self.steps < self.drops:
            return 0.0, False
        matching_drops = sum(map(min, self.recipe, self.mix))
        return (matching_drops / self.drops) ** 2, True

    def get_expert_action(self):
        return int(np.argmax(np.subtract(self.recipe, self.mix)))


class HouseSale(Task):
    """A seller pays upkeep while accepting or declining up to twenty weekly offers. The optimal
    expert compares the observed offer with the value of waiting in the observed week."""

    weeks = 20
    upkeep = 0.1

    def __init__(self):
        self.observation_space = spaces.Box(to_vector(0, 0), to_vector(10, 1))
        self.action_space = spaces.Discrete(2)  # wait, or accept

    def start(self):
        self.offer = 10 * self.np_random.random()

    def observe(self):
        return to_vector(self.offer, self.steps / self.weeks)

    def advance(self, action):
        if action == 1 or self.steps == self.weeks:  # the last offer has to be taken
            return self.offer, True
        self.offer = 10 * self.np_random.random()
        return -self.upkeep, False

    def get_expert_action(self):
        # Backward induction: a uniform offer that can be declined for w is worth 5 + w² / 20.
        value_of_waiting = 0.0
        for _ in range(self.weeks - 1 - self.steps):
            value_of_waiting = 5 + value_of_waiting**2 / 20 - self.upkeep
        return int(self.offer >= value_of_waiting)


def collect_returns(task_class, *, use_expert, episodes=1000):
    """Return the undiscounted returns of the expert, or else of a random policy."""
    env = task_class()
    env.reset(seed=0)
    env.action_space.seed(1)
    get_action = env.get_expert_action if use_expert else env.action_space.sample
    returns = np.zeros(episodes)
    for episode in range(episodes):
        env.reset()
        done = False
        while not done:
            _, reward, terminated, truncated, _ = env.step(get_action())
            returns[episode] += reward
            done = terminated or truncated
    return returns


# name: (class, random return, expert return), each return a mean over 1,000 episodes.
CUSTOM_TASKS = {
    "tool_wear": (ToolWear, -0.41, 78.34),
    "fishery": (Fishery, 40.30, 122.11),
    "power_dispatch": (PowerDispatch, -209.42, -55.31),
    "irrigation": (Irrigation, 22.46, 57.02),
    "speed_limits": (SpeedLimits, 22.82, 89.24),
    "spring_chain": (SpringChain, -53.06, -5.71),
    "kiln": (Kiln, 15017.15, 129590.38),
    "chlorination": (Chlorination, -145.01, -1.00),
    "paint_mixing": (PaintMixing, 0.34, 1.00),
    "house_sale": (HouseSale, 4.83, 8.58),
}

if __name__ == "__main__":
    for name, (task_class, _, _) in CUSTOM_TASKS.items():
        random_return = collect_returns(task_class, use_expert=False).mean()
        expert_return = collect_returns(task_class, use_expert=True).mean()
        print(f'    "{name}": ({task_class.__name__}, {random_return:.2f}, {expert_return:.2f}),')
