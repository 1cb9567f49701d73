"""Experiments on exact problems. Each draws on `axes`, and yields (label, value) pairs."""

import numpy as np

import npgrad
from npgrad import exact
from npgrad.plots.style import get_line_style


def take_natural_step(problem, policy, theta, step_size):
    """Return θ + ηF⁺∇J."""
    batch = problem.batch(policy, theta)
    return npgrad.npg_step(policy, theta, batch, step_size=step_size, solver="pinv", damping=0)[0]


def trace_updates(step, measure, theta, steps):
    """Return `measure` at the initial θ and after each of `steps` applications of `step`."""
    return np.array([measure(theta)] + [measure(theta := step(theta)) for _ in range(steps)])


def create_unit_reward_mdp():
    """Return a random problem with γ = 0.9, and rewards in [0, 1] as the theorems assume."""
    rng = np.random.default_rng(0)
    base = exact.random_mdp(rng, states=10, actions=4)
    return exact.TabularMDP(base.transitions, rng.random((10, 4)), base.start, 0.9)


def reproduce_kakade(axes, quick):
    """Kakade 2001: the plateau of the two-state problem."""
    mdp, step_length = exact.two_state_mdp(), 0.1 if quick else 0.02
    policy = mdp.make_policy(one_logit=True)

    def compute_flow_step(theta, name):
        # The speed spans seven orders of magnitude, so each midpoint step has a fixed length in θ.
        velocity = mdp.gradient(policy, theta)
        if name == "natural":
            velocity = npgrad.solve(mdp.fisher(policy, theta), velocity, "cholesky", 1e-3).x
        duration = step_length / np.linalg.norm(velocity)
        return duration * velocity, duration

    for index, name in enumerate(("plain", "natural")):
        theta, time, path = np.log([0.8 / 0.2, 0.1 / 0.9]), 0.0, []
        while not path or path[-1][1] < 1.9:
            pi = mdp.probabilities(policy, theta)
            path.append((time, mdp.expected_return(pi), mdp.visitation(pi)[1]))
            delta, duration = compute_flow_step(theta + compute_flow_step(theta, name)[0] / 2, name)
            theta, time = theta + delta, time + duration
        times, rewards, visitation = np.transpose(path)
        axes[0].semilogx(times[1:], rewards[1:], label=f"{name} gradient", **get_line_style(index))
        axes[1].loglog(times[1:], visitation[1:], **get_line_style(index))
        yield f"{name}: time to a reward of 1.9", np.interp(1.9, rewards, times)
        yield f"{name}: minimum visitation of the second state", visitation.min()
    axes[0].set(xlabel="time", ylabel="average reward")
    axes[1].set(xlabel="time", ylabel="visitation of the second state")
    axes[0].legend()


def reproduce_agarwal(axes, quick):
    """Agarwal et al. 2021: tabular NPG."""
    mdp, step_size, steps = create_unit_reward_mdp(), 0.1, 20 if quick else 300
    policy, optimum = mdp.make_policy(), mdp.optimal_return()
    theta = np.random.default_rng(1).normal(size=policy.size)
    pi = mdp.probabilities(policy, theta)
    expected = pi * np.exp(step_size * mdp.advantages(pi) / (1 - mdp.gamma))
    actual = mdp.probabilities(policy, take_natural_step(mdp, policy, theta, step_size))
    expected /= expected.sum(axis=1, keepdims=True)
    yield "maximum error of NPG against soft policy iteration", abs(actual - expected).max()

    gaps = trace_updates(
        lambda theta: take_natural_step(mdp, policy, theta, step_size),
        lambda theta: optimum - mdp.policy_return(policy, theta),
        0 * theta,
        steps,
    )[1:]
    counts = np.arange(1, steps + 1)
    bound = (np.log(mdp.actions) / step_size + 1 / (1 - mdp.gamma) ** 2) / counts
    yield "maximum ratio of the gap to the 1/T bound", (gaps / bound).max()
    axes[0].loglog(counts, bound, label="the bound", **get_line_style(1))
    axes[0].loglog(counts[gaps > 1e-12], gaps[gaps > 1e-12], label="NPG", **get_line_style(0))
    axes[0].set(xlabel="updates T", ylabel="gap to the optimum", title="A random problem, γ = 0.9")
    axes[0].legend()

    network = mdp.make_policy(hidden=(2,))  # too small to fit the advantages
    theta = np.random.default_rng(2).normal(size=network.size)
    batch, natural = mdp.batch(network, theta), take_natural_step(mdp, network, theta, 1) - theta
    sqrt_weights = np.sqrt(batch.weights)
    scores = sqrt_weights[:, None] * network.score(theta, batch.obs, batch.actions)
    fit = np.linalg.lstsq(scores, sqrt_weights * batch.advantages, rcond=1e-9)[0] / (1 - mdp.gamma)
    yield (
        "relative error of the compatible fit against F⁺∇J",
        np.linalg.norm(fit - natural) / np.linalg.norm(fit),
    )

    chain = exact.stalling_chain(40, 40 / 41)
    tabular_policy = chain.make_policy()
    rules = {
        "natural gradient": lambda theta: take_natural_step(chain, tabular_policy, theta, 1),
        "plain gradient": lambda theta: theta + chain.gradient(tabular_policy, theta),
    }
    yield "chain: the optimum", chain.optimal_return()
    for index, (name, rule) in enumerate(rules.items()):
        returns = trace_updates(
            rule,
            lambda t: chain.policy_return(tabular_policy, t),
            np.zeros(tabular_policy.size),
            15,
        )
        axes[1].semilogy(returns, marker="o", label=name, **get_line_style(index))
        yield f"chain: return after 15 steps of the {name}", returns[-1]
    axes[1].set(xlabel="updates", ylabel="return", title="A chain of 40 states, γ = 40/41")
    axes[1].legend()


