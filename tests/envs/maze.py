"""A custom gridworld with no transition table and no id, rendered as text or as an image."""

import gymnasium
import numpy as np
from gymnasium import spaces

ROWS = ["..#...", "..#.#.", "....#.", ".##.#G"]
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


class Maze(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(24), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.time = int(self.np_random.integers(4)), 0, 0
        return 6 * self.row, {}

    def step(self, action):
        row, column = np.clip(np.add((self.row, self.column), MOVES[action]), 0, (3, 5))
        if ROWS[row][column] != "#":
            self.row, self.column = row, column
        self.time += 1
        is_goal = ROWS[self.row][self.column] == "G"
        return 6 * self.row + self.column, -1.0, is_goal, self.time == 100, {}

    def render(self):
        return f"at {self.row}, {self.column}"


class Painted(Maze):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def render(self):
        assert self.render_mode == "rgb_array"
        frame = np.full((4, 6, 3), self.time, np.uint8)
        frame[self.row, self.column] = 255
        return frame
