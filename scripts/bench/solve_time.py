"""Time to a good policy on the classic-control tasks, against sb3-contrib's TRPO at its fastest.

npgrad has its defaults, and the peer has tuned settings for each task and one thread. The first
table times whole calls, with each library's own evaluation. The second times learning alone: one
criterion, off the clock, stops both sides. `--tune` tries other settings for the peer.
"""

import argparse

import numpy as np
import torch
from common import FIRST_SEED, TARGET_RETURNS, compute_interquartile_mean, print_table, time_call
from sb3_contrib import TRPO
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from stopping_criterion import MAX_TRAINING_STEPS, StoppingCriterion, train_npgrad_to_target

import npgrad

PEER_NUM_ENVS, PEER_EVALUATION_EPISODES = 16, 60
PEER_EVALUATION_ENVS = 30  # two episodes in each
EVALUATION_INTERVALS = (4096, 8192, 16384)  # in steps; each task is scored at its fastest
TUNING_FIRST_SEED = 1000
COMMON_SETTINGS = {
    "n_steps": 128,
    "batch_size": 512,
    "target_kl": 0.05,
    "cg_max_steps": 10,
    "learning_rate": 5e-3,
    "policy_kwargs": {"net_arch": {"pi": [16], "vf": [32, 32]}},
}
# RL Zoo's settings for each task, where they are faster.
TASK_SETTINGS = {
    "CartPole-v1": COMMON_SETTINGS
    | {"cg_damping": 1e-3, "gae_lambda": 0.98, "n_critic_updates": 5},
    "Acrobot-v1": COMMON_SETTINGS,
    "Pendulum-v1": COMMON_SETTINGS
    | {"gamma": 0.9, "n_critic_updates": 15, "use_sde": True, "sde_sample_freq": 4, "n_steps": 64},
}
TUNING_CHANGES = [
    {},
    {"n_steps": 64},
    {"target_kl": 0.02},
    {"policy_kwargs": {}},  # its default networks of (64, 64) units
    {"n_critic_updates": 20},
    {"gae_lambda": 0.8},
]


def create_peer_model(env_id, seed, settings):
    env = VecNormalize(make_vec_env(env_id, PEER_NUM_ENVS, seed=seed * PEER_NUM_ENVS))
    return TRPO("MlpPolicy", env, seed=seed * PEER_NUM_ENVS, device="cpu", **settings)


def train_peer_to_target(criterion, env_id, seed, settings):
    """Train until `criterion` is satisfied. Return the seconds and the steps."""

    def act(obs):
        return model.predict(model.env.normalize_obs(obs), deterministic=True)[0]

    def update_and_evaluate():
        update()
        criterion(act)

    criterion.start()
    model = create_peer_model(env_id, seed, settings)
    update, model.train = model.train, update_and_evaluate
    model.learn(MAX_TRAINING_STEPS, callback=lambda *_: not criterion.is_satisfied)
    return criterion.seconds, model.num_timesteps - PEER_NUM_ENVS * criterion.is_satisfied


def train_peer_with_callback(env_id, seed, evaluation_interval):
    """Train until an EvalCallback's mean return reaches the target, and return the steps."""
    model = create_peer_model(env_id, seed, TASK_SETTINGS[env_id])
    env = make_vec_env(env_id, PEER_EVALUATION_ENVS, seed=10**6 + seed * PEER_EVALUATION_ENVS)
    callback = EvalCallback(
        VecNormalize(env, training=False, norm_reward=False),
        StopTrainingOnRewardThreshold(TARGET_RETURNS[env_id]),
        n_eval_episodes=PEER_EVALUATION_EPISODES,
        eval_freq=evaluation_interval // PEER_NUM_ENVS,
        verbose=0,
    )
    return model.learn(MAX_TRAINING_STEPS, callback=callback).num_timesteps


def measure_whole_calls(env_id, seed):
    """Return (seconds, steps) for npgrad, plain and batched, and for the peer at each interval."""

    def train_npgrad(batched):
        options = {"steps": MAX_TRAINING_STEPS, "target_return": TARGET_RETURNS[env_id]}
        return npgrad.train(env_id, seed=seed, batched=batched, **options).steps

    return [
        *(time_call(train_npgrad, batched) for batched in (False, True)),
        *(time_call(train_peer_with_callback, env_id, seed, x) for x in EVALUATION_INTERVALS),
    ]


