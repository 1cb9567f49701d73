"""TRPO on CartPole, in plain NumPy.

Each function whose docstring names a chapter of npgrad's guide is an exercise, and the rest are
provided. `npgrad lab FILE` prints the location of the chapters. It grades each exercise in
isolation, with the reference implementation of every other function, so solve them in any order.
Do not modify an argument's array in place. The exercises after `train` are optional.

θ is one flat vector (P,). A batch has N rows, one for each step, and there are A actions.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SHAPES = [(4, 16), (16,), (16, 2), (2,)]  # W1, b1, W2, b2
GAMMA, GAE_LAMBDA = 0.98, 0.95
DELTA, DAMPING, CG_ITERATIONS = 0.02, 0.01, 10
SHRINK, MAX_TRIALS = 0.8, 15


def unpack(theta: Array) -> list[Array]:
    """Return W1, b1, W2 and b2 from a flat vector (P,)."""
    parts, start = [], 0
    for shape in SHAPES:
        end = start + math.prod(shape)
        parts.append(theta[start:end].reshape(shape))
        start = end
    return parts


def logits(theta: Array, obs: Array) -> Array:
    """Return the network's outputs z, (N, A), for obs (N, 4)."""
    W1, b1, W2, b2 = unpack(theta)
    return np.tanh(obs @ W1 + b1) @ W2 + b2


def log_softmax(z: Array) -> Array:
    """Return log p, (N, A), for logits z (N, A). The probabilities p are its exponential."""
    shifted = z - z.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def dense_backward(h: Array, W: Array, grad_y: Array) -> tuple[Array, Array, Array]:
    """Chapter 1. Backpropagate a gradient through y = hW + b.

    h is (N, in), W is (in, out), and grad_y (N, out) is some scalar's gradient in y. Return its
    gradients in h (N, in), in W (in, out) and in b (out,):

        grad_h = grad_y Wᵀ,    grad_W = hᵀ grad_y,    grad_b = the sum of grad_y's rows
    """
    return grad_y @ W.T, h.T @ grad_y, grad_y.sum(axis=0)


def dense_tangent(h: Array, W: Array, dh: Array, dW: Array, db: Array) -> Array:
    """Chapter 1. Propagate a small change forward through y = hW + b.

    h and dh are (N, in), W and dW are (in, out), and db is (out,). Return y's change, (N, out):

        dy = dh W + h dW + db
    """
    return dh @ W + h @ dW + db


def backward(theta: Array, obs: Array, grad_z: Array) -> Array:
    """Return Σₙ Dₙᵀ grad_zₙ, (P,): the gradient in θ of a scalar whose gradient in z is (N, A)."""
    W1, b1, W2, _ = unpack(theta)
    h = np.tanh(obs @ W1 + b1)
    grad_h, grad_W2, grad_b2 = dense_backward(h, W2, grad_z)
    _, grad_W1, grad_b1 = dense_backward(obs, W1, (1 - h**2) * grad_h)
    return np.concatenate([grad_W1.ravel(), grad_b1, grad_W2.ravel(), grad_b2])


def tangent(theta: Array, obs: Array, v: Array) -> Array:
    """Return Dₙv for each row, (N, A): how z changes as θ moves along v (P,)."""
    (W1, b1, W2, _), (dW1, db1, dW2, db2) = unpack(theta), unpack(v)
    h = np.tanh(obs @ W1 + b1)
    dh = (1 - h**2) * dense_tangent(obs, W1, np.zeros_like(obs), dW1, db1)
    return dense_tangent(h, W2, dh, dW2, db2)


def score(z: Array, actions: Array) -> Array:
    """Chapter 1. Return each row's gradient of log π(a) in its logits, (N, A).

    z is (N, A), for any A, and the actions are integers, (N,). With p = exp(log_softmax(z)):

        ∇_z log π(a) = onehot(a) − p
    """
    return np.eye(z.shape[1])[actions] - np.exp(log_softmax(z))


