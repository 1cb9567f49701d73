"""Experiments on sampled updates. Each draws on `axes`, and yields (label, value) pairs."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np

import npgrad
from npgrad.plots.style import get_line_style

GAMMAS, LAMBDAS = (0.9, 0.96, 0.99, 1.0), (0.0, 0.92, 0.98, 1.0)


def train_cartpole(gamma, gae_lambda, seed, updates):
    """Train a linear policy, and return the mean episode length of each batch of 20 episodes."""
    rng, env_args = np.random.default_rng(seed), {"max_episode_steps": 1000}
    collector = npgrad.Collector("CartPole-v1", seed, num_envs=20, env_args=env_args)
    policy = npgrad.make_policy(collector.observation_space, collector.action_space, hidden=())
    theta, critic, lengths = policy.init(rng), {}, []
    options = {"gamma": gamma, "gae_lambda": gae_lambda, "critic": "mlp", "critic_hidden": 20}
    for _ in range(updates):
        rollout = collector.collect(policy, theta, episodes=20)
        batch, critic = npgrad.estimate_batch(policy, theta, rollout, critic, rng, **options)
        theta, _ = npgrad.trpo_step(policy, theta, batch, kl_limit=0.01, damping=1e-3)
        lengths.append(rollout.episodes.mean_return)
    return lengths


def reproduce_gae(axes, quick):
    """Schulman et al. 2016: γ and λ_GAE on CartPole."""
    seeds, updates = (2, 1) if quick else (10, 20)
    cases = [(*cell, seed, updates) for cell in product(GAMMAS, LAMBDAS) for seed in range(seeds)]
    with ProcessPoolExecutor() as pool:
        lengths = [*pool.map(train_cartpole, *zip(*cases, strict=True))]
    lengths = np.reshape(lengths, (len(GAMMAS), len(LAMBDAS), seeds, updates))
    means, errors = lengths.mean(axis=2), lengths.std(axis=2, ddof=1) / seeds**0.5
    yield "the last mean length ± its standard error, at λ_GAE", str(LAMBDAS)
    for index, gamma in enumerate(GAMMAS):
        final_means, error = means[index, :, -1], errors[index, :, -1]
        cells = (
            f"{mean:.0f} ± {stderr:.0f}" for mean, stderr in zip(final_means, error, strict=True)
        )
        yield f"γ = {gamma:<4}", ", ".join(cells)
        style = get_line_style(index) | {"marker": "o", "capsize": 3, "label": f"γ = {gamma:g}"}
        axes[1].errorbar(range(len(LAMBDAS)), final_means, 2 * error, **style)
    row, counts = GAMMAS.index(0.99), np.arange(1, updates + 1)
    for index, gae_lambda in enumerate(LAMBDAS):
        mean, error, style = means[row, index], errors[row, index], get_line_style(index)
        axes[0].plot(counts, mean, label=f"GAE's λ = {gae_lambda:g}", **style)
        low, high = mean - 2 * error, mean + 2 * error
        axes[0].fill_between(counts, low, high, color=style["color"], alpha=0.18, linewidth=0)
    axes[0].set(xlabel="batch", ylabel="mean episode length", title="γ = 0.99")
    axes[0].locator_params(axis="x", integer=True)
    axes[1].set_xticks(range(len(LAMBDAS)), [f"{gae_lambda:g}" for gae_lambda in LAMBDAS])
    axes[1].set(xlabel="GAE's λ", ylabel="mean episode length", title="The last batch")
    axes[0].figure.suptitle(f"CartPole-v1: means of {seeds} seeds, ± 2 standard errors")
    axes[0].legend()
    axes[1].legend()


def reproduce_ilyas_engstrom(axes, quick):
    """Ilyas et al. and Engstrom et al. 2020: the sampled gradient, and the maximum ratio."""
    mdp = npgrad.TabularMDP.from_env("FrozenLake8x8-v1", gamma=1)  # so omitting γᵗ adds no bias
    policy, sizes = mdp.make_policy(), [200, 2000] if quick else [200, 2000, 20_000, 200_000]
    theta, collector = np.zeros(policy.size), npgrad.Collector(mdp.env(20))

    def sample_cosine(steps):
        rollout = collector.collect(policy, theta, steps=steps)
        values = mdp.values(mdp.probabilities(policy, theta))  # the exact V as the critic
        advantages = npgrad.gae(
            rollout, rollout.obs.dot(values), rollout.next_obs.dot(values), 1, 0.95
        )
        g = npgrad.policy_gradient(
            policy, theta, npgrad.Batch(rollout.obs, rollout.actions, advantages)
        )
        exact_gradient = mdp.gradient(policy, theta)
        return g @ exact_gradient / np.linalg.norm(g) / np.linalg.norm(exact_gradient)

    for index in range(3):
        collector.collect(policy, theta, steps=20_000 // (1 + 9 * quick))  # burn-in
        samples = np.array([[sample_cosine(steps) for _ in range(10)] for steps in sizes])
        cosines, errors = samples.mean(axis=1), samples.std(axis=1, ddof=1) / 10**0.5
        label = f"a policy with the return {mdp.policy_return(policy, theta):.3f}"
        style = get_line_style(index) | {"marker": "o", "capsize": 3, "label": label}
        axes[0].errorbar(sizes, cosines, 2 * errors, **style)
        yield f"{label}: cosine at {sizes} steps", " ".join(f"{x:.2f}" for x in cosines)
        yield "  its standard errors", " ".join(f"{x:.2f}" for x in errors)
        for _ in range(10):
            batch = mdp.batch(policy, theta)
            theta, _ = npgrad.trpo_step(policy, theta, batch, kl_limit=0.01, damping=1e-4)
    axes[0].set(
        xlabel="steps in a batch", ylabel="cosine similarity to ∇J", title="FrozenLake8x8-v1, γ = 1"
    )
    axes[0].set_xscale("log")
    axes[0].legend()

    methods = {"PPO, ε = 0.2": "ppo", "TRPO, δ = 0.01": "trpo"}
    size = {"seeds": 1, "steps": 1} if quick else {"seeds": 5, "steps": 50_000}
    table = npgrad.compare("Pendulum-v1", methods, preset="textbook", **size).table()
    for index, name in enumerate(methods):
        kls, ratios = (table[column][table["method"] == name] for column in ("kl", "max_ratio"))
        style = get_line_style(index) | {"linestyle": "", "marker": "os"[index], "alpha": 0.4}
        axes[1].loglog(kls, ratios, label=name, markersize=4, **style)
        yield f"{name}: updates", len(kls)
        yield f"{name}: fraction of updates with a ratio above 1.2", (ratios > 1.2).mean()
        yield f"{name}: median of the maximum ratio", np.median(ratios)
        yield f"{name}: median KL", np.median(kls)
        yield f"{name}: maximum KL", kls.max()
    axes[1].axhline(1.2, color="black", linewidth=1, label="1 + ε")
    axes[1].set_xticks([0.002, 0.005, 0.01, 0.02], ["0.002", "0.005", "0.01", "0.02"])
    axes[1].set_xticks([], minor=True)  # minor tick labels would overlap
    axes[1].set(xlabel="an update's mean KL", ylabel="its maximum ratio", title="Pendulum-v1")
    axes[1].legend()
