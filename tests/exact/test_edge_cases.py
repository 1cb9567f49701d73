"""Tabular cases that are sensitive to rounding or to γ = 1, and invalid input layouts."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import npgrad
from npgrad import TabularMDP, exact


def test_optimal_return_prefers_large_finite_loss_to_small_recurring_loss():
    assert TabularMDP([[[1], [0]]], [[-1e-6, -1e4]], [1], 1, ends=[[0, 1]]).optimal_return() == -1e4


def test_optimal_return_avoids_infinite_loss_by_changing_several_states():
    # Action 0 stays. Action 1 goes to any state, or from the last one terminates.
    transitions = np.stack([np.eye(3), np.full((3, 3), 1 / 3)], axis=1)
    transitions[2, 1] = 0
    mdp = TabularMDP(
        transitions, [[-1e-9, -100]] * 3, [1, 0, 0], 1, ends=1 - transitions.sum(axis=2)
    )
    assert mdp.optimal_return() == pytest.approx(-400)


@pytest.mark.parametrize(("p", "expected"), [(0.55, 1 / (1 + (0.45 / 0.55) ** 50)), (0.4, 0.4)])
def test_optimal_return_solves_gamblers_ruin_with_next_state_rewards(p, expected):
    transitions, rewards = np.zeros((2, 101, 51, 101))
    for capital, stake in np.ndindex(101, 51):
        bet = min(stake, capital, 100 - capital)
        transitions[capital, stake, capital + bet] += p
        transitions[capital, stake, capital - bet] += 1 - p
    rewards[:100, :, 100] = 1
    mdp = TabularMDP(transitions, rewards, np.eye(101)[50], 1)
    assert mdp.optimal_return() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("mdp", "updates"),
    [
        (exact.stalling_chain(10, 10 / 11), 10),
        (exact.stalling_chain(40, 40 / 41), 10),
        (exact.random_mdp(np.random.default_rng(0), 6, 4), 100),  # actions become very rare too
    ],
)
def test_undamped_npg_matches_soft_policy_iteration_in_rare_states(mdp, updates):
    gamma, states = mdp.gamma, mdp.states
    policy, pi = mdp.make_policy(), np.full((states, 4), 0.25)
    theta = np.zeros(policy.size)
    for _ in range(updates):
        batch = mdp.batch(policy, theta)
        theta, _ = npgrad.npg_step(policy, theta, batch, step_size=1, solver="pinv", damping=0)
        logits = np.log(pi.clip(1e-300)) + mdp.advantages(pi) / (1 - gamma)
        pi = np.exp(logits - logits.max(axis=1, keepdims=True))
        pi /= pi.sum(axis=1, keepdims=True)
        assert mdp.probabilities(policy, theta) == pytest.approx(pi, abs=1e-8)


@pytest.mark.parametrize(
    ("transitions", "rewards", "message"),
    [
        (np.full((2, 3, 3), 1 / 3), np.zeros((3, 2)), "swapaxes"),
        (np.full((3, 2, 3), 1 / 3), np.zeros((2, 3)), r"\(states, actions\) = \(3, 2\)"),
        ([[[1], [0]]], [[0, 0]], r"\(0, 1\); mark an unavailable action"),
        ([[[1], [1]]], [[0, -np.inf]], "mark an unavailable action"),
    ],
)
def test_invalid_array_layout_raises_error_with_advice(transitions, rewards, message):
    with pytest.raises(npgrad.InputError, match=message):
        TabularMDP(transitions, rewards, [1])


@pytest.mark.parametrize("wrapper_class", [wrappers.FlattenObservation, wrappers.NormalizeReward])
def test_from_env_rejects_wrapper_that_changes_steps(wrapper_class):
    with pytest.raises(npgrad.InputError, match=wrapper_class.__name__):
        TabularMDP.from_env(wrapper_class(gymnasium.make("FrozenLake-v1")))


@pytest.mark.parametrize(
    ("options", "updates"),
    [({"step_size": 1}, 60), ({"step_size": 10}, 15), ({"kl_limit": 0.1}, 15)],
)
def test_undamped_npg_stays_optimal_when_fisher_underflows(options, updates, capfd):
    mdp = exact.stalling_chain(30, 0.97)
    policy = mdp.make_policy()
    theta = np.zeros(policy.size)
    for _ in range(updates):
        batch = mdp.batch(policy, theta)
        theta, _ = npgrad.npg_step(policy, theta, batch, solver="pinv", damping=0, **options)
    assert mdp.policy_return(policy, theta) == pytest.approx(0.97**29 / 0.03)
    assert capfd.readouterr() == ("", "")
