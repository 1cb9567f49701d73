"""A short TRPO in torch, for a Gaussian policy. It is independent of npgrad, which checks it."""

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters


class Actor(nn.Module):
    def __init__(self, features, actions, width=8):
        super().__init__()
        self.log_std = nn.Parameter(torch.full((actions,), -0.5))
        self.mean = nn.Sequential(nn.Linear(features, width), nn.Tanh(), nn.Linear(width, actions))

    def forward(self, obs):
        return torch.distributions.Normal(self.mean(obs), self.log_std.exp(), validate_args=False)


def gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    """Return the advantages. Every tensor is (T, envs)."""
    advantages, next_advantage = torch.zeros_like(rewards), 0
    ended = terminated | truncated
    for t in reversed(range(len(rewards))):
        td_error = rewards[t] + gamma * next_values[t] * ~terminated[t] - values[t]
        advantages[t] = next_advantage = td_error + gamma * lam * next_advantage * ~ended[t]
    return advantages


def compute_flat_gradient(y, actor, **options):
    return parameters_to_vector(torch.autograd.grad(y, list(actor.parameters()), **options))


def surrogate(actor, old, obs, actions, advantages):
    standardized = (advantages - advantages.mean()) / advantages.std()
    ratios = (actor(obs).log_prob(actions) - old.log_prob(actions)).sum(1).exp()
    return (ratios * standardized).mean()


def mean_kl(old, new):
    quadratic_term = (old.scale**2 + (old.loc - new.loc) ** 2) / (2 * new.scale**2)
    return (new.scale.log() - old.scale.log() + quadratic_term - 0.5).sum(1).mean()


@torch.no_grad()
def compute_detached_distribution(actor, obs):
    return actor(obs)


def gradient(actor, obs, actions, advantages):
    return compute_flat_gradient(
        surrogate(actor, compute_detached_distribution(actor, obs), obs, actions, advantages), actor
    )


def fisher_product(actor, obs, v):
    kl_gradient = compute_flat_gradient(
        mean_kl(compute_detached_distribution(actor, obs), actor(obs)), actor, create_graph=True
    )
    return compute_flat_gradient(kl_gradient @ v, actor)


def conjugate_gradient(matvec, b, iterations):
    x, r, p = torch.zeros_like(b), b, b
    for _ in range(iterations):
        if r @ r <= 1e-20 * (b @ b):
            break
        Ap = matvec(p)
        alpha = (r @ r) / (p @ Ap)
        x, r_new = x + alpha * p, r - alpha * Ap
        r, p = r_new, r_new + (r_new @ r_new) / (r @ r) * p
    return x


def step(actor, obs, actions, advantages, kl_limit=0.01, damping=0.1, iterations=10, trials=10):
    """Update the parameters of `actor` in place by one TRPO step."""

    def damped_product(v):
        return fisher_product(actor, obs, v) + damping * v

    x = conjugate_gradient(damped_product, gradient(actor, obs, actions, advantages), iterations)
    full_step = torch.sqrt(2 * kl_limit / (x @ damped_product(x))) * x
    with torch.no_grad():
        old, theta_old = actor(obs), parameters_to_vector(actor.parameters())
        old_surrogate = surrogate(actor, old, obs, actions, advantages)
        for trial in range(trials):
            vector_to_parameters(theta_old + 0.8**trial * full_step, actor.parameters())
            gain = surrogate(actor, old, obs, actions, advantages) - old_surrogate
            if gain > 0 and mean_kl(old, actor(obs)) <= kl_limit:
                return
        vector_to_parameters(theta_old, actor.parameters())
