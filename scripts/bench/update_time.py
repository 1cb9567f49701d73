"""Time of one TRPO policy update, against sb3-contrib and compiled JAX.

Gradient, 10 CG iterations on the whole batch's Fisher, step and line search; no critic; a
categorical tanh policy in float32. sb3-contrib is timed with one and two threads, and the
lower time is reported.
"""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import torch
from common import create_random_update, print_table, time_call
from jax.flatten_util import ravel_pytree
from sb3_contrib import TRPO
from stable_baselines3.common.logger import Logger

import npgrad

PROBLEM_SIZES = [(512, 4, (16,), 2), (2048, 4, (64, 64), 2), (16384, 17, (64, 64), 6)]
KL_LIMIT, DAMPING, CG_ITERATIONS = 0.01, 0.01, 10


def measure_median_ms(update):
    min_seconds = min(time_call(update)[0] for _ in range(3))
    return 1e3 * np.median([time_call(update)[0] for _ in range(max(15, int(1 / min_seconds)))])


def prepare_sb3_update(env, hidden, batch):
    settings = {"target_kl": KL_LIMIT, "cg_damping": DAMPING, "cg_max_steps": CG_ITERATIONS}
    network = {"net_arch": {"pi": list(hidden), "vf": []}}
    model = TRPO(
        "MlpPolicy", env, n_steps=len(batch), n_critic_updates=0, policy_kwargs=network, **settings
    )
    model.set_logger(Logger(None, []))
    buffer = model.rollout_buffer
    buffer.observations[:, 0], buffer.actions[:, 0, 0] = batch.obs, batch.actions
    buffer.advantages[:, 0], buffer.full = batch.advantages, True
    with torch.no_grad():
        distribution = model.policy.get_distribution(torch.as_tensor(batch.obs))
        buffer.log_probs[:, 0] = distribution.log_prob(torch.as_tensor(batch.actions))
    initial_values = [(p, p.detach().clone()) for p in model.policy.parameters()]

    def update():
        for parameter, value in initial_values:
            parameter.data = value
        model.train()

    return update


def prepare_jax_update(policy, theta, batch):
    flat, unravel = ravel_pytree(list(policy.blocks(theta).values()))

    def step(theta, obs, actions, advantages):
        def log_p(theta):
            *hidden, (w, b) = zip(unravel(theta)[::2], unravel(theta)[1::2], strict=True)
            x = obs
            for weight, bias in hidden:
                x = jnp.tanh(x @ weight + bias)
            return jax.nn.log_softmax(x @ w + b)

        old_log_p, tangent = jax.linearize(log_p, theta)
        backward = jax.linear_transpose(tangent, theta)

        def objective(theta):
            ratios = jnp.exp(log_p(theta) - old_log_p)[jnp.arange(len(obs)), actions]
            return (ratios * advantages).mean()

        def multiply_damped_fisher(v):
            return backward(jnp.exp(old_log_p) * tangent(v) / len(obs))[0] + DAMPING * v

        old_objective, g = jax.value_and_grad(objective)(theta)
        x = jax.scipy.sparse.linalg.cg(multiply_damped_fisher, g, tol=0, maxiter=CG_ITERATIONS)[0]
        full_step = jnp.sqrt(2 * KL_LIMIT / (x @ multiply_damped_fisher(x))) * x

        def is_rejected(j):
            trial = theta + 0.8**j * full_step
            kl = (jnp.exp(old_log_p) * (old_log_p - log_p(trial))).sum(axis=1).mean()
            return (j < 15) & ((kl > KL_LIMIT) | (objective(trial) <= old_objective))

        return theta + 0.8 ** jax.lax.while_loop(is_rejected, lambda j: j + 1, 0) * full_step

    arguments = [flat, *map(jnp.asarray, (batch.obs, batch.actions, batch.advantages))]
    compiled = jax.jit(step)
    return lambda: compiled(*arguments).block_until_ready()


def measure_row(state_count, feature_count, hidden, action_count):
    env = gymnasium.Env()
    env.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (feature_count,))
    env.action_space = gymnasium.spaces.Discrete(action_count)
    policy, theta, batch = create_random_update(
        state_count, hidden, action_count, feature_count, np.float32
    )
    options = {
        "kl_limit": KL_LIMIT,
        "damping": DAMPING,
        "cg_iterations": CG_ITERATIONS,
        "cg_tolerance": 0,
    }
    assert npgrad.trpo_step(policy, theta, batch, **options)[1].iterations == CG_ITERATIONS

    npgrad_ms = measure_median_ms(lambda: npgrad.trpo_step(policy, theta, batch, **options))
    sb3_timings = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        sb3_timings.append(measure_median_ms(prepare_sb3_update(env, hidden, batch)))
    sb3_ms, jax_ms = min(sb3_timings), measure_median_ms(prepare_jax_update(policy, theta, batch))
    size = f"{state_count:,}, {feature_count}, {hidden}, {action_count}"
    return [
        size,
        f"{sb3_ms:.1f} ms",
        f"{npgrad_ms:.2f} ms",
        f"{sb3_ms / npgrad_ms:.1f}×",
        f"{jax_ms:.2f} ms",
    ]


header = ["States, inputs, hidden, actions", "sb3-contrib", "npgrad", "Ratio", "JAX, compiled"]
print_table(header, (measure_row(*size) for size in PROBLEM_SIZES))
