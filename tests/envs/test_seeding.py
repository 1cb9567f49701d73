"""Generators that a constructor creates give independent noise that depends on the seed."""

import random
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import npgrad
from tests.envs.fake_envs import collect


def draw_global_seed():
    return int(np.random.randint(2**31))  # noqa: NPY002


def create_closure():
    rng = np.random.default_rng(draw_global_seed())
    return lambda: rng.random()


def create_nested_attribute():
    holder = SimpleNamespace(parts={"noise": [random.Random(random.random())]})
    return lambda: holder.parts["noise"][0].random()


def create_space_sampler():
    space = Box(0, 1, (), float, seed=draw_global_seed())
    return lambda: float(space.sample())


# Each creates a generator, and returns a function that draws from it.
SAMPLER_FACTORIES = {
    "Generator": lambda: np.random.default_rng(draw_global_seed()).random,
    "Philox": lambda: np.random.Generator(np.random.Philox(draw_global_seed())).random,
    "RandomState": lambda: np.random.RandomState(draw_global_seed()).randn,
    "Random": lambda: partial(random.Random(draw_global_seed()).gauss, 0, 1),
    "constant seed": lambda: np.random.default_rng(7).random,
    "closure": create_closure,
    "nested attribute": create_nested_attribute,
    "space": create_space_sampler,
}


class NoisyEnv(gymnasium.Env):
    """Observes a layout that the constructor draws. The reward is noise from the same generator."""

    observation_space, action_space = Box(-9, 9, (1,), float), Discrete(2)

    def __init__(self, create_sampler):
        self.draw = create_sampler()
        self.layout = np.array([self.draw()])

    def reset(self, *, seed=None, options=None):
        return self.layout, {}

    def step(self, action):
        return self.layout, self.draw(), True, False, {}


@pytest.mark.parametrize("create_sampler", SAMPLER_FACTORIES.values(), ids=SAMPLER_FACTORIES)
@pytest.mark.parametrize("is_in_wrapper", [False, True])
def test_private_generator_gives_shared_layout_and_independent_noise(create_sampler, is_in_wrapper):
    def make_env():
        if not is_in_wrapper:
            return NoisyEnv(create_sampler)
        draw = create_sampler()
        return gymnasium.wrappers.TransformReward(NoisyEnv(lambda: float), lambda _: draw())

    options = {"num_envs": 5, "layout_seed": 0}
    first, repeated, other = (collect(make_env, s, None, options, episodes=20) for s in (1, 1, 2))
    assert len({*first.obs[:, 0], *other.obs[:, 0]}) == 1
    assert len({*first.rewards, *other.rewards}) == 40
    assert np.array_equal(first.rewards, repeated.rewards)


def test_evaluation_episodes_with_private_generator_are_distinct_and_depend_on_seed():
    env = partial(NoisyEnv, SAMPLER_FACTORIES["Generator"])
    run = npgrad.train(env, steps=1, batch_steps=50)
    assert len({x for seed in (0, 1) for x in npgrad.evaluate(run, env, 100, seed).returns}) == 200


def test_generator_of_the_caller_keeps_its_state():
    rng = np.random.default_rng(0)
    env = NoisyEnv(lambda: rng.random)
    state = rng.bit_generator.state
    first, repeated = (collect(env, steps=5).rewards for _ in range(2))
    assert np.array_equal(first, repeated)
    assert rng.bit_generator.state == state
