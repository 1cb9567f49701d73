"""A helper that the storage tests share with the subprocesses that they start."""

import numpy as np


def describe_behavior(run):
    """Return the spaces, and the run's deterministic and stochastic actions, at full precision."""
    run.observation_space.seed(0)
    rng, observations = np.random.default_rng(0), [run.observation_space.sample() for _ in range(9)]
    actions = np.array([[run.act(obs), run.act(obs, rng)] for obs in observations])
    outputs = run.policy.outputs(run.theta, run.features(observations))
    return repr(
        [run.observation_space, run.action_space, actions.dtype, actions.tolist(), outputs.tolist()]
    )
