"""The run time of each workload at two sizes, and of the commands."""

import subprocess
import sys
import warnings
from functools import partial

import gymnasium
import numpy as np
from common import create_random_update, measure_median_seconds, print_table
from gymnasium import spaces

import npgrad


class OrderEnv(gymnasium.Env):
    """Order one of four items, in an amount that matches the observation. One is out of stock."""

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Tuple([spaces.Discrete(4), spaces.Box(0, 1)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.sample_observation(), {}

    def step(self, action):
        (item, amount), self.step_count = action, self.step_count + 1
        reward = item - abs(float(amount[0]) - self.observation[0])
        return self.sample_observation(), reward, self.step_count == 20, False, {"cost": amount[0]}

    def sample_observation(self):
        self.observation = self.np_random.random(2, np.float32)
        return self.observation

    def action_masks(self):
        return np.arange(4) != int(4 * self.observation[1])


def prepare_update(state_count, hidden=(64, 64), action_count=2):
    return partial(
        npgrad.trpo_step, *create_random_update(state_count, hidden, action_count), cg_tolerance=0
    )


def prepare_training(env, **options):
    return lambda steps: partial(npgrad.train, env, steps=steps, **options)


def prepare_history_reads(update_count):
    options = {"batch_steps": 100, "callback": lambda update: update.run.history["kl"]}
    return partial(npgrad.train, "CartPole-v1", steps=100 * update_count, **options)


def prepare_backward_check(width):
    x = np.random.default_rng(0).normal(size=(8, width))
    return partial(npgrad.check_backward, np.tanh, lambda x, dy: dy / np.cosh(x) ** 2, x)


def prepare_estimator_check(size):
    exact, rng = np.ones(size), np.random.default_rng(0)
    return partial(npgrad.check_estimator, lambda: rng.normal(exact), exact)


def prepare_step_inspection(state_count):
    policy, theta, batch = create_random_update(state_count, (16,), 3)
    new = npgrad.trpo_step(policy, theta, batch)[0]
    return partial(npgrad.inspect_update, policy, theta, batch, theta_new=new)


WORKLOADS = [
    ("One update of (64, 64) units, by states", prepare_update, 2048, 20_480),
    (
        "One update of 16 units on 4,000 states, by actions",
        partial(prepare_update, 4000, (16,)),
        32,
        256,
    ),
    ("Training on Pendulum-v1, by steps", prepare_training("Pendulum-v1"), 20_000, 200_000),
    ("Training on Taxi-v4", prepare_training("Taxi-v4", action_mask=False), 20_000, 200_000),
    ("The same with masks", prepare_training("Taxi-v4", action_mask=True), 20_000, 200_000),
    ("Training with Tuple actions", prepare_training(OrderEnv, action_mask=False), 10_000, 100_000),
    ("The same with masks", prepare_training(OrderEnv, action_mask=True), 10_000, 100_000),
    (
        "The same with `info_keys`",
        prepare_training(OrderEnv, action_mask=False, info_keys=["cost"]),
        10_000,
        100_000,
    ),
    ("Reading `run.history` in each callback, by updates", prepare_history_reads, 100, 1000),
    ("`check_backward`, by columns", prepare_backward_check, 100, 1000),
    ("`check_estimator`, by entries", prepare_estimator_check, 100, 1000),
    ("`inspect_update` with `theta_new`, by states", prepare_step_inspection, 500, 5000),
]
COMMANDS = [
    "train CartPole-v1 --target-return 475",
    "train Taxi-v4 --action-mask --steps 2e4",
    "train Taxi-v4 --action-mask --steps 2e5",
    "compare CartPole-v1",
    "inspect CartPole-v1",
    "inspect Taxi-v4",
    "check",
]


def measure_size_row(label, prepare, small, large):
    small_seconds, large_seconds = measure_median_seconds(prepare(small), prepare(large), repeats=3)
    times = f"{small:,}: {small_seconds:.2g} s", f"{large:,}: {large_seconds:.2g} s"
    return [label, *times, f"{large_seconds / small_seconds:.1f}×"]


def measure_command_row(arguments):
    command = [sys.executable, "-m", "npgrad", *arguments.split()]
    run = partial(subprocess.run, command, check=True, capture_output=True)
    return [f"`npgrad {arguments}`", f"{measure_median_seconds(run, repeats=3)[0]:.1f} s"]


def measure_overhead_rows(name="MountainCar-v0", steps=50_000):
    env, actions = gymnasium.make(name), np.random.default_rng(0).integers(3, size=steps)

    def step_environment():
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    workloads = {
        "env.step alone": step_environment,
        "training on one instance": prepare_training(env)(steps),
    }
    workloads["training on 10 sub-environments"] = prepare_training(name, batched=False)(steps)
    seconds = measure_median_seconds(*workloads.values())
    for label, duration in zip(workloads, seconds, strict=True):
        yield [
            f"{name}, {label}",
            f"{1e6 * duration / steps:.1f} µs",
            f"{duration / seconds[0]:.1f}×",
        ]


warnings.simplefilter("ignore", npgrad.LearnedNothing)
print_table(["Workload", "Time per step", "Ratio"], measure_overhead_rows())
print_table(
    ["Workload", "Small", "Large", "Ratio"], (measure_size_row(*case) for case in WORKLOADS)
)
print_table(["Command", "Time"], map(measure_command_row, COMMANDS))
