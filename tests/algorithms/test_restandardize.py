"""An update of the observation statistics does not change any network's function."""

from dataclasses import replace

import numpy as np
import pytest

import npgrad
from npgrad.estimation.critic import Experience
from npgrad.estimation.network_critics import build_critic_network
from npgrad.training.heuristics.heuristic import UpdateInputs
from npgrad.training.heuristics.normalization import Normalization
from npgrad.training.resolve import parse_with_preset
from tests.strategies import assert_close


@pytest.mark.parametrize("options", [{"critic": "mlp"}, {"critic": "q"}, {"algo": "ddpg"}], ids=str)
@pytest.mark.usefixtures("float64_critics")
def test_restandardize_preserves_critic_and_target_network_outputs(options):
    run = npgrad.train("Pendulum-v1", steps=1, batch_steps=20, **options)
    algorithm = parse_with_preset(options).algorithm.filled()
    rollout = npgrad.Collector("Pendulum-v1").collect(run.policy, run.theta, steps=50)
    inputs = UpdateInputs(run, algorithm, replace(rollout, obs=3 * rollout.obs + 5))
    restandardized = Normalization("running").apply(inputs, {}).inputs.training_state
    probe = replace(rollout, rewards=0 * rollout.rewards)

    def compute_values(run):
        if "algo" not in options:
            experience = Experience(run.policy, run.theta, probe, 0.9, 0.9)
            critic, rng = algorithm.make_critic(), np.random.default_rng(0)
            return critic.estimate(run.state["critic"], experience, rng)[0].predictions
        actions = run.policy.mode(run.state["target"], probe.obs)
        inputs = np.hstack([run.policy.standardized(probe.obs), actions])
        return [
            build_critic_network((64, 64), 4).forward(run.state[q], inputs)
            for q in ("q", "q_target")
        ]

    assert not np.allclose(restandardized.theta, run.theta)
    assert_close(np.array(compute_values(restandardized)), np.array(compute_values(run)))
