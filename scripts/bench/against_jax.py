"""Time to the target return on CartPole, against rejax's PPO, which JAX compiles end to end.

The stopping criterion determines how many iterations rejax needs, and a run of that length is
timed. `--tune` measures other settings for rejax, on separate seeds.
"""

import argparse
from functools import partial

import jax
import numpy as np
import rejax
from common import FIRST_SEED, TARGET_RETURNS, compute_interquartile_mean, print_table, time_call
from stopping_criterion import MAX_TRAINING_STEPS, StoppingCriterion, train_npgrad_to_target

ENV_ID = "CartPole-v1"
TUNED_SETTINGS = {
    "hidden": (32,),
    "num_envs": 16,
    "num_steps": 32,
    "num_epochs": 4,
    "num_minibatches": 4,
    "learning_rate": 0.01,
    "normalize_observations": True,
}
TUNING_OVERRIDES = [
    {},
    {"hidden": (64, 64), "learning_rate": 2.5e-3},
    {"hidden": (16,)},
    {"num_steps": 64},
    {"num_steps": 16},
    {"learning_rate": 0.03},
    {"normalize_observations": False},
]


class RejaxPPO:
    def __init__(self, hidden, **settings):
        network = {"hidden_layer_sizes": hidden, "activation": "tanh"}
        ppo = rejax.PPO.create(env=ENV_ID, agent_kwargs=network, **settings)
        self.batch_steps = ppo.num_envs * ppo.num_steps

        @jax.jit
        def train(seed, iterations):
            start = ppo.init_state(jax.random.PRNGKey(seed))
            return jax.lax.fori_loop(0, iterations, lambda _, x: ppo.train_iteration(x), start)

        @jax.jit
        def compute_mode(state, obs):
            obs = ppo.normalize_obs(state.obs_rms_state, obs) if ppo.normalize_observations else obs
            return ppo.actor.apply(state.actor_ts.params, obs, method="_action_dist").mode()

        self.train = lambda *arguments: jax.block_until_ready(train(*arguments))
        self.compute_mode = compute_mode
        self.compile_seconds = time_call(self.train, 0, 1)[0]

    def act(self, state, obs):
        padded = np.resize(obs, (32, obs.shape[1]))  # a fixed shape avoids recompilation
        return np.asarray(self.compute_mode(state, padded))[: len(obs)]

    def train_to_target(self, criterion, seed):
        """Return the seconds and the steps of the shortest run that satisfies `criterion`."""
        criterion.start()
        for iterations in range(1, MAX_TRAINING_STEPS // self.batch_steps + 1):
            seconds, state = time_call(self.train, seed, iterations)
            if criterion(partial(self.act, state)):
                break
        return seconds, iterations * self.batch_steps


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=32)
parser.add_argument("--tune", action="store_true")
args, criterion = parser.parse_args(), StoppingCriterion(ENV_ID, TARGET_RETURNS[ENV_ID])


def format_time_and_steps(runs):
    seconds, steps = compute_interquartile_mean(np.transpose(runs))
    return f"{seconds:.3f} s", f"{round(steps, -2):,.0f}"


def measure_tuning_row(overrides):
    ppo = RejaxPPO(**TUNED_SETTINGS | overrides)
    runs = [ppo.train_to_target(criterion, 1000 + seed) for seed in range(args.seeds)]
    return [overrides, *format_time_and_steps(runs)]


if args.tune:
    print_table(["Overrides", "Time", "Steps"], map(measure_tuning_row, TUNING_OVERRIDES))
else:
    ppo, seeds = RejaxPPO(**TUNED_SETTINGS), range(FIRST_SEED, FIRST_SEED + args.seeds)
    runs = [
        [ppo.train_to_target(criterion, seed), train_npgrad_to_target(criterion, ENV_ID, seed)]
        for seed in seeds
    ]
    rejax_runs, npgrad_runs = zip(*runs, strict=True)
    rows = [["rejax's PPO", *format_time_and_steps(rejax_runs), f"{ppo.compile_seconds:.1f} s"]]
    rows += [["npgrad, batched", *format_time_and_steps(npgrad_runs), "none"]]
    print_table([ENV_ID, "Time", "Steps", "Compilation"], rows)