def gae(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    ended: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """Chapter 2. Return the advantages Â, (N,), of concatenated episodes.

    All arrays are (N,). `values` holds V(sₜ) and `next_values` V(sₜ₊₁). The booleans `ended` mark
    each episode's last step, the last row included, and `terminated` those that are
    terminations, as opposed to truncations by a time limit.

        eₜ = rₜ + γ V(sₜ₊₁) − V(sₜ),    with V(sₜ₊₁) = 0 where terminated
        Âₜ = eₜ + γ λ_GAE Âₜ₊₁,         with Âₜ₊₁ = 0 where ended
    """
    errors = rewards + gamma * np.where(terminated, 0, next_values) - values
    advantages, next_advantage = np.zeros(len(rewards)), 0.0
    for t in reversed(range(len(rewards))):
        next_advantage = errors[t] + gamma * gae_lambda * (0 if ended[t] else next_advantage)
        advantages[t] = next_advantage
    return advantages


def policy_gradient(theta: Array, obs: Array, actions: Array, advantages: Array) -> Array:
    """Chapter 2. Return g, (P,), from one call each of `logits`, `score` and `backward`.

    obs is (N, 4), and the actions and advantages are (N,).

        g = (1/N) Σₙ Âₙ ∇_θ log π(aₙ|sₙ) = Σₙ Dₙᵀ (Âₙ ∇_z log π(aₙ|sₙ) / N)
    """
    grad_z = advantages[:, None] * score(logits(theta, obs), actions) / len(obs)
    return backward(theta, obs, grad_z)


def surrogate_gain(z_old: Array, z_new: Array, actions: Array, advantages: Array) -> float:
    """Chapter 3. Return the new policy's improvement in the surrogate objective.

    The logits are (N, A), and the actions and advantages are (N,).

        gain = (1/N) Σₙ (wₙ − 1) Âₙ,    wₙ = π_new(aₙ|sₙ) / π_old(aₙ|sₙ)
    """
    log_ratios = (log_softmax(z_new) - log_softmax(z_old))[np.arange(len(actions)), actions]
    return float(np.mean((np.exp(log_ratios) - 1) * advantages))


def mean_kl(z_old: Array, z_new: Array) -> float:
    """Chapter 3. Return the mean of KL(old ‖ new) over the states, for logits (N, A).

    KL = Σₐ p_old(a) (log p_old(a) − log p_new(a))
    """
    log_old, log_new = log_softmax(z_old), log_softmax(z_new)
    return float((np.exp(log_old) * (log_old - log_new)).sum(axis=1).mean())


def fisher_vector_product(theta: Array, obs: Array, v: Array) -> Array:
    """Chapter 4. Return Fv, (P,), without damping, from one `tangent` and one `backward`.

    obs is (N, 4) and v is (P,). In each row, with p = exp(log_softmax(z)) and dz = Dv:

        Fv = (1/N) Σₙ Dₙᵀ Mₙ dzₙ,    M dz = (diag(p) − ppᵀ) dz = p ⊙ (dz − p · dz)
    """
    p, dz = np.exp(log_softmax(logits(theta, obs))), tangent(theta, obs, v)
    M_dz = p * (dz - (p * dz).sum(axis=1, keepdims=True))
    return backward(theta, obs, M_dz / len(obs))


def conjugate_gradient(product: Callable[[Array], Array], g: Array, iterations: int) -> Array:
    """Chapter 5. Return x, (P,), after `iterations` steps on Hx = g, where Hv is `product(v)`.

    x starts at 0. The residual r and the direction u each start as a copy of g, `g.copy()`. Before
    each iteration, stop if rᵀr ≤ 1e-20: x is then the solution, and t would be 0 / 0.

        t = rᵀr / uᵀHu,    x ← x + t u,    r_new = r − t Hu,    u ← r_new + (r_newᵀr_new / rᵀr) u
    """
    x, r, u = np.zeros_like(g), g.copy(), g.copy()
    for _ in range(iterations):
        if r @ r <= 1e-20:
            break
        Hu = product(u)
        t = (r @ r) / (u @ Hu)
        x, r_new = x + t * u, r - t * Hu
        r, u = r_new, r_new + (r_new @ r_new) / (r @ r) * u
    return x


def step_length(product: Callable[[Array], Array], x: Array, delta: float) -> float:
    """Chapter 4. Return the β > 0 that puts βx on the boundary of the model's trust region.

    x is (P,) and not 0, and Hv is `product(v)`.

        ½ (βx)ᵀH(βx) = δ,    so β = √(2δ / xᵀHx)
    """
    return float(np.sqrt(2 * delta / (x @ product(x))))


def line_search(
    gain: Callable[[Array], float],
    kl: Callable[[Array], float],
    theta: Array,
    step: Array,
    delta: float,
    shrink: float,
    max_trials: int,
) -> Array:
    """Chapter 6. Return the first θ′ = θ + αʲ · step with gain(θ′) > 0 and kl(θ′) ≤ δ.

    θ and step are (P,), α is `shrink`, and j = 0, 1, …, max_trials − 1. A NaN passes neither test.
    If no trial passes, return θ.
    """
    for j in range(max_trials):
        trial = theta + shrink**j * step
        if gain(trial) > 0 and kl(trial) <= delta:
            return trial
    return theta


def trpo_step(
    theta: Array, obs: Array, actions: Array, advantages: Array, explicit: bool = False
) -> Array:
    """Return θ after one update. `explicit` selects the optional explicit inverse instead of CG."""
    z = logits(theta, obs)

    def damped(v: Array) -> Array:
        return fisher_vector_product(theta, obs, v) + DAMPING * v  # H = F + λI

    def gain(new: Array) -> float:
        return surrogate_gain(z, logits(new, obs), actions, advantages)

    def kl(new: Array) -> float:
        return mean_kl(z, logits(new, obs))

    g = policy_gradient(theta, obs, actions, advantages)
    if explicit:
        x = inverse_direction(fisher_matrix(theta, obs), g, DAMPING)
    else:
        x = conjugate_gradient(damped, g, CG_ITERATIONS)
    beta = step_length(damped, x, DELTA)
    return line_search(gain, kl, theta, beta * x, DELTA, SHRINK, MAX_TRIALS)


def softmax_act(env: Any, z: Array, rng: np.random.Generator) -> tuple[Any, Any]:
    """Sample an action for one state's z (2,). Return it and the result of `env.step`."""
    action = np.argmax(z + rng.gumbel(size=2))  # a sample from p, by the Gumbel-max trick
    return action, env.step(action)


def collect(
    env: Any, theta: Array, rng: np.random.Generator, episodes: int = 20, act: Any = softmax_act
) -> list[Array]:
    """Collect full episodes. Return obs, actions, rewards, next_obs, terminated and ended."""
    rows = []
    for _ in range(episodes):
        obs, ended = env.reset(seed=int(rng.integers(2**31)))[0], False
        while not ended:
            action, outcome = act(env, logits(theta, obs[None])[0], rng)
            next_obs, reward, terminated, truncated, _ = outcome
            ended = terminated or truncated
            rows.append((obs, action, reward, next_obs, terminated, ended))
            obs = next_obs
    return [np.array(column) for column in zip(*rows, strict=True)]


def features(obs: Array) -> Array:
    """Return the linear critic's features, (N, 25): all pairwise products of 1 and obs."""
    x = np.column_stack([np.ones(len(obs)), obs])
    return (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)


def first_theta(rng: np.random.Generator) -> Array:
    """Return a θ whose W1 is random and whose other blocks are 0, so that z = 0 in every state."""
    return np.concatenate([rng.normal(0, 0.5, 4 * 16), np.zeros(16 + 16 * 2 + 2)])


def train(
    seed: int = 0, updates: int = 100, step: Any = trpo_step, act: Any = softmax_act
) -> float:
    """Train until a batch's episodes average 475 of the possible 500, and return that mean."""
    env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(seed)
    theta = first_theta(rng)
    critic: Array = np.zeros(25)
    for update in range(1, updates + 1):
        obs, actions, rewards, next_obs, terminated, ended = collect(env, theta, rng, act=act)
        mean_return = float(rewards.sum() / ended.sum())
        print(f"update {update}: mean return {mean_return:.0f}")
        if mean_return >= 475:
            break
        values, next_values = features(obs) @ critic, features(next_obs) @ critic
        advantages = gae(rewards, values, next_values, terminated, ended, GAMMA, GAE_LAMBDA)
        theta = step(theta, obs, actions, (advantages - advantages.mean()) / advantages.std())
        critic = np.linalg.lstsq(features(obs), values + advantages)[0]
    return mean_return


# Optional: the explicit inverse. Once both exercises pass, the grader runs `compare_solvers`.


def fisher_matrix(theta: Array, obs: Array) -> Array:
    """Chapter 5, optional. Return F itself, (P, P), without damping, for obs (N, 4).

    Column i of F is Fv for the v that is 1 in entry i and 0 elsewhere. So P calls of
    `fisher_vector_product` give the whole matrix.
    """
    return np.column_stack([fisher_vector_product(theta, obs, v) for v in np.eye(len(theta))])


def inverse_direction(F: Array, g: Array, damping: float) -> Array:
    """Chapter 5, optional. Return the natural direction x, (P,), by inverting a matrix.

    F is (P, P) and may be singular, g is (P,), and λ is `damping`.

        x = (F + λI)⁻¹ g
    """
    return np.linalg.inv(F + damping * np.eye(len(g))) @ g


def compare_solvers(seed: int = 0) -> None:
    """Solve Hx = g for one batch by the explicit inverse and by CG, and print how they differ.

    To train with the inverse, call `train(step=lambda *batch: trpo_step(*batch, explicit=True))`.
    """
    env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(seed)
    theta = first_theta(rng)
    obs, actions, rewards, _, terminated, ended = collect(env, theta, rng)
    returns = gae(rewards, 0 * rewards, 0 * rewards, terminated, ended, GAMMA, 1.0)
    g = policy_gradient(theta, obs, actions, (returns - returns.mean()) / returns.std())

    def damped(v: Array) -> Array:
        return fisher_vector_product(theta, obs, v) + DAMPING * v

    def show(solver: str, x: Array, began: float) -> None:
        milliseconds = 1000 * (time.perf_counter() - began)
        error = np.linalg.norm(x - exact) / np.linalg.norm(exact)
        gain = step_length(damped, x, DELTA) * (g @ x)
        print(f"{solver:18}{milliseconds:12.1f}{error:16.1e}{gain:16.5f}")

    print(f"One batch, with N = {len(obs)} and P = {len(theta)}. Every step has the same δ.")
    print(f"{'solver':18}{'milliseconds':>12}{'relative error':>16}{'predicted gain':>16}")
    began = time.perf_counter()
    exact = inverse_direction(fisher_matrix(theta, obs), g, DAMPING)
    show("explicit inverse", exact, began)
    for iterations in (1, 2, 3, 5, 10):
        began = time.perf_counter()
        show(f"CG, stopped at {iterations}", conjugate_gradient(damped, g, iterations), began)


# Optional: a Gaussian policy. Once its four exercises pass, the grader runs `train_gaussian`.
# The action is now one real number. The network is the same, and its two outputs represent the
# action's mean and the logarithm of its standard deviation: μ = z[:, 0] and log σ = z[:, 1].


def gaussian_log_prob(z: Array, actions: Array) -> Array:
    """Chapter 1, optional. Return each row's log π(a), (N,).

    z is (N, 2), with the columns μ and log σ, and the actions are real numbers, (N,).

        log π(a) = −½ ξ² − log σ − ½ log 2π,    ξ = (a − μ) / σ
    """
    mean, log_std = z.T
    xi = (actions - mean) / np.exp(log_std)
    return -0.5 * xi**2 - log_std - 0.5 * np.log(2 * np.pi)


def gaussian_score(z: Array, actions: Array) -> Array:
    """Chapter 1, optional. Return each row's gradient of log π(a) in z, (N, 2).

    z is (N, 2), with the columns μ and log σ, and the actions are (N,). With ξ = (a − μ) / σ:

        ∂ log π / ∂μ = ξ / σ,    ∂ log π / ∂ log σ = ξ² − 1
    """
    mean, std = z[:, 0], np.exp(z[:, 1])
    xi = (actions - mean) / std
    return np.column_stack([xi / std, xi**2 - 1])


def gaussian_kl(z_old: Array, z_new: Array) -> float:
    """Chapter 3, optional. Return the mean of KL(old ‖ new) over the states.

    Each z is (N, 2), with the columns μ and log σ.

        KL = log σ_new − log σ_old + (σ_old² + (μ_old − μ_new)²) / (2 σ_new²) − ½
    """
    (mean_old, log_old), (mean_new, log_new) = z_old.T, z_new.T
    squares = np.exp(2 * log_old) + (mean_old - mean_new) ** 2
    return float(np.mean(log_new - log_old + squares / (2 * np.exp(2 * log_new)) - 0.5))


def gaussian_fisher_product(z: Array, dz: Array) -> Array:
    """Chapter 4, optional. Return each row's M dz, (N, 2), where M is the Fisher matrix in z.

    z is (N, 2), with the columns μ and log σ, and dz (N, 2) is a small change in it.

        M = diag(1 / σ², 2)
    """
    return np.column_stack([dz[:, 0] / np.exp(2 * z[:, 1]), 2 * dz[:, 1]])


def gaussian_trpo_step(theta: Array, obs: Array, actions: Array, advantages: Array) -> Array:
    """Return θ after one update. It is `trpo_step` with another score, ratio, KL and M."""
    z, N = logits(theta, obs), len(obs)

    def damped(v: Array) -> Array:
        M_dz = gaussian_fisher_product(z, tangent(theta, obs, v))
        return backward(theta, obs, M_dz / N) + DAMPING * v

    def gain(new: Array) -> float:
        log_ratios = gaussian_log_prob(logits(new, obs), actions) - gaussian_log_prob(z, actions)
        return float(np.mean((np.exp(log_ratios) - 1) * advantages))

    def kl(new: Array) -> float:
        return gaussian_kl(z, logits(new, obs))

    g = backward(theta, obs, advantages[:, None] * gaussian_score(z, actions) / N)
    x = conjugate_gradient(damped, g, CG_ITERATIONS)
    beta = step_length(damped, x, DELTA)
    return line_search(gain, kl, theta, beta * x, DELTA, SHRINK, MAX_TRIALS)


def gaussian_act(env: Any, z: Array, rng: np.random.Generator) -> tuple[Any, Any]:
    """Sample a from N(μ, σ²), and apply a force of 10a newtons, clipped to ±10."""
    action = rng.normal(z[0], np.exp(z[1]))
    env.unwrapped.force_mag = 10 * min(abs(action), 1)  # CartPole's default is 10
    return action, env.step(int(action > 0))


def train_gaussian(seed: int = 0, updates: int = 100) -> float:
    """Train on a CartPole with a continuous force, and return the last mean return."""
    return train(seed, updates, gaussian_trpo_step, gaussian_act)


if __name__ == "__main__":
    train()
