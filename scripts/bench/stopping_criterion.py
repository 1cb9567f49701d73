"""The stopping criterion that every library shares in the time-to-target benchmarks."""

import time

import gymnasium
import numpy as np

import npgrad

MAX_TRAINING_STEPS = 200_000  # a run that reaches this limit is counted with its elapsed time
EVALUATION_EPISODES, FIRST_EVALUATION_SEED = 30, 10_000
MAX_STEP_REWARDS = {"CartPole-v1": 1, "Acrobot-v1": 0, "Pendulum-v1": 0}


class StoppingCriterion:
    """Evaluates deterministic actions on the same 30 episodes of Gymnasium's implementation.

    `seconds` is the time since `start`, excluding the evaluations.
    """

    def __init__(self, env_id, target):
        self.envs = [gymnasium.make(env_id) for _ in range(EVALUATION_EPISODES)]
        self.target, self.max_step_reward = target, MAX_STEP_REWARDS[env_id]
        self.max_episode_steps = self.envs[0].spec.max_episode_steps

    def start(self):
        self.seconds, self.is_satisfied, self._resume_time = 0.0, False, time.perf_counter()

    def __call__(self, act):
        """Return whether `act`, which maps a batch of observations to actions, reaches `target`."""
        self.seconds += time.perf_counter() - self._resume_time
        self.is_satisfied = self._reaches_target(act)
        self._resume_time = time.perf_counter()
        return self.is_satisfied

    def _reaches_target(self, act):
        active_obs = {
            env: env.reset(seed=FIRST_EVALUATION_SEED + i)[0] for i, env in enumerate(self.envs)
        }
        required_reward = EVALUATION_EPISODES * self.target
        for remaining_steps in range(self.max_episode_steps, 0, -1):
            max_remaining_reward = self.max_step_reward * remaining_steps * len(active_obs)
            if not active_obs or required_reward > max_remaining_reward:
                break  # all episodes have ended, or the target is unreachable
            actions = act(np.array([*active_obs.values()]))
            for env, action in zip([*active_obs], actions, strict=True):
                active_obs[env], reward, terminated, truncated, _ = env.step(action)
                required_reward -= reward
                if terminated or truncated:
                    del active_obs[env]
        return bool(not active_obs and required_reward <= 0)


def train_npgrad_to_target(criterion, env_id, seed, **options):
    """Train until `criterion` is satisfied. Return the seconds and the steps."""

    def should_stop(update):
        run = update.run
        return criterion(lambda obs: run.policy.mode(run.theta, run.features(obs)))

    criterion.start()
    run = npgrad.train(env_id, seed=seed, steps=MAX_TRAINING_STEPS, callback=should_stop, **options)
    return criterion.seconds, run.steps
