"""Each critic against the Bellman equations, with terminations and truncations."""

import numpy as np
import pytest

import npgrad
from npgrad.estimation.returns import explained_variance

GAMMA = 0.8
# Action 0 cycles through three states. Action 1 goes back, or in the last state ends the episode.
NEXT_STATES = np.array([[1, 0], [2, 0], [0, 1]])
ENDS = np.array([[0, 0], [0, 0], [0, 1]])
REWARDS = np.array([[1.0, 3.0], [2.0, 0.0], [4.0, 6.0]])
MDP = npgrad.TabularMDP(
    np.eye(3)[NEXT_STATES] * (1 - ENDS[..., None]), REWARDS, [0.4, 0.3, 0.3], GAMMA, ends=ENDS
)
PI = np.array([[0.8, 0.2], [0.85, 0.15], [0.25, 0.75]])
POLICY, THETA = MDP.make_policy(), np.log(PI).ravel()


@pytest.mark.parametrize("critic", ["table", "linear", "mlp", "q"])
@pytest.mark.slow
def test_critic_converges_to_exact_advantages(critic):
    collector = npgrad.Collector(MDP.env(num_envs=20, max_episode_steps=3))
    rng, state = np.random.default_rng(0), {}
    options = {"critic": critic, "gamma": GAMMA, "gae_lambda": 0, "standardize": False}
    for _ in range(40):
        rollout = collector.collect(POLICY, THETA, steps=1500)
        batch, state = npgrad.estimate_batch(POLICY, THETA, rollout, state, rng, **options)
    assert rollout.terminated.any()
    assert rollout.truncated.any()
    exact = MDP.advantages(PI)[batch.obs.indices, batch.actions]
    # The values are near 10, so an incorrect bootstrap gives an error far above 0.3.
    assert np.abs(batch.advantages - exact).max() < 0.3


def test_explained_variance_matches_formula():
    targets, errors = np.random.default_rng(0).normal([[5], [2]], [[3], [1]], (2, 50))
    assert explained_variance(targets, errors) == pytest.approx(1 - errors.var() / targets.var())
    assert np.isnan(explained_variance(np.ones(50), errors))
