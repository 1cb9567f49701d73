"""The policy view of a run with action masks."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import npgrad
from npgrad.plots.style import import_pyplot
from npgrad.policy_view.view import build_policy_view

SHORT_RUN_OPTIONS = {"steps": 600, "warmup_steps": 50, "eval_episodes": 0, "action_mask": True}


class ModuloMaskEnv(gymnasium.Env):
    """Action a has reward a, and is illegal at position p if a = p mod 3. p is never 5."""

    action_space = Discrete(3)

    def __init__(self, mask_source, space):
        self.mask_source, self.space, self.observation_space = mask_source, space, space
        if mask_source == "method":
            self.action_masks = self.get_mask
        if mask_source == "observation":
            self.observation_space = Dict(a=space, action_mask=MultiBinary(3))

    def get_mask(self):
        return (np.arange(3) != self.position % 3).astype(np.int8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = obs = int(self.np_random.integers(5))
        if isinstance(self.space, Box):
            obs = np.float32([self.position, *self.np_random.random(self.space.shape[0] - 1)])
        if self.mask_source == "observation":
            obs = {"a": obs, "action_mask": self.get_mask()}
        return obs, {"action_mask": self.get_mask()} if self.mask_source == "info" else {}

    def step(self, action):
        assert self.get_mask()[action]
        obs, info = self.reset()
        return obs, float(action), self.position == 0, False, info


class UniformObservationEnv(gymnasium.Env):
    """One-step episodes with five uniform features, whose mask is `compute_mask(obs, rng)`."""

    observation_space = Box(0, 1, (5,))

    def __init__(self, action_space, compute_mask):
        self.action_space, self.compute_mask = action_space, compute_mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        obs = self.np_random.random(5, np.float32)
        return obs, {"action_mask": np.array(self.compute_mask(obs, self.np_random), bool)}

    def step(self, action):
        obs, info = self.reset()
        return obs, 0.0, True, False, info


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import_pyplot().close("all")


@pytest.mark.parametrize("mask_source", ["info", "method", "observation"])
@pytest.mark.parametrize(("space", "features"), [(Discrete(6), [0]), (Box(0, 6, (3,)), [0, 1])])
def test_view_applies_the_mask_of_each_points_state(mask_source, space, features):
    env = partial(ModuloMaskEnv, mask_source, space)
    view = build_policy_view(
        npgrad.train(env, critic="q", **SHORT_RUN_OPTIONS), env, features=features
    )
    positions = np.meshgrid(*(axis.ticks for axis in view.plane.axes), indexing="ij")[0].ravel()
    is_drawn = np.isfinite(view.actions[:, 0])
    assert set(positions[is_drawn]) == {0, 1, 2, 3, 4}
    assert (view.actions[:, 0] != positions % 3).all()
    is_legal = np.arange(3) != positions[:, None] % 3
    assert np.array_equal(view.probabilities > 0, is_legal & is_drawn[:, None])
    assert np.array_equal(np.isfinite(view.values), is_drawn)


@pytest.mark.usefixtures("no_figure_layout")
def test_plot_policy_leaves_unvisited_cells_blank_and_requires_env_for_discrete_states():
    env = partial(ModuloMaskEnv, "info", Discrete(6))
    run = npgrad.train(env, critic="none", **SHORT_RUN_OPTIONS)
    cells = npgrad.plot_policy(run, env, shape=(2, 3))[0].collections[0].get_array()
    assert cells.mask.ravel().tolist() == [False] * 5 + [True]
    assert (cells != np.arange(3)).all()
    with pytest.raises(npgrad.InputError, match=r"env is required.*legal actions"):
        npgrad.plot_policy(run)


@pytest.mark.usefixtures("no_figure_layout")
def test_plot_policy_without_env_applies_the_stored_masks():
    run = npgrad.train(partial(ModuloMaskEnv, "info", Box(0, 6, (2,))), **SHORT_RUN_OPTIONS)
    actions = npgrad.plot_policy(run)[0].collections[0].get_array()
    assert actions.count(axis=0).all()
    assert (actions != np.arange(5) % 3).all()


@pytest.mark.parametrize(
    ("action_space", "compute_mask"),
    [
        (Discrete(4), lambda obs, rng: [1, 1, obs[0] > 0.5, 0]),
        (Discrete(4), lambda obs, rng: [*(rng.permutation(3) > 0), 0]),
        (MultiDiscrete([2, 2]), lambda obs, rng: [1, obs[4] > 0.3, 1, 0]),
    ],
    ids=["state-dependent mask", "random mask", "MultiDiscrete"],
)
@pytest.mark.usefixtures("no_figure_layout")
def test_default_axes_are_the_features_that_determine_the_legal_logits(action_space, compute_mask):
    env = partial(UniformObservationEnv, action_space, compute_mask)
    architecture = {"hidden": (), "bias": False, "normalize": "off"}
    run = npgrad.train(
        env, steps=1, eval_episodes=0, batch_steps=50, action_mask=True, **architecture
    )
    weights = np.zeros((5, 4))
    weights[1, 0], weights[3, 1] = 2, 1
    weights[2, 3] = 50  # the logit of an action that is never legal
    ax = npgrad.plot_policy(replace(run, theta=weights.ravel()), env)[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("observation[1]", "observation[3]")


def test_view_shows_only_legal_multidiscrete_actions():
    env = partial(UniformObservationEnv, MultiDiscrete([4, 2]), lambda *_: [0, 1, 1, 1, 0, 1])
    run = npgrad.train(env, **SHORT_RUN_OPTIONS)
    view = build_policy_view(replace(run, theta=0 * run.theta), env, features=[0])
    assert view.is_drawn.all()
    assert set(view.actions[:, 0]) <= {1, 2, 3}
    assert set(view.actions[:, 1]) == {1}


def test_view_of_taxi_covers_every_state_with_the_masked_mdps_values():
    run, taxi = (
        npgrad.train("Taxi-v4", action_mask=True, steps=1, eval_episodes=0),
        gymnasium.make("Taxi-v4"),
    )
    run = replace(run, theta=np.random.default_rng(0).normal(size=run.policy.size))
    view = build_policy_view(run)
    is_legal = np.array([taxi.unwrapped.action_mask(state) for state in range(500)], bool)
    assert np.array_equal(view.probabilities > 0, is_legal)
    assert not view.is_visited_sample
    assert is_legal[range(500), view.optimal_actions[:, 0]].all()
    unmasked_mdp = npgrad.TabularMDP.from_env(taxi, run.options["gamma"])
    assert view.exact_values == pytest.approx(unmasked_mdp.values(view.probabilities))
