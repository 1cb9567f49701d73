"""The time of a training step, for the same algorithm with the same settings in both libraries.

Both step Gymnasium's environments. torch has one thread, which is faster for it here.
npgrad's timing excludes its last update, which also evaluates the policy.
"""

from functools import partial

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from common import print_table, time_call
from stable_baselines3.common.env_util import make_vec_env

import npgrad

ON_POLICY_STEPS, DDPG_STEPS, WARMUP_STEPS = 8 * 2048, 3000, 100


def measure_row(label, steps, train_sb3, train_npgrad):
    def measure_step_seconds(dtype):
        history = train_npgrad(dtype=dtype).history
        return history["seconds"][-2] / history["steps"][-2]

    timings = [
        [
            time_call(train_sb3)[0] / steps,
            measure_step_seconds("float32"),
            measure_step_seconds("float64"),
        ]
        for _ in range(3)
    ]
    sb3_time, *npgrad_times = 1e6 * np.median(timings, axis=0)
    return [
        label,
        f"{sb3_time:,.0f} µs",
        *(f"{x:,.0f} µs, {sb3_time / x:.1f}×" for x in npgrad_times),
    ]


def measure_on_policy(sb3_class, num_envs):
    def train_sb3():
        env = make_vec_env("CartPole-v1", num_envs)
        sb3_class("MlpPolicy", env, n_steps=2048 // num_envs, device="cpu", seed=0).learn(
            ON_POLICY_STEPS
        )

    options = {"preset": "sb3", "num_envs": num_envs, "batched": False, "steps": ON_POLICY_STEPS}
    train_npgrad = partial(npgrad.train, "CartPole-v1", sb3_class.__name__, **options)
    return measure_row(
        f"{sb3_class.__name__}, CartPole-v1 × {num_envs}", ON_POLICY_STEPS, train_sb3, train_npgrad
    )


def measure_ddpg():
    def train_sb3():
        network = {"net_arch": [64, 64], "activation_fn": torch.nn.Tanh}
        sizes = {"batch_size": 128, "policy_kwargs": network, "learning_starts": WARMUP_STEPS}
        # As in npgrad: collect 100 steps from 5 sub-environments, then take 100 gradient steps.
        schedule = {"train_freq": 20, "gradient_steps": 100}
        env = make_vec_env("Pendulum-v1", 5)
        stable_baselines3.DDPG("MlpPolicy", env, device="cpu", **sizes, **schedule).learn(
            DDPG_STEPS
        )

    options = {"batched": False, "steps": DDPG_STEPS, "warmup_steps": WARMUP_STEPS}
    train_npgrad = partial(npgrad.train, "Pendulum-v1", "ddpg", **options)
    return measure_row("DDPG, Pendulum-v1 × 5", DDPG_STEPS, train_sb3, train_npgrad)


def measure_rows():
    for sb3_class in (sb3_contrib.TRPO, stable_baselines3.PPO):
        yield from (measure_on_policy(sb3_class, num_envs) for num_envs in (1, 16))
    yield measure_ddpg()


torch.set_num_threads(1)
print_table(
    ["A step of", "Stable-Baselines3", "npgrad, float32", "npgrad, float64"], measure_rows()
)