def measure_learning(env_id, seed):
    """Return (seconds, steps) for npgrad, plain and batched, and for the peer."""
    criterion = StoppingCriterion(env_id, TARGET_RETURNS[env_id])
    return [
        *(train_npgrad_to_target(criterion, env_id, seed, batched=x) for x in (False, True)),
        train_peer_to_target(criterion, env_id, seed, TASK_SETTINGS[env_id]),
    ]


def format_speedup(peer_seconds, seconds):
    """Format the ratio of two times (tasks, seeds), as a geometric mean with a 95% interval."""

    def compute_speedup(first, second):
        ratios = compute_interquartile_mean(first) / compute_interquartile_mean(second)
        return np.exp(np.log(ratios).mean(axis=0))

    task_count, seed_count = seconds.shape
    indices = np.random.default_rng(0).integers(seed_count, size=(task_count, 2000, seed_count))
    resampled = (np.take_along_axis(x[:, None], indices, axis=2) for x in (peer_seconds, seconds))
    low, high = np.percentile(compute_speedup(*resampled), [2.5, 97.5])
    return f"{compute_speedup(peer_seconds, seconds):.1f}× ({low:.1f} to {high:.1f})"


def print_comparison(title, measure, seeds):
    """Print one table. `measure` returns the results of one task and seed, measured in turn."""
    results = np.array([[measure(env_id, seed) for seed in seeds] for env_id in TARGET_RETURNS])
    seconds, steps = results.transpose(3, 2, 0, 1)  # each (method, task, seed)
    mean_seconds, mean_steps = map(compute_interquartile_mean, (seconds, steps))
    peer_methods = 2 + mean_seconds[2:].argmin(axis=0)
    peer_seconds = seconds[peer_methods, np.arange(len(TARGET_RETURNS))]

    def format_cost(method, task):
        return (
            f"{mean_seconds[method, task]:.2g} s, {round(mean_steps[method, task], -2):,.0f} steps"
        )

    rows = []
    for task, env_id in enumerate(TARGET_RETURNS):
        rows.append([env_id, format_cost(peer_methods[task], task)])
        for method in (0, 1):
            speedup = format_speedup(peer_seconds[[task]], seconds[method, [task]])
            rows[-1] += [format_cost(method, task), speedup]
    plain, batched = (format_speedup(peer_seconds, seconds[method]) for method in (0, 1))
    header = [title, "sb3-contrib", "npgrad, Gymnasium's step", "Ratio", "npgrad, batched", "Ratio"]
    print_table(header, [*rows, ["Geometric mean", "", "", plain, "", batched]])
    print("\nRuns that reached the step limit:", (steps >= MAX_TRAINING_STEPS).sum(axis=(1, 2)))


def tune_peer(seeds):
    def measure_seconds(env_id, change):
        criterion = StoppingCriterion(env_id, TARGET_RETURNS[env_id])
        settings = TASK_SETTINGS[env_id] | change
        seconds = [train_peer_to_target(criterion, env_id, seed, settings)[0] for seed in seeds]
        return f"{compute_interquartile_mean(seconds):.2f} s"

    rows = ([x, *(measure_seconds(env_id, x) for env_id in TARGET_RETURNS)] for x in TUNING_CHANGES)
    print_table(["Change", *TARGET_RETURNS], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=32)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--only", choices=["whole-call", "learning"], help="print one table")
    args = parser.parse_args()
    torch.set_num_threads(1)
    measure_learning("CartPole-v1", 0)  # the first run also imports parts of torch
    if args.tune:
        tune_peer(range(TUNING_FIRST_SEED, TUNING_FIRST_SEED + args.seeds))
    else:
        seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
        if args.only != "learning":
            print_comparison("Whole call", measure_whole_calls, seeds)
        if args.only != "whole-call":
            print_comparison("Learning alone", measure_learning, seeds)
