"""The diagnosis of a run that did not learn, or that regressed."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import npgrad
from tests.envs.fake_envs import Counter, Task
from tests.training.helpers import (
    FixedLengthNoise,
    train_briefly,
)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Task(Discrete(2), lambda x, a: 0 * a), {}, "every reward was 0"),
        (Task(Box(-1, 1), lambda x, a: a), {"initial_std": 1e9}, "clipped; lower initial_std"),
        (Counter(np.inf), {}, "no episode has ended.*TimeLimit"),
    ],
)
def test_diagnosis_names_the_cause_of_no_learning(env, options, message):
    with pytest.warns(npgrad.LearnedNothing, match=message):
        assert len(npgrad.train(env, steps=1, **options).diagnosis) == 1


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_short_run_of_a_learnable_task_has_no_diagnosis(env):
    assert npgrad.train(env, steps=1).diagnosis == []


def test_diagnosis_of_long_episodes_advises_more_steps():
    (cause,) = train_briefly(FixedLengthNoise(length=10**6), episode_cap=50).diagnosis
    assert "longer than steps ÷ num_envs; raise steps or lower num_envs" in cause


def test_regression_raises_a_warning():
    class Descent(npgrad.NPG):
        def step(self, surrogate, state, rng):
            theta, state, report = super().step(surrogate, state, rng)
            return 2 * surrogate.theta - theta, state, report

    env = Task(gymnasium.spaces.Discrete(2), lambda x, a: a)
    with pytest.warns(npgrad.LearnedNothing, match="clearly worse than it began"):
        npgrad.train(env, Descent, steps=20_000)
