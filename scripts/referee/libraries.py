"""Record real updates of the installed sb3-contrib and Tianshou, and check each of their stages."""

import argparse
import warnings
from collections import Counter
from importlib.metadata import version
from types import SimpleNamespace
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import sb3_contrib
import torch
from sb3_contrib.common.utils import conjugate_gradient_solver
from stages import (
    DAMPING,
    GAE_LAMBDA,
    GAMMA,
    TOLERANCE,
    compute_cg_errors,
    compute_relative_error,
    format_departures,
)
from tianshou.algorithm import TRPO
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.net.continuous import ContinuousActorProbabilistic, ContinuousCritic
from tianshou.utils.net.discrete import DiscreteActor
from tianshou.utils.torch_utils import policy_within_training_step
from torch.distributions import Categorical, Independent, Normal

import npgrad

BATCH_STEPS, HIDDEN_WIDTH, KL_LIMITS = 256, 16, (0.01, 0.5)


class DriftEnv(gym.Env):
    """Keep a point near 0. Episodes can terminate or be truncated. Transitions are logged."""

    def __init__(self, is_gaussian, seed):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = gym.spaces.Box(-1, 1, (3,)) if is_gaussian else gym.spaces.Discrete(3)
        self.is_gaussian, self.rng, self.log = is_gaussian, np.random.default_rng(seed), []

    def reset(self, *, seed=None, options=None):
        self.point, self.step_count = self.rng.uniform(-1, 1, 3).astype(np.float32), 0
        return self.point, {}

    def step(self, action):
        displacement = action if self.is_gaussian else 1.5 * np.eye(3)[action] - 0.5
        obs, self.point = self.point, (self.point + 0.4 * displacement).astype(np.float32)
        self.step_count += 1
        outcome = -float(self.point @ self.point), abs(self.point).max() > 2, self.step_count == 15
        self.log.append((obs, self.point, *outcome))
        return self.point, *outcome, {}

    def compute_advantages(self, critic):
        obs, next_obs, rewards, terminated, truncated = map(np.array, zip(*self.log, strict=True))
        values = [critic(torch.tensor(states)).flatten() for states in (obs, next_obs)]
        flags = {"terminated": terminated, "truncated": truncated}
        return npgrad.gae(rewards, *values, GAMMA, GAE_LAMBDA, **flags)


def record_sb3_update(env, kl_limit, seed):
    """Return the intermediate values of an sb3-contrib update with δ = `kl_limit`."""
    model = sb3_contrib.TRPO(
        "MlpPolicy",
        env,
        n_steps=BATCH_STEPS,
        target_kl=kl_limit,
        seed=seed,
        policy_kwargs={"net_arch": [HIDDEN_WIDTH]},
    )

    def copy_weights():
        return {k: w.clone() for k, w in model.policy.state_dict().items() if "value" not in k}

    record = SimpleNamespace(
        old_weights=copy_weights(), log_std=None, iterations=model.cg_max_steps
    )

    def record_cg_call(product, g, max_iter):
        record.g, record.v = g, torch.randn_like(g)
        record.damped_product = product(record.v)
        # The critic has not been updated yet.
        record.expected_advantages = env.compute_advantages(model.policy.predict_values)
        return conjugate_gradient_solver(product, g, max_iter)

    with patch("sb3_contrib.trpo.trpo.conjugate_gradient_solver", record_cg_call):
        model.learn(BATCH_STEPS)
    buffer = model.rollout_buffer
    record.obs, record.advantages = buffer.observations, buffer.advantages.ravel()
    record.actions = buffer.actions if env.is_gaussian else buffer.actions.ravel().astype(int)
    record.new_weights, record.solver = copy_weights(), conjugate_gradient_solver
    return record


