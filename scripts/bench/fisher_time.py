"""The dense Fisher matrix, against torch.func. Both use one thread."""

from functools import partial

import numpy as np
import torch
from common import measure_median_seconds, print_table
from threadpoolctl import threadpool_limits

import npgrad


def build_problem(state_count, hidden, action_count, dtype=np.float64):
    """Return a tanh policy on 4 features, a θ with non-uniform probabilities, and obs."""
    rng = np.random.default_rng(0)
    layers = npgrad.mlp(4, hidden, action_count, last_gain=1.0)
    policy = npgrad.Policy(layers, npgrad.Categorical(action_count))
    return policy, policy.init(rng, dtype), rng.standard_normal((state_count, 4)).astype(dtype)


def compute_fisher_npgrad(policy, theta, obs):
    return npgrad.Fisher(policy, theta, obs).dense()


def compute_fisher_torch(policy, theta, obs):
    """Return mean Σₐ p ∇log p ∇log pᵀ, from vmap of jacrev and one matrix product."""

    def compute_log_probs(blocks, x):
        for weight, bias in zip(blocks[:-2:2], blocks[1:-2:2], strict=True):
            x = torch.tanh(x @ weight + bias)
        log_p = torch.log_softmax(x @ blocks[-2] + blocks[-1], -1)
        return log_p, log_p

    blocks = [torch.from_numpy(block) for block in policy.blocks(theta).values()]
    jacobian = torch.func.jacrev(compute_log_probs, has_aux=True)
    jacobians, log_p = torch.func.vmap(jacobian, (None, 0))(blocks, torch.from_numpy(obs))
    rows = torch.cat([block.flatten(2) for block in jacobians], 2)
    rows = rows.mul_((log_p / 2).exp()[:, :, None]).flatten(0, 1)
    return (rows.T @ rows / len(obs)).numpy()


def measure_row(action_count, dtype):
    case = build_problem(2048, (32, 32), action_count, dtype)
    functions = [
        partial(function, *case) for function in (compute_fisher_npgrad, compute_fisher_torch)
    ]
    F, reference = (function() for function in functions)
    assert np.linalg.norm(F - reference) < 100 * np.finfo(dtype).eps * np.linalg.norm(reference)
    npgrad_ms, torch_ms = 1e3 * measure_median_seconds(*functions)
    label = f"{action_count} actions, P = {case[0].size:,}, {np.dtype(dtype).name}"
    return label, f"{torch_ms:,.0f} ms", f"{npgrad_ms:.0f} ms", f"{torch_ms / npgrad_ms:.1f}×"


torch.set_num_threads(1)
with threadpool_limits(1):
    rows = (measure_row(count, dtype) for count in (2, 6) for dtype in (np.float32, np.float64))
    print_table(["Dense F", "torch.func", "npgrad", "Ratio"], rows)
