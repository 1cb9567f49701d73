"""Batched dynamics of Gymnasium's CartPole, Pendulum, Acrobot and MountainCars."""

from math import pi

import numpy as np
from gymnasium.spaces import Box, Discrete

from npgrad.base.types import Array
from npgrad.envs.batched import BatchedEnv


def _clip(x: Array, low: Array | float, high: Array | float) -> Array:
    return np.minimum(np.maximum(x, low), high)  # np.clip costs more than both on few entries


def _create_constants(*values: float) -> tuple[Array, ...]:
    """Return 0-dimensional arrays. NumPy would convert a float again in every operation."""
    return tuple(map(np.array, values))


def _create_box(low: list[float], high: list[float]) -> Box:
    return Box(np.array(low, np.float32), np.array(high, np.float32))


class CartPole(BatchedEnv):
    """A pole of mass 0.1 and length 1 on a cart of mass 1, pushed by ±10 under g = 9.8.

    The state is (position, velocity, angle from upright, angular speed).
    """

    LIMITS = np.array([[2.4], [12 * pi / 180]])  # the termination thresholds of position and angle
    PUSHES = np.array([-10, 10]) / 1.1  # each action's force over the total mass
    CONSTANTS = _create_constants(0.05 / 1.1, 9.8, 2 / 3, 0.02)

    def __init__(self, num_envs: int = 1, max_episode_steps: int | None = 500) -> None:
        high = [4.8, np.inf, 24 * pi / 180, np.inf]
        super().__init__(
            num_envs, max_episode_steps, _create_box([-x for x in high], high), Discrete(2)
        )

    def start(self, count: int) -> Array:
        return self.np_random.uniform(-0.05, 0.05, (4, count))

    def advance(self, state: Array, actions: Array) -> tuple[Array, Array, Array]:
        center_of_mass, gravity, effective_length, dt = self.CONSTANTS
        angle, speed = state[2], state[3]
        sine, cosine = np.sin(angle), np.cos(angle)
        force = self.PUSHES.take(actions) + center_of_mass * speed * speed * sine
        lever = center_of_mass * cosine
        inertia = effective_length - lever * cosine
        angular_acceleration = (gravity * sine - cosine * force) / inertia
        acceleration = force - lever * angular_acceleration
        state = state + dt * np.array([state[1], acceleration, speed, angular_acceleration])
        is_out_of_bounds = np.abs(state[::2]) > self.LIMITS
        return state, np.ones(len(speed)), is_out_of_bounds[0] | is_out_of_bounds[1]

    def observe(self, state: Array) -> Array:
        return state.T.astype(np.float32)


class Pendulum(BatchedEnv):
    """A rod of unit mass and length under g = 10. The state is (angle from upright, speed)."""

    def __init__(self, num_envs: int = 1, max_episode_steps: int | None = 200) -> None:
        super().__init__(
            num_envs,
            max_episode_steps,
            _create_box([-1, -1, -8], [1, 1, 8]),
            _create_box([-2], [2]),
        )

    def start(self, count: int) -> Array:
        return self.np_random.uniform(-1, 1, (2, count)) * [[pi], [1]]

    def advance(self, state: Array, actions: Array) -> tuple[Array, Array, Array]:
        angle, speed, dt = state[0], state[1], 0.05
        torque = _clip(actions[:, 0], -2, 2)
        wrapped_angle = (angle + pi) % (2 * pi) - pi
        rewards = -0.1 * speed * speed - 0.001 * torque * torque - wrapped_angle * wrapped_angle
        speed = _clip(speed + 15 * dt * np.sin(angle) + 3 * dt * torque, -8, 8)
        return np.array([angle + dt * speed, speed]), rewards, np.zeros(len(angle), bool)

    def observe(self, state: Array) -> Array:
        return np.array([np.cos(state[0]), np.sin(state[0]), state[1]], np.float32).T


