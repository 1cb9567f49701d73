"""Score whole learning curves: the evaluated policy's mean normalized return, and its relapses.

A return is normalized to 0 for a random policy and 1 for a reference policy, and clipped below at
0. A relapse is an evaluation that lies a tenth of that range below the target, after the first
that met the target. Example: learning_curves.py "" "preset=textbook" "algo=ppo" --tasks Pendulum-v1
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from common import FIRST_SEED, print_table
from continuous_tasks import CONTINUOUS_TASKS
from custom_tasks import CUSTOM_TASKS

import npgrad

RELAPSE_MARGIN = 0.1  # in normalized return; on Pendulum, a return below −308 for the target −200


class Task(NamedTuple):
    """An environment, the returns that normalize and judge it, and how it is evaluated."""

    env: Any
    random_return: float
    reference_return: float
    target: float
    steps: int
    evaluation_interval: int = 0  # in steps; 0 evaluates after every update
    episode_count: int = 100


class Score(NamedTuple):
    """One run's learning curve, summarized. The returns are normalized."""

    mean_return: float
    final_return: float
    steps_to_target: float  # all the run's steps if it never met the target
    relapse_count: int
    later_evaluation_count: int


def create_custom_task(env, random_return, expert_return, steps=100_000):
    """Return a Task, whose target is 90% of the way to the expert's return."""
    target = random_return + 0.9 * (expert_return - random_return)
    return Task(env, random_return, expert_return, target, steps, steps // 5, 30)


TABULAR_TASKS = {
    "FrozenLake-v1": Task("FrozenLake-v1", 0.014, 0.744, 0.7, 100_000),
    "FrozenLake8x8-v1": Task("FrozenLake8x8-v1", 0.002, 0.913, 0.85, 300_000, 10_000),
    "CliffWalking-v1": Task("CliffWalking-v1", -200, -13, -15, 40_000),
    "CliffWalkingSlippery-v1": Task("CliffWalkingSlippery-v1", -500, -64.7, -75, 150_000, 10_000),
    "Taxi-v4": Task("Taxi-v4", -200, 7.93, 7.5, 100_000, 10_000),
}
CLASSIC_TASKS = {
    "CartPole-v1": Task("CartPole-v1", 22, 500, 475, 60_000),
    "Acrobot-v1": Task("Acrobot-v1", -500, -80, -100, 60_000),
    "Pendulum-v1": Task("Pendulum-v1", -1225, -145, -200, 80_000),
    "MountainCar-v0": Task("MountainCar-v0", -200, -100, -110, 80_000),
    "MountainCarContinuous-v0": Task("MountainCarContinuous-v0", 0, 98, 90, 40_000),
}
GYMNASIUM_TASKS = {
    **CLASSIC_TASKS,
    **TABULAR_TASKS,
    "Blackjack-v1": Task("Blackjack-v1", -0.39, -0.043, -0.06, 100_000, 20_000, 20_000),
}
TASKS = GYMNASIUM_TASKS | {
    name: create_custom_task(*entry) for name, entry in (CUSTOM_TASKS | CONTINUOUS_TASKS).items()
}


@cache
def load_mdp(env_id):
    return npgrad.TabularMDP.from_env(env_id, gamma=1)


def measure_return(task, policy, theta, stochastic=False):
    """Return the policy's mean return: exact for a table, and otherwise on fixed seeds."""
    if task.env in TABULAR_TASKS:
        mdp = load_mdp(task.env)
        pi = mdp.probabilities(policy, theta)
        pi = pi if stochastic else np.eye(mdp.actions)[pi.argmax(axis=1)]
        return mdp.expected_return(pi, gymnasium.spec(task.env).max_episode_steps or 500)
    num_envs = min(task.episode_count, 1000)
    with closing(npgrad.Collector(task.env, 1, num_envs=num_envs, episode_cap=1000)) as collector:
        return collector.play(policy, theta, task.episode_count, stochastic).mean_return


def score_run(task, options, seed):
    """Train once, evaluating the deterministic policy off the clock, and return its Score."""
    warnings.simplefilter("ignore")  # a run that learns nothing is a result here
    steps, returns = [0], [task.random_return]

    def evaluate_if_due(update):
        interval, current_steps = task.evaluation_interval or 1, update.row["steps"]
        if current_steps // interval > steps[-1] // interval:
            steps.append(current_steps)
            returns.append(measure_return(task, update.policy, update.theta_new))

    options = {"steps": task.steps, "eval_episodes": 0, "callback": evaluate_if_due} | options
    run = npgrad.train(task.env, seed=seed, **options)
    # Where the observation hides part of the state, the better final policy may be stochastic.
    final_return = max(returns[-1], measure_return(task, run.policy, run.theta, stochastic=True))

    def normalize(value):
        return (np.asarray(value) - task.random_return) / (
            task.reference_return - task.random_return
        )

    curve, met_indices = (
        normalize(returns),
        np.flatnonzero(np.array(returns[1:]) >= task.target) + 1,
    )
    later = curve[met_indices[0] + 1 :] if len(met_indices) else curve[:0]
    return Score(
        np.average(curve[1:].clip(0), weights=np.diff(steps)),
        max(normalize(final_return), 0),
        steps[met_indices[0]] if len(met_indices) else run.steps,
        int((later < normalize(task.target) - RELAPSE_MARGIN).sum()),
        len(later),
    )


def summarize_scores(scores):
    """Return the table cells for the Scores of several seeds."""
    means, finals, steps, relapses, later = np.transpose(scores)
    errors = [x.std(ddof=1) / len(x) ** 0.5 if len(x) > 1 else np.nan for x in (means, finals)]
    return [
        f"{means.mean():.2f} ± {errors[0]:.2f}",
        f"{finals.mean():.2f} ± {errors[1]:.2f}",
        f"{round(np.median(steps), -2):,.0f}",
        f"{relapses.sum() / later.sum():.1%}" if later.any() else "-",
    ]


def parse_options(string):
    """Return the keywords of a string such as "algo=ppo kl_limit=0.01"."""
    return dict(pair.split("=", 1) for pair in string.split())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "methods", nargs="*", default=[""], help="options, as NAME=VALUE NAME=VALUE"
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS, metavar="TASK")
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
    with ProcessPoolExecutor() as pool:

        def measure_row(name, method):
            scores = pool.map(partial(score_run, TASKS[name], parse_options(method)), seeds)
            return [name, method or "defaults", *summarize_scores(list(scores))]

        header = ["Task", "Options", "Mean return", "Final return", "Steps to target", "Relapses"]
        print_table(header, (measure_row(name, x) for name in args.tasks for x in args.methods))
