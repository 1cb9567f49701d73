"""Compare a torch TRPO with npgrad at each stage: GAE, g, Fv, CG and the step."""

import copy

import numpy as np
import torch
import torch_trpo

import npgrad

TOLERANCE = 1e-4  # a relative error that float32 arithmetic stays within
GAMMA, GAE_LAMBDA, DAMPING = 0.99, 0.95, 0.1
# A line search's bugs are undetectable if its first trial passes. Low damping and a large δ make it
# backtrack, and a single trial makes it fail.
LINE_SEARCH_CASES = [(0.01, 10), (0.1, 10), (1.0, 10), (10.0, 10), (1.0, 1)]  # (δ, max_trials)
LOW_DAMPING = 0.01


def compute_relative_error(actual, expected):
    return float(np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected))


def compute_cg_errors(solver, fisher, g):
    """Return the relative errors of solver(matvec, b, iterations), for b = g and b = 10⁻⁶g.

    Both solvers use npgrad's Fv, and few iterations, since each one amplifies rounding error.
    """

    def matvec(v):
        return torch.tensor(fisher @ v.numpy()) + DAMPING * v

    return [
        compute_relative_error(
            solver(matvec, torch.tensor(b), 5),
            npgrad.conjugate_gradient(fisher, b, 5, damping=DAMPING).x,
        )
        for b in (g, 1e-6 * g)
    ]


def format_departures(verdict):
    return ", ".join(verdict.departures) or "matches"


def check_stages(trpo, seed):
    """Yield (stage, whether it passed, detail) for a module like torch_trpo."""
    torch.manual_seed(seed)
    steps, num_envs, features = 50, 4, 4
    actor = trpo.Actor(features, actions=3).double()
    obs = torch.randn(steps * num_envs, features, dtype=torch.float64)
    actions = actor(obs).sample()
    rewards, values, next_values = torch.randn(3, steps, num_envs, dtype=torch.float64)
    terminated, truncated = torch.rand(2, steps, num_envs) < 0.05

    def compare_stage(stage, actual, expected):
        error = compute_relative_error(actual, expected)
        return stage, error < TOLERANCE, f"relative error {error:.1g}"

    expected = npgrad.gae(
        rewards, values, next_values, GAMMA, GAE_LAMBDA, terminated=terminated, truncated=truncated
    )
    actual = trpo.gae(rewards, values, next_values, terminated, truncated, GAMMA, GAE_LAMBDA)
    yield compare_stage("GAE", actual, expected)

    policy, theta = npgrad.from_weights(actor.state_dict(), activation="tanh")
    layout = npgrad.WeightLayout(actor.state_dict())
    advantages = torch.tensor(expected.ravel())
    batch = npgrad.Batch(obs, actions, (advantages - advantages.mean()) / advantages.std())
    g = npgrad.policy_gradient(policy, theta, batch)
    yield compare_stage("g", layout.to_theta(trpo.gradient(actor, obs, actions, advantages)), g)

    fisher, v = npgrad.Fisher(policy, theta, batch.obs), torch.randn(len(g), dtype=torch.float64)
    actual = layout.to_theta(trpo.fisher_product(actor, obs, v))
    yield compare_stage("Fv", actual, fisher @ layout.to_theta(v))

    errors = compute_cg_errors(trpo.conjugate_gradient, fisher, g)
    for rhs_name, error in zip(("g", "10⁻⁶g"), errors, strict=True):
        yield "CG", error < TOLERANCE, f"relative error {error:.1g} for {rhs_name}"

    # Both orders of the KL have the same Hessian, and mostly accept the same trial.
    theta_new = npgrad.trpo_step(policy, theta, batch, kl_limit=0.1)[0]
    new_weights = {key: torch.tensor(w) for key, w in layout.to_mapping(theta_new).items()}
    updated_actor = copy.deepcopy(actor)
    updated_actor.load_state_dict(new_weights)
    actual = trpo.mean_kl(actor(obs), updated_actor(obs)).item()
    error = compute_relative_error(actual, policy.kl(theta, theta_new, batch.obs).mean())
    yield "step", error < TOLERANCE, f"the KL of a finite step: relative error {error:.1g}"

    for kl_limit, trials in LINE_SEARCH_CASES:
        updated_actor = copy.deepcopy(actor)
        trpo.step(updated_actor, obs, actions, advantages, kl_limit, LOW_DAMPING, 10, trials)
        theta_new = layout.to_theta(updated_actor.state_dict())
        options = {"damping": LOW_DAMPING, "cg_iterations": 10, "max_trials": trials}
        verdict = npgrad.inspect_update(
            policy, theta, batch, theta_new=theta_new, sections=(), kl_limit=kl_limit, **options
        ).given_step
        detail = f"{format_departures(verdict)}: δ = {kl_limit:g}, max_trials = {trials}"
        yield "step", bool(verdict), detail


def find_first_failure(trpo, seed):
    """Return (stage, detail) of the first failure, or None. Later stages depend on earlier ones."""
    failures = ((stage, detail) for stage, passed, detail in check_stages(trpo, seed) if not passed)
    return next(failures, None)


if __name__ == "__main__":
    for stage, passed, detail in check_stages(torch_trpo, seed=0):
        print(f"{stage:5} {'pass' if passed else 'FAIL'}  {detail}")
