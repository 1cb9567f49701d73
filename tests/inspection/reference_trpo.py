"""An independent TRPO step on per-sample scores, with switchable bugs."""

import numpy as np

import npgrad

OPTIONS = {"kl_limit": 0.02, "damping": 0.02, "cg_iterations": 10}


def make_problem(seed, is_gaussian, state_count=100, hidden=(6,)):
    rng = np.random.default_rng(seed)
    distribution = npgrad.Gaussian(3) if is_gaussian else npgrad.Categorical(3)
    policy = npgrad.Policy(npgrad.mlp(4, hidden, distribution.size, last_gain=1), distribution)
    theta, obs = policy.init(rng, np.float32), rng.standard_normal((state_count, 4))
    batch = npgrad.Batch(obs, policy.sample(theta, obs, rng), rng.standard_normal(state_count))
    return policy, theta, batch


def compute_reference_step(
    policy, theta, batch, *bugs, kl_limit=0.02, damping=0.02, cg_iterations=10
):
    """Return θ_new, computed in float32 with the departures that `bugs` names."""
    scores = policy.score(theta, batch.obs, batch.actions).astype(np.float32)
    sign = -1 if "downhill" in bugs else 1
    g = sign * batch.advantages.astype(np.float32) @ scores / len(scores)
    F = npgrad.Fisher(policy, theta, batch.obs).dense()
    if "sampled Fisher" in bugs:
        F = scores.T @ scores / len(scores)
    factor = len(scores) if "KL summed over states" in bugs else 1
    factor /= 3 if any(bug.startswith("KL averaged") for bug in bugs) else 1
    F = factor * F
    A = F + np.float32(0.1 if "other damping" in bugs else damping) * np.eye(len(g), dtype=F.dtype)
    x, r, p = 0 * g, g, g
    for _ in range(3 if "other CG iterations" in bugs else cg_iterations):
        alpha = (r @ r) / (p @ A @ p)
        x, r, old_rr = x + alpha * p, r - alpha * (A @ p), r @ r
        if r @ r < 1e-10:
            break
        p = r + (r @ r) / old_rr * p
    x = g if "plain gradient" in bugs else x
    curvature = x @ (F if "damping left out of β" in bugs else A) @ x
    step = x * np.sqrt((1 if "missing 2 in β" in bugs else 2) * kl_limit / curvature)
    old_surrogate = npgrad.surrogate(policy, theta, theta, batch)
    for j in range(10):
        theta_new = theta + (0.5 if "other shrink factor" in bugs else 0.8) ** j * step
        pair = (theta_new, theta) if "KL reversed" in bugs else (theta, theta_new)
        kl = factor * policy.kl(*pair, batch.obs).mean()
        gain = sign * (npgrad.surrogate(policy, theta, theta_new, batch) - old_surrogate)
        if (kl <= kl_limit and gain > 0) or "no line search" in bugs:
            return theta_new
        if j == 1 and "rejected trial kept" in bugs:
            return theta_new
    return theta
