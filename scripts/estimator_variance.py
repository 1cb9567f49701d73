"""Measure each gradient estimator's variance and cosine similarity to ∇J, by batch size.

All estimators use the same episodes of a random MDP, whose true gradient is known. V is fitted once
to separate episodes, since a baseline that is fitted to the same episodes biases the gradient. The
last estimator omits the factor γᵗ, as most implementations do. That increases its norm and its
variance, and biases its direction at any batch size.
"""

import argparse
from dataclasses import dataclass
from functools import partial

import numpy as np

import npgrad
from npgrad import exact
from npgrad.base.text_tables import format_table
from npgrad.estimation.returns import discounted_sums
from npgrad.plots.style import create_axes, get_line_style, save_figure

GAMMA = 0.8


@dataclass(frozen=True, kw_only=True)
class FixedCritic(npgrad.Critic):
    """Reads V from the table `state["values"]`, and is not fitted to the batch."""

    def estimate(self, state, experience, rng):
        rollout = experience.rollout
        values = [np.asarray(obs) @ state["values"] for obs in (rollout.obs, rollout.next_obs)]
        return experience.gae(*values), state


ESTIMATORS = {
    "whole return": {"returns": "whole"},
    "reward-to-go": {},
    "with a baseline": {"critic": FixedCritic, "gae_lambda": 1},
    "with GAE, λ = 0.5": {"critic": FixedCritic, "gae_lambda": 0.5},
    "GAE without γᵗ": {"critic": FixedCritic, "gae_lambda": 0.5, "returns": "to_go"},
}


def fit_values(mdp, policy, theta):
    """Return each state's mean reward-to-go in 200 episodes, (S,)."""
    rollout = npgrad.Collector(mdp.env(200)).collect(policy, theta, episodes=200)
    rewards_to_go = discounted_sums(rollout.rewards, GAMMA, rollout.ends)
    visits = np.asarray(rollout.obs)  # one-hot rows
    return rewards_to_go @ visits / visits.sum(axis=0)


def sample_gradients(mdp, policy, theta, values, episodes, batch_count, rng):
    """Return every estimator's ĝ from `batch_count` batches, (estimators, batches, P)."""
    collector = npgrad.Collector(mdp.env(episodes), seed=int(rng.integers(2**32)))
    rollouts = [collector.collect(policy, theta, episodes=episodes) for _ in range(batch_count)]
    estimate = partial(npgrad.reinforce_gradient, gamma=GAMMA, state={"values": values})
    return [
        [estimate(policy, theta, rollout, **options) for rollout in rollouts]
        for options in ESTIMATORS.values()
    ]


def main(quick, output_path):
    batch_sizes, batch_count = ([1, 8, 64], 10) if quick else ([1, 4, 16, 64, 256, 1024], 60)
    rng = np.random.default_rng(0)
    base = exact.random_mdp(rng, states=8, ending=0.1)
    # A fixed initial state makes the visitation depend on t. A baseline removes the offset of 1.
    mdp = exact.TabularMDP(base.transitions, base.rewards + 1, np.eye(8)[0], GAMMA, ends=base.ends)
    policy = mdp.make_policy()
    theta = policy.init(rng)
    true_gradient, values = mdp.gradient(policy, theta), fit_values(mdp, policy, theta)

    g = np.array(
        [sample_gradients(mdp, policy, theta, values, n, batch_count, rng) for n in batch_sizes]
    )
    variances = g.var(axis=2, ddof=1).sum(axis=-1) / (true_gradient @ true_gradient)
    norms = np.linalg.norm(g, axis=-1).clip(1e-300)  # one episode can give ĝ = 0
    cosines = (g @ true_gradient / norms / np.linalg.norm(true_gradient)).mean(axis=2)
    results = {"total variance / ‖∇J‖²": variances, "mean cosine to ∇J": cosines}
    for title, table in results.items():
        rows = [(size, *row) for size, row in zip(batch_sizes, table, strict=True)]
        print(title, format_table(["episodes", *ESTIMATORS], rows), "", sep="\n")

    if output_path:
        axes = create_axes(1, 2)
        for ax, (title, table) in zip(axes, results.items(), strict=True):
            for index, name in enumerate(ESTIMATORS):
                ax.semilogx(
                    batch_sizes, table[:, index], marker="o", label=name, **get_line_style(index)
                )
            ax.set(xlabel="episodes in a batch", ylabel=title)
        axes[0].set_yscale("log")
        axes[0].figure.suptitle(f"A random problem of 8 states, with γ = {GAMMA}")
        axes[1].legend()
        save_figure(axes, output_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run a reduced size, in a second")
    parser.add_argument(
        "--out", dest="output_path", metavar="FILE", help="save the figure to this file"
    )
    main(**vars(parser.parse_args()))