def reproduce_mei_cen(axes, quick):
    """Mei et al. 2020 and Cen et al. 2022: rates with and without entropy."""
    bandit = exact.TabularMDP(np.ones((1, 3, 1)), [[1.0, 0.9, 0.1]], [1], gamma=0)
    policy, steps = bandit.make_policy(), 300 if quick else 30_000

    def trace_gaps(problem, policy, step, steps):
        optimum, theta = problem.optimal_return(), np.zeros(policy.size)
        return trace_updates(
            step, lambda theta: optimum - problem.policy_return(policy, theta), theta, steps
        )

    def run_gradient_ascent(problem, steps):
        return trace_gaps(problem, policy, lambda t: t + 0.4 * problem.gradient(policy, t), steps)

    gaps = run_gradient_ascent(bandit, steps)
    soft_gaps = run_gradient_ascent(bandit.with_entropy(0.2), min(steps, 3000))
    yield "no entropy: slope of log gap in log t", np.log2(gaps[-1] / gaps[steps // 2])
    yield "no entropy: t times the last gap", steps * gaps[-1]
    yield "τ = 0.2: contraction factor at t = 300", soft_gaps[300] / soft_gaps[299]
    yield "τ = 0.2: contraction factor at the last t", soft_gaps[-1] / soft_gaps[-2]
    curves = {"no entropy": gaps, "entropy weight τ = 0.2": soft_gaps}
    for index, (name, curve) in enumerate(curves.items()):
        axes[0].loglog(np.arange(1, len(curve)), curve[1:], label=name, **get_line_style(index))
    axes[0].set(xlabel="updates", ylabel="gap to the optimum", title="Plain gradient on a bandit")
    axes[0].legend()

    mdp, temperature = create_unit_reward_mdp(), 0.1
    problem, tabular_policy = mdp.with_entropy(temperature), mdp.make_policy()
    optimum = problem.q_values(problem.optimal_probabilities())
    for index, step_size in enumerate((0.1, 0.3, 1.0)):  # the last is (1 − γ) / τ
        errors = trace_updates(
            lambda theta, step_size=step_size: take_natural_step(
                problem, tabular_policy, theta, step_size
            ),
            lambda theta: abs(
                optimum - problem.q_values(mdp.probabilities(tabular_policy, theta))
            ).max(),
            np.zeros(tabular_policy.size),
            60,
        )
        errors = errors[errors > 1e-11]
        axes[1].semilogy(errors, label=f"step size η = {step_size:g}", **get_line_style(index))
        bound = 1 - step_size * temperature
        label = f"NPG at η = {step_size}: maximum contraction factor, bound {bound:g}"
        yield label, (errors[1:] / errors[:-1]).max()
    axes[1].set(xlabel="updates", ylabel="maximum error in Q", title="NPG with τ = 0.1, γ = 0.9")
    axes[1].legend()


def reproduce_fazel(axes, quick):
    """Fazel et al. 2018: three update rules on a regulator."""
    A, B = [[0.9, 0.5, 0], [0, 0.8, 0.5], [0, 0, 0.7]], np.array([[0], [0], [1.0]])
    problem = exact.Regulator(A, B, np.eye(3), [[1]], gamma=1)
    start, optimum = problem.theta_of([[0, 0, 0]]), problem.optimal_return()

    def compute_curvature(theta):
        return 2 * (problem.R + B.T @ problem.cost_matrix(theta) @ B).item()

    def compute_direction(theta):  # X⁻¹∇J, which is F⁻¹∇J up to the factor σ²
        return np.r_[np.linalg.solve(problem.moments(theta), problem.gradient(theta)[:3]), 0]

    # Each constant step size is the reciprocal of the largest curvature at the start.
    hessian = npgrad.numerical_gradient(
        lambda K: problem.gradient(problem.theta_of(K))[:3], np.zeros((1, 3))
    ).value[:, 0]
    plain_step_size = 1 / np.linalg.norm(hessian, 2)
    rules = {
        "Gauss-Newton": lambda theta: theta + compute_direction(theta) / compute_curvature(theta),
        "natural gradient": lambda theta: (
            theta + compute_direction(theta) / compute_curvature(start)
        ),
        "plain gradient": lambda theta: theta + plain_step_size * problem.gradient(theta),
    }
    moment_norm = np.linalg.norm(problem.moments(problem.optimal_theta()), 2)
    yield "the theorem's contraction factor for Gauss-Newton", 1 - 1 / moment_norm
    for index, (name, rule) in enumerate(rules.items()):
        steps = 20 if name == "Gauss-Newton" or quick else 5000
        gaps = trace_updates(
            rule, lambda theta: 1 - optimum / problem.expected_return(theta), start, steps
        )
        gaps = gaps[gaps > 1e-8]
        costs = gaps / (1 - gaps)  # the excess cost, relative to the optimal cost
        yield f"{name}: steps taken, to an excess of {costs[-1]:.0e}", len(costs) - 1
        yield f"{name}: maximum contraction factor", f"{(costs[1:] / costs[:-1]).max():.6f}"
        axes[0].loglog(np.arange(1, len(costs) + 1), costs, label=name, **get_line_style(index))
        axes[1].semilogy(costs[:21], marker=".", **get_line_style(index))
    for ax, label in zip(axes, ("steps + 1", "the first steps"), strict=True):
        ax.set(xlabel=label, ylabel="relative excess cost")
    axes[1].locator_params(axis="x", integer=True)
    axes[0].figure.suptitle("A regulator with three states, γ = 1")
    axes[0].legend()