class Acrobot(BatchedEnv):
    """Two links of unit mass, length and inertia under g = 9.8, with a motor at the elbow.

    The state is (shoulder angle from hanging, elbow angle, and their speeds).
    """

    LIMITS = np.array([[np.inf], [np.inf], [4 * pi], [9 * pi]])
    # The equations are simplest with both angles measured from the downward vertical.
    TO_ABSOLUTE = np.kron(np.eye(2), [[1, 0], [1, 1]])
    TO_JOINTS = np.kron(np.eye(2), [[1, 0], [-1, 1]])
    CONSTANTS = _create_constants(4.5, 2.5, 29.4, 9.8)

    def __init__(self, num_envs: int = 1, max_episode_steps: int | None = 500) -> None:
        high = [1, 1, 1, 1, *self.LIMITS[2:, 0]]
        super().__init__(
            num_envs, max_episode_steps, _create_box([-x for x in high], high), Discrete(3)
        )

    def start(self, count: int) -> Array:
        return self.np_random.uniform(-0.1, 0.1, (4, count))

    def advance(self, state: Array, actions: Array) -> tuple[Array, Array, Array]:
        torque, y = 2.0 * actions - 2, self.TO_ABSOLUTE.dot(state)
        k1 = self._compute_derivatives(y, torque)  # one Runge–Kutta step of 0.2 s
        k2 = self._compute_derivatives(y + 0.1 * k1, torque)
        k3 = self._compute_derivatives(y + 0.1 * k2, torque)
        k4 = self._compute_derivatives(y + 0.2 * k3, torque)
        y += 0.2 / 6 * (k1 + k4 + 2 * (k2 + k3))
        is_at_goal = np.cos(y[0]) + np.cos(y[1]) < -1
        return _clip(self.TO_JOINTS.dot(y), -self.LIMITS, self.LIMITS), is_at_goal - 1.0, is_at_goal

    def _compute_derivatives(self, y: Array, torque: Array) -> Array:
        """Return dy/dt for links at angles p and q from hanging, with speeds u and w.

        With every term doubled, the torque included:
        4.5 u′ + cos(q − p) w′ =  sin(q − p) w² − 29.4 sin p − torque
        cos(q − p) u′ + 2.5 w′ = −sin(q − p) u² −  9.8 sin q + torque
        """
        p, q, u, w = y[0], y[1], y[2], y[3]
        inner_inertia, outer_inertia, inner_weight, outer_weight = self.CONSTANTS
        elbow = q - p
        cosine, sine = np.cos(elbow), np.sin(elbow)
        inner = (sine * w * w - inner_weight * np.sin(p) - torque) / inner_inertia
        outer = torque - sine * u * u - outer_weight * np.sin(q)
        ratio = cosine / inner_inertia
        dw = (outer - cosine * inner) / (outer_inertia - cosine * ratio)
        return np.array([u, w, inner - ratio * dw, dw])

    def observe(self, state: Array) -> Array:
        obs = np.empty((6, state.shape[1]), np.float32)
        obs[0:4:2], obs[1:4:2], obs[4:] = np.cos(state[:2]), np.sin(state[:2]), state[2:]
        return obs.T


class MountainCarBase(BatchedEnv):
    """An underpowered car on the hill sin 3x. The state is (position, velocity)."""

    def __init__(
        self, num_envs: int, max_episode_steps: int | None, actions: Box | Discrete
    ) -> None:
        super().__init__(
            num_envs, max_episode_steps, _create_box([-1.2, -0.07], [0.6, 0.07]), actions
        )

    def start(self, count: int) -> Array:
        return np.array([self.np_random.uniform(-0.6, -0.4, count), np.zeros(count)])

    def apply_force(self, state: Array, force: Array, goal: float) -> tuple[Array, Array]:
        """Return the next states, and which have reached the goal."""
        velocity = _clip(state[1] + force - 0.0025 * np.cos(3 * state[0]), -0.07, 0.07)
        position = _clip(state[0] + velocity, -1.2, 0.6)
        velocity[(position == -1.2) & (velocity < 0)] = 0  # the wall on the left
        return np.array([position, velocity]), (position >= goal) & (velocity >= 0)

    def observe(self, state: Array) -> Array:
        return state.T.astype(np.float32)


class MountainCar(MountainCarBase):
    """Push left, coast or push right, with a reward of −1 per step."""

    def __init__(self, num_envs: int = 1, max_episode_steps: int | None = 200) -> None:
        super().__init__(num_envs, max_episode_steps, Discrete(3))

    def advance(self, state: Array, actions: Array) -> tuple[Array, Array, Array]:
        state, is_at_goal = self.apply_force(state, 0.001 * (actions - 1), goal=0.5)
        return state, np.full(len(is_at_goal), -1.0), is_at_goal


class MountainCarContinuous(MountainCarBase):
    """A force clipped to ±1. The reward is −0.1 · force² before clipping, plus 100 at the goal."""

    def __init__(self, num_envs: int = 1, max_episode_steps: int | None = 999) -> None:
        super().__init__(num_envs, max_episode_steps, _create_box([-1], [1]))

    def advance(self, state: Array, actions: Array) -> tuple[Array, Array, Array]:
        force = actions[:, 0].astype(float)
        state, is_at_goal = self.apply_force(state, 0.0015 * _clip(force, -1, 1), goal=0.45)
        rounded = state.astype(np.float32).astype(float)  # Gymnasium's state is float32
        return rounded, 100 * is_at_goal - 0.1 * force * force, is_at_goal
