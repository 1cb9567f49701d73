"""Compare log π, the score, the KL, F and a TRPO step with torch's. Requires the `bench` extra.

The torch side shares only θ's layout with npgrad: its densities and KLs are torch.distributions',
and every derivative is autograd's. Each error is max |npgrad − torch| / max |torch|.
"""

import sys

import numpy as np
import torch
from torch import distributions
from torch.autograd.functional import hessian, jacobian

import npgrad
from npgrad.base.text_tables import format_table
from npgrad.check.policies import sample_generic_theta

FEATURE_COUNT, HIDDEN_WIDTH, STATE_COUNT = 4, 6, 40
KL_LIMIT, DAMPING, SHRINK, MAX_TRIALS = 0.5, 1e-2, 0.8, 15  # a large δ causes backtracking
TOLERANCES = {"log π": 1e-10, "score": 1e-10, "KL": 1e-10, "F": 1e-10, "TRPO step": 1e-8}

# npgrad's distribution, and torch's independent parts for outputs z: one for each action column.
HEADS = {
    "categorical": (npgrad.Categorical(3), lambda z: [distributions.Categorical(logits=z)]),
    "multi-categorical": (
        npgrad.MultiCategorical([2, 3]),
        lambda z: [distributions.Categorical(logits=part) for part in z.split([2, 3], dim=1)],
    ),
    "one logit": (npgrad.Bernoulli(), lambda z: [distributions.Bernoulli(logits=z[:, 0])]),
    "bernoulli": (npgrad.Bernoulli(3), lambda z: [distributions.Bernoulli(logits=c) for c in z.T]),
    "gaussian": (
        npgrad.Gaussian(2),
        lambda z: [distributions.Normal(z[:, i], z[:, 2 + i].exp()) for i in range(2)],
    ),
}


class TorchPolicy:
    def __init__(self, shapes, head, obs, actions):
        self.shapes, self.head, self.obs = shapes, head, torch.tensor(obs)
        self.actions = torch.tensor(actions.reshape(len(obs), -1), dtype=torch.float64)

    def build_parts(self, theta):
        blocks = theta.split([int(np.prod(shape)) for shape in self.shapes])
        w0, b0, gain, shift, w1, b1, *log_std = map(torch.reshape, blocks, self.shapes)
        hidden = torch.nn.functional.layer_norm(self.obs @ w0 + b0, (HIDDEN_WIDTH,), gain, shift)
        z = hidden.tanh() @ w1 + b1
        return self.head(torch.hstack([z, *(row.expand(len(z), -1) for row in log_std)]))

    def log_prob(self, theta):
        pairs = zip(self.build_parts(theta), self.actions.T, strict=True)
        return sum(part.log_prob(column) for part, column in pairs)

    def kl(self, theta_old, theta_new):
        old_parts, new_parts = self.build_parts(theta_old), self.build_parts(theta_new)
        return sum(map(distributions.kl_divergence, old_parts, new_parts))

    def fisher(self, theta):
        return hessian(lambda theta_new: self.kl(theta, theta_new).mean(), theta)

    def trpo_step(self, theta, advantages):
        def objective(theta_new):
            return ((self.log_prob(theta_new) - self.log_prob(theta)).exp() * advantages).mean()

        damped = self.fisher(theta) + DAMPING * torch.eye(len(theta), dtype=torch.float64)
        x = torch.linalg.solve(damped, jacobian(objective, theta))
        full_step = (2 * KL_LIMIT / (x @ damped @ x)).sqrt() * x
        for trial in range(MAX_TRIALS):
            theta_new = theta + SHRINK**trial * full_step
            if (
                objective(theta_new) > objective(theta)
                and self.kl(theta, theta_new).mean() <= KL_LIMIT
            ):
                return theta_new - theta, trial + 1
        raise RuntimeError("torch's line search accepted no step")


def measure_errors(distribution, head, rng):
    is_gaussian = isinstance(distribution, npgrad.Gaussian)
    outputs = 2 if is_gaussian else distribution.size
    layers = npgrad.mlp(FEATURE_COUNT, (HIDDEN_WIDTH,), outputs, layer_norm=True)
    policy = npgrad.Policy(layers + [npgrad.LogStd(2)] * is_gaussian, distribution)
    theta, other_theta = (
        sample_generic_theta(policy.network, rng),
        sample_generic_theta(policy.network, rng),
    )
    obs, advantages = rng.normal(size=(STATE_COUNT, FEATURE_COUNT)), rng.normal(size=STATE_COUNT)
    actions = policy.sample(theta, obs, rng)
    theta_new, _ = npgrad.trpo_step(
        policy,
        theta,
        npgrad.Batch(obs, actions, advantages),
        kl_limit=KL_LIMIT,
        damping=DAMPING,
        shrink=SHRINK,
        max_trials=MAX_TRIALS,
        solver="cg",
        cg_iterations=1000,
        cg_tolerance=1e-13,
    )

    reference = TorchPolicy(
        [block.shape for block in policy.blocks(theta).values()], head, obs, actions
    )
    torch_theta = torch.tensor(theta)
    step, trials = reference.trpo_step(torch_theta, torch.tensor(advantages))
    pairs = [
        (policy.log_prob(theta, obs, actions), reference.log_prob(torch_theta)),
        (policy.score(theta, obs, actions), jacobian(reference.log_prob, torch_theta)),
        (policy.kl(theta, other_theta, obs), reference.kl(torch_theta, torch.tensor(other_theta))),
        (npgrad.Fisher(policy, theta, obs).dense(), reference.fisher(torch_theta)),
        (theta_new - theta, step),
    ]
    errors = [
        float(abs(actual - expected.numpy()).max() / expected.abs().max())
        for actual, expected in pairs
    ]
    return errors, trials


rng = np.random.default_rng(0)
results = {name: measure_errors(*head, rng) for name, head in HEADS.items()}
rows = [[name, *(f"{error:.1e}" for error in errors), n] for name, (errors, n) in results.items()]
print(format_table(["distribution", *TOLERANCES, "line-search trials"], rows))
is_within_tolerance = all(
    np.less_equal(errors, list(TOLERANCES.values())).all() for errors, _ in results.values()
)
status = "Within" if is_within_tolerance else "OUTSIDE"
print(f"{status} the tolerances {TOLERANCES}; torch {torch.__version__}.")
sys.exit(0 if is_within_tolerance else 1)