def record_tianshou_update(env, kl_limit, seed):
    """Return the intermediate values of a Tianshou update with δ = `kl_limit`."""
    torch.manual_seed(seed)

    def build_trunk():
        return Net(state_shape=3, hidden_sizes=[HIDDEN_WIDTH], activation=torch.nn.Tanh)

    if env.is_gaussian:
        actor = ContinuousActorProbabilistic(
            preprocess_net=build_trunk(), action_shape=3, unbounded=True
        )
    else:
        actor = DiscreteActor(preprocess_net=build_trunk(), action_shape=3, softmax_output=False)
    policy = ProbabilisticActorPolicy(
        actor=actor,
        dist_fn=lambda z: Independent(Normal(*z), 1) if env.is_gaussian else Categorical(logits=z),
        action_space=env.action_space,
        action_scaling=False,
    )
    critic = ContinuousCritic(preprocess_net=build_trunk())
    algo = TRPO(policy=policy, critic=critic, optim=AdamOptimizerFactory(), max_kl=kl_limit)
    buffer = VectorReplayBuffer(BATCH_STEPS, 1)
    record = SimpleNamespace(log_std="sigma_param" if env.is_gaussian else None, iterations=10)
    record.old_weights = {key: w.clone() for key, w in actor.state_dict().items()}

    def record_cg_call(loss_gradient, kl_gradient, nsteps):
        record.g, record.v = -loss_gradient, torch.randn_like(loss_gradient)
        record.damped_product = algo._MVP(record.v, kl_gradient)
        return TRPO._conjugate_gradients(algo, loss_gradient, kl_gradient, nsteps)

    def solve_cg(product, b, iterations):
        return TRPO._conjugate_gradients(
            SimpleNamespace(_MVP=lambda v, _: product(v)), b, None, iterations
        )

    with (
        policy_within_training_step(policy),
        patch.object(algo, "_conjugate_gradients", record_cg_call),
    ):
        collector = Collector(algo, DummyVectorEnv([lambda: env]), buffer)
        collector.collect(n_step=BATCH_STEPS, reset_before_collect=True)
        batch, indices = buffer.sample(0)
        record.obs, record.actions = batch.obs, batch.act
        record.expected_advantages = env.compute_advantages(critic)
        record.advantages = algo._add_returns_and_advantages(batch, buffer, indices).adv.numpy()
        algo.update(buffer, batch_size=None, repeat=1)
    record.new_weights, record.solver = actor.state_dict(), solve_cg
    return record


def check_update(record, kl_limit):
    """Return the relative error of each stage before the step, and the verdict on the step."""
    # With as many actions as features, the shapes do not determine the layer order.
    order = [key.removesuffix(".weight") for key in record.old_weights if key.endswith(".weight")]
    policy, theta = npgrad.from_weights(
        record.old_weights, "tanh", log_std=record.log_std, order=order
    )
    layout = npgrad.WeightLayout(record.old_weights, log_std=record.log_std, order=order)
    standardized = (record.advantages - record.advantages.mean()) / record.advantages.std(ddof=1)
    batch = npgrad.Batch(record.obs, record.actions, standardized)
    g = npgrad.policy_gradient(policy, theta.astype(float), batch)
    fisher = npgrad.Fisher(policy, theta.astype(float), batch.obs)
    actual = layout.to_theta(record.damped_product - DAMPING * record.v)
    expected = fisher @ layout.to_theta(record.v)
    errors = {
        "GAE": compute_relative_error(record.advantages, record.expected_advantages),
        "g": compute_relative_error(layout.to_theta(record.g), g),
        "Fv": compute_relative_error(actual, expected),
        "Fv / 3": compute_relative_error(actual, expected / 3),
    }
    errors["CG"], errors["CG, for 10⁻⁶g"] = compute_cg_errors(record.solver, fisher, g)
    options = {"kl_limit": kl_limit, "damping": DAMPING, "cg_iterations": record.iterations}
    inspection = npgrad.inspect_update(
        policy, theta, batch, theta_new=layout.to_theta(record.new_weights), sections=(), **options
    )
    return errors, format_departures(inspection.given_step)


def compute_table_column(record_update, is_gaussian, seeds):
    """Return each stage's largest error over the updates, and the counts of the steps' verdicts."""
    errors, steps = [], {}
    for kl_limit in KL_LIMITS:
        records = (record_update(DriftEnv(is_gaussian, seed), kl_limit, seed) for seed in seeds)
        results = (check_update(record, kl_limit) for record in records)
        update_errors, verdicts = zip(*results, strict=True)
        errors += update_errors
        counts = (f"{name} ({count})" for name, count in Counter(verdicts).most_common())
        steps[f"Step, δ = {kl_limit}"] = "; ".join(counts)
    max_errors = {stage: max(error[stage] for error in errors) for stage in errors[0]}
    cells = {
        stage: f"{'matches' if error < TOLERANCE else 'differs'}, {error:.1g}"
        for stage, error in max_errors.items()
    }
    if (scaled_cell := cells.pop("Fv / 3")).startswith("matches"):
        cells["Fv"] = scaled_cell.replace("matches", "a third of npgrad's")
    return cells | steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="tianshou")  # Tianshou warns on each backtrack
    recorders = {"sb3-contrib": record_sb3_update, "tianshou": record_tianshou_update}
    columns = {
        f"{name} {version(name)}, {kind}": compute_table_column(update, kind == "Gaussian", seeds)
        for name, update in recorders.items()
        for kind in ("categorical", "Gaussian")
    }
    print(f"| Stage | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for stage in next(iter(columns.values())):
        print(f"| {stage} | {' | '.join(cells[stage] for cells in columns.values())} |")


if __name__ == "__main__":
    main()
