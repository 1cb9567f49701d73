"""Five tasks with continuous actions, held out from the choice of the defaults.

Each has batched dynamics and a hand-written controller, whose return is the reference. Running this
file measures the random and the reference returns again.
"""

import numpy as np
from gymnasium.spaces import Box

import npgrad


class ContinuousTask(npgrad.BatchedEnv):
    """A task that observes its whole state. A subclass also implements `control(state)`."""

    state_size, action_low, action_high, time_limit = 0, [-1.0], [1.0], 50

    def __init__(self, num_envs=16):
        actions = Box(np.float32(self.action_low), np.float32(self.action_high))
        observations = Box(-np.inf, np.inf, (self.state_size,), float)
        super().__init__(num_envs, self.time_limit, observations, actions)

    def observe(self, state):
        return state.T.copy()


class BallAndBeam(ContinuousTask):
    """Tilt a beam to bring a ball to its center. The episode ends if the ball falls off."""

    state_size, time_limit = 3, 100

    def start(self, count):
        return self.np_random.uniform(-1, 1, (3, count)) * [[0.7], [0.2], [0.05]]

    def advance(self, state, actions):
        position, velocity, angle = state
        angle = np.clip(angle + 0.05 * actions[:, 0], -0.4, 0.4)
        velocity = velocity - 0.05 * 7 * np.sin(angle)
        position = position + 0.05 * velocity
        return np.array([position, velocity, angle]), 1 - np.abs(position), np.abs(position) > 1

    def control(self, state):
        return (np.array([8, 6, -12]) @ state)[:, None]


class Reservoir(ContinuousTask):
    """Release water for a concave revenue, from a reservoir with a seasonal, random inflow."""

    state_size, action_low, action_high, time_limit = 3, [0.0], [40.0], 60

    def start(self, count):
        phase = self.np_random.uniform(0, 2 * np.pi, count)
        return np.array([self.np_random.uniform(20, 80, count), np.cos(phase), np.sin(phase)])

    def advance(self, state, actions):
        level, phase = state[0], np.arctan2(state[2], state[1]) + 2 * np.pi / 12
        release = np.minimum(actions[:, 0], level)
        inflow = 8 * (1 + np.sin(phase)) * self.np_random.exponential(1, len(level))
        level = np.minimum(level - release + inflow, 100)
        return np.array([level, np.cos(phase), np.sin(phase)]), np.sqrt(release), level < 0

    def control(self, state):
        return 5 + state[:1].T / 14


class CruiseControl(ContinuousTask):
    """Keep 20 m behind a car whose speed drifts, with brakes stronger than the engine."""

    state_size, action_low, action_high, time_limit = 3, [-6.0], [2.0], 100

    def start(self, count):
        return self.np_random.uniform([10, 15, 15], [40, 25, 25], (count, 3)).T.copy()

    def advance(self, state, actions):
        gap, speed, lead_speed = state
        speed = np.maximum(speed + 0.3 * actions[:, 0], 0)
        lead_speed = lead_speed + 0.02 * (20 - lead_speed) + self.np_random.normal(0, 0.3, len(gap))
        gap = gap + 0.3 * (lead_speed - speed)
        rewards = np.exp(-np.abs(gap - 20) / 10) - 0.01 * actions[:, 0] ** 2
        return np.array([gap, speed, lead_speed]), rewards, gap < 0

    def control(self, state):
        return (0.4 * (state[0] - 20) + state[2] - state[1])[:, None]


class TwoLinkArm(ContinuousTask):
    """Set two joint velocities to bring an arm's tip to a goal that is given in coordinates."""

    state_size, action_low, action_high, time_limit = 4, [-1.0, -1.0], [1.0, 1.0], 30

    def start(self, count):
        angles = self.np_random.uniform([-1.5, 0.3], [1.5, 2.5], (2, count, 2))
        return np.vstack([angles[0].T, self.locate_tip(*angles[1].T)])

    def locate_tip(self, shoulder, elbow):
        tip = np.exp(1j * shoulder) + np.exp(1j * (shoulder + elbow))
        return np.array([tip.real, tip.imag])

    def advance(self, state, actions):
        angles = state[:2] + 0.2 * actions.T
        distance = np.linalg.norm(self.locate_tip(*angles) - state[2:], axis=0)
        return np.vstack([angles, state[2:]]), -distance, distance < 0

    def control(self, state):
        elbow = 2 * np.arccos(np.hypot(*state[2:]) / 2)
        shoulder = (np.arctan2(state[3], state[2]) - elbow / 2 + np.pi) % (2 * np.pi) - np.pi
        return 5 * (np.array([shoulder, elbow]) - state[:2]).T


class Dosing(ContinuousTask):
    """Choose one dose in [0, 1] for an observed body mass. The best lies between 0.1 and 0.3."""

    state_size, action_low, action_high = 1, [0.0], [1.0]

    def start(self, count):
        return self.np_random.uniform(40, 120, (1, count))

    def advance(self, state, actions):
        ratio = actions[:, 0] / self.control(state)[:, 0]
        rewards = ratio * np.exp(1 - ratio) + self.np_random.normal(0, 0.1, len(ratio))
        return state.copy(), rewards, np.ones(len(ratio), bool)

    def control(self, state):
        return state.T / 400


def measure_baseline(task_class, is_random, episode_count=2000):
    """Return the mean return of uniformly random actions, or else of the task's controller."""
    env = task_class(episode_count)
    env.reset(seed=0)
    space = env.action_space
    space.seed(1)
    returns, is_active = np.zeros(episode_count), np.ones(episode_count, bool)
    while is_active.any():
        actions = (
            space.sample() if is_random else env.control(env.state).clip(space.low, space.high)
        )
        _, rewards, terminated, truncated, _ = env.step(actions)
        returns += is_active * rewards
        is_active &= ~(terminated | truncated)
    return returns.mean()


# name: (class, random return, reference return)
CONTINUOUS_TASKS = {
    "BallAndBeam": (BallAndBeam, 26.95, 94.34),
    "Reservoir": (Reservoir, 146.1, 166.8),
    "CruiseControl": (CruiseControl, -2.751, 88.8),
    "TwoLinkArm": (TwoLinkArm, -45.79, -5.205),
    "Dosing": (Dosing, 0.506, 0.9997),
}

if __name__ == "__main__":
    for task_class in ContinuousTask.__subclasses__():
        returns = ", ".join(f"{measure_baseline(task_class, x):.4g}" for x in (True, False))
        print(f'    "{task_class.__name__}": ({task_class.__name__}, {returns}),')
