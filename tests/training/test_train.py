from dataclasses import asdict, dataclass

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation, TransformReward

import npgrad
from npgrad.algorithms.trpo import TRPO
from npgrad.training.options import ALGORITHMS
from tests.envs.fake_envs import Counter, Noise
from tests.strategies import assert_close
from tests.training.helpers import (
    collect_updates,
    train_briefly,
)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.usefixtures("no_final_evaluation")
def test_same_seed_gives_the_same_theta(algo, dtype):
    steps = 300 if algo == "ddpg" else 2500
    first, repeated, other = (
        npgrad.train("Pendulum-v1", algo, steps=steps, seed=seed, dtype=dtype).theta
        for seed in (0, 0, 1)
    )
    assert first.tobytes() == repeated.tobytes() != other.tobytes()
    assert first.dtype == dtype


def test_updating_the_statistics_does_not_change_the_policy():
    raw = np.random.default_rng(0).normal(size=(20, 4))
    updates = collect_updates("CartPole-v1", steps=5000)
    for before, after in zip(updates, updates[1:], strict=False):  # noqa: RUF007
        assert not np.array_equal(before.policy.standardized(raw), after.policy.standardized(raw))
        probabilities = after.policy.probabilities(after.theta, raw)
        assert_close(probabilities, before.policy.probabilities(before.theta_new, raw))


def test_batch_contains_unstandardized_features():
    for update in collect_updates(Counter(3), steps=200, batch_steps=50, warmup_steps=2):
        raw = update.rollout.rewards[:, None] - 1
        assert update.batch.obs.tolist() == update.run.features(raw).tolist() == raw.tolist()


def test_statistics_are_frozen_without_a_bias_to_absorb_them():
    first, *_, last = collect_updates("CartPole-v1", steps=3000, bias=False)
    np.testing.assert_equal(asdict(first.policy.normalizer), asdict(last.policy.normalizer))
    assert last.run.options["normalize"] == "frozen"


def test_one_hot_features_are_not_standardized():
    assert npgrad.train("FrozenLake-v1", steps=1).features([2]).tolist() == [np.eye(16)[2].tolist()]


@pytest.mark.parametrize("options", [{}, {"normalize": "running"}])
def test_training_starts_from_the_passed_policy_and_theta(options):
    policy = npgrad.Policy([npgrad.Dense(4, 1)], npgrad.Bernoulli())
    theta, raw = np.arange(5.0), np.eye(4)
    (update,) = collect_updates("CartPole-v1", policy=policy, theta=theta, steps=1, **options)
    assert_close(update.policy.outputs(update.theta, raw), policy.outputs(theta, raw))
    assert theta.tolist() == [0, 1, 2, 3, 4]


def test_callback_receives_each_update_and_can_stop_the_run():
    run = npgrad.train("CartPole-v1", callback=lambda update: update.run.updates == 3)
    assert run.status == "stopped"
    assert {len(column) for column in run.history.values()} == {3}
    update = collect_updates("CartPole-v1", steps=1, kl_limit=0.02, log_barrier=0)[0]
    assert np.array_equal(
        npgrad.trpo_step(update.policy, update.theta, update.batch, kl_limit=0.02)[0],
        update.theta_new,
    )
    assert set(update.report.seconds) == {"collect", "critic", "gradient", "solve", "step"}


@pytest.mark.parametrize("critic", ["none", "linear", "mlp"])
@pytest.mark.parametrize("algo", ["npg", "trpo"])
@pytest.mark.usefixtures("no_final_evaluation")
def test_training_is_invariant_to_the_reward_scale(algo, critic):
    def train_theta(reward_scale):
        env = TransformReward(gymnasium.make("CartPole-v1"), lambda reward: reward_scale * reward)
        return npgrad.train(env, algo, steps=700, batch_steps=200, critic=critic).theta

    expected = train_theta(1)
    assert_close(train_theta(2.0**-100), expected)
    assert_close(train_theta(2.0**100), expected)


def test_environment_failure_preserves_the_last_complete_update():
    env = TransformReward(Counter(np.inf), lambda reward: np.nan if reward == 25 else reward)
    with pytest.raises(npgrad.RunError, match="reward at step 25") as exc_info:
        npgrad.train(env, batch_steps=10, normalize="off")
    assert exc_info.value.run.steps == 20
    assert np.isfinite(exc_info.value.run.theta).all()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPol-v1", {}, "CartPole"),
        (3, {}, "an id, an Env"),
        ("CartPole-v1", {"algo": "ddpg"}, "continuous"),
        ("CartPole-v1", {"env_args": {"mass": 2}}, "mass"),
        ("Acrobot-v1", {"one_logit": True}, "two discrete actions"),
        ("Taxi-v4", {"hidden": "64,64", "solver": "inverse"}, "P = 36,614"),
        (
            "CartPole-v1",
            {"policy": npgrad.Policy([npgrad.Dense(4, 3)], npgrad.Categorical(3))},
            "do not fit",
        ),
        (
            "Acrobot-v1",
            {"policy": npgrad.Policy([npgrad.Dense(6, 2)], npgrad.Gaussian(1))},
            "do not fit",
        ),
        (
            "Acrobot-v1",
            {"policy": npgrad.Policy([npgrad.Dense(6, 1)], npgrad.Bernoulli())},
            "do not fit",
        ),
        ("CartPole-v1", {"initial_std": 0.1}, "initial_std needs continuous"),
        ("Pendulum-v1", {"solver": "gram", "memory_limit": 0.1}, "fisher_states"),
        (Counter(), {"num_envs": 8}, "does not match the env instance"),
        (gymnasium.Env(), {}, "needs an observation_space"),
        ("CartPole-v1", {"out": ""}, "empty"),
        ("CartPole-v1", {"theta": np.zeros(3)}, "theta has shape"),
    ],
)
def test_invalid_configuration_is_rejected_before_training(env, options, message):
    with pytest.raises(npgrad.InputError, match=message) as exc_info:
        npgrad.train(env, **options)
    assert not hasattr(exc_info.value, "run")


@pytest.mark.parametrize(
    ("size", "options", "critic"),
    [
        (6, {}, "linear"),
        (7, {}, "mlp"),
        (7, {"critic": "q"}, "q"),
    ],
)
def test_default_critic_depends_on_the_observation_size(size, options, critic):
    env = Noise(gymnasium.spaces.Box(0, 1, (size,)), gymnasium.spaces.Discrete(2))
    run = npgrad.train(env, steps=1, batch_steps=20, warmup_steps=5, **options)
    assert run.options["critic"] == critic


def test_custom_subclass_is_not_resumed_as_its_base_class():
    class Custom(TRPO):
        pass

    run = npgrad.train("CartPole-v1", Custom, steps=1)
    with pytest.raises(npgrad.InputError, match="custom Custom"):
        npgrad.train("CartPole-v1", resume=run, steps=1000)
    assert npgrad.train("CartPole-v1", Custom, resume=run, steps=3000).updates == 2


def test_run_with_a_custom_activation_resumes_with_the_same_call(tmp_path):
    class Custom(npgrad.Tanh):
        pass

    npgrad.train("CartPole-v1", activation=Custom, steps=1, out=tmp_path)
    with pytest.raises(npgrad.InputError, match=r"Custom.*activation="):
        npgrad.load(tmp_path)
    run = npgrad.train("CartPole-v1", activation=Custom, steps=3000, out=tmp_path, resume=True)
    assert run.updates == 2
    assert type(run.policy.network.layers[1]) is Custom


def test_feature_that_is_constant_during_warmup_starts_with_zero_weight():
    env = TransformObservation(Counter(np.inf), lambda obs: 1e6 * obs * (obs > 30), None)
    first, second = collect_updates(env, steps=50, batch_steps=20, warmup_steps=10)
    assert not first.policy.blocks(first.theta)["dense0.weight"].any()
    assert np.abs(second.policy.blocks(second.theta)["dense0.weight"]).max() < 1


def test_undiscounted_task_without_terminations_is_learned():
    # The initial return is −1200.
    assert npgrad.train("Pendulum-v1", gamma=1, steps=60_000).recent_return > -600


@pytest.mark.parametrize("observation", [[np.nan] * 4, [0, 0, 0], (np.zeros(4), {})])
def test_act_rejects_an_invalid_observation(observation):
    with pytest.raises(npgrad.InputError, match="observation"):
        npgrad.train("CartPole-v1", steps=1).act(observation)


@pytest.mark.parametrize("features", [3, 7])
def test_algorithm_instance_gives_the_same_run_as_its_keywords(features):
    def train_on_noise(*algo, **options):
        env = Noise(gymnasium.spaces.Box(0, 1, (features,)), gymnasium.spaces.Discrete(2))
        return npgrad.train(env, *algo, steps=60, batch_steps=20, warmup_steps=5, **options)

    options = {"kl_limit": 0.03, "solver": "cholesky", "gamma": 0.9}
    from_instance, from_keywords = (
        train_on_noise(npgrad.NPG(**options)),
        train_on_noise("npg", **options),
    )
    assert from_instance.options == from_keywords.options
    assert np.array_equal(from_instance.theta, from_keywords.theta)


def test_undeclared_fields_of_a_custom_algorithm_are_options(tmp_path):
    @dataclass(frozen=True)
    class Custom(npgrad.PolicyGradient, npgrad.StepBatches):
        step_length: float = 0.01
        shape: object = np.sign

        def step(self, surrogate, state, rng):
            theta = surrogate.theta + self.step_length * self.shape(surrogate.gradient())
            return theta, state, surrogate.measure(theta, npgrad.Report())

    (update,) = collect_updates("CartPole-v1", algo=Custom(step_length=0.5), steps=1, out=tmp_path)
    assert np.abs(update.theta_new - update.theta).max() == pytest.approx(0.5)
    with pytest.raises(npgrad.InputError, match="shape could not be saved"):
        npgrad.train("CartPole-v1", Custom, resume=True, out=tmp_path, steps=3000)
    run = npgrad.train(
        "CartPole-v1", Custom(step_length=0.5), resume=True, out=tmp_path, steps=3000
    )
    assert run.updates == 2
    assert run.options["step_length"] == 0.5


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"dtype": "float32"}], ids=str)
@pytest.mark.filterwarnings("ignore:this policy's deterministic actions")
@pytest.mark.usefixtures("no_final_evaluation")
def test_trained_policy_acts_identically_in_act_collect_and_train(options):
    def create_shifted_env():
        return TransformObservation(gymnasium.make("Pendulum-v1"), lambda obs: 9 * obs + 50, None)

    run = npgrad.train(create_shifted_env, steps=1500, **options)
    rollout = npgrad.Collector(create_shifted_env).collect(
        run.policy, run.theta, steps=9, stochastic=False
    )
    actions = [run.act(obs) for obs in rollout.obs]
    assert_close(rollout.actions.clip(-2, 2), actions, 1e-5)
    (update,) = collect_updates(create_shifted_env, policy=run.policy, theta=run.theta, steps=1)
    assert_close(update.policy.mode(update.theta, rollout.obs), rollout.actions, 1e-5)


def test_trained_regulator_theta_equals_its_gain():
    regulator = npgrad.exact.double_integrator()
    run, x = npgrad.train(regulator.env(8), policy=regulator.policy, steps=900), np.eye(2)
    assert_close(run.policy.mode(run.theta, x)[:, 0], run.theta[:2])


@pytest.mark.parametrize(
    ("algo", "name"),
    [
        ("trpo", "kl_limit"),
        ("npg", "damping"),
        ("penalty", "entropy_bonus"),
        ("ppo", "clip"),
        ("ppo", "learning_rate"),
    ],
)
@pytest.mark.usefixtures("no_final_evaluation")
def test_schedule_interpolates_linearly_over_the_run(algo, name, tmp_path):
    small_run = {"steps": 1000, "batch_steps": 200, "normalize": "off", "num_envs": 10}
    # With many epochs at a constant rate, some ratios are clipped.
    small_run |= {"throttle_kl": 0, "epochs": 30} if name == "clip" else {}
    first, *later = collect_updates(
        "Pendulum-v1", algo=algo, out=tmp_path, **small_run, **{name: "0.5..0.1"}
    )
    run = npgrad.load(tmp_path)
    assert run.history[name] == pytest.approx([0.5, 0.42, 0.34, 0.26, 0.18])
    assert str(run.options[name]) == "0.5..0.1"
    same, *others = collect_updates("Pendulum-v1", algo=algo, **small_run, **{name: 0.5})
    assert np.array_equal(first.theta_new, same.theta_new)
    assert not np.array_equal(later[0].theta_new, others[0].theta_new)


def test_schedule_with_a_step_count_is_constant_after_it():
    run = npgrad.train(
        "Pendulum-v1",
        steps=800,
        batch_steps=200,
        normalize="off",
        num_envs=10,
        kl_limit="1e-2..2e-3@400",
    )
    assert run.history["kl_limit"] == pytest.approx([0.01, 0.006, 0.002, 0.002])
    assert (run.history["kl"] <= run.history["kl_limit"]).all()


def test_max_kl_and_max_ratio_match_columns_computed_by_a_callback(tmp_path):
    def add_columns(update):
        policy, old, new, batch = update.policy, update.theta, update.theta_new, update.batch
        log_probs = [policy.log_prob(theta, batch.obs, batch.actions) for theta in (old, new)]
        assert "custom_kl" not in update.row
        assert len(update.run.history["kl"])
        update.row["custom_kl"] = policy.kl(old, new, batch.obs).max()
        update.row["custom_ratio"] = np.exp(log_probs[1] - log_probs[0]).max()

    run = npgrad.train("Pendulum-v1", steps=3000, callback=add_columns, out=tmp_path)
    for table in (run.table(), npgrad.load(tmp_path).table()):
        assert table["max_kl"] == pytest.approx(table["custom_kl"])
        assert table["max_ratio"] == pytest.approx(table["custom_ratio"])


@pytest.mark.parametrize(
    "options",
    [
        {"batch_steps": 3e6},
        {"batch_steps": "1000..3e6"},
        {"batch_steps": 2e5, "critic_features": 1000},
        {"batch_steps": 3e6, "critic": "q", "critic_hidden": 29},
    ],
)
def test_batch_steps_above_the_critic_memory_limit_are_rejected(options):
    with pytest.raises(npgrad.InputError, match="batch_steps of at most"):
        train_briefly("CartPole-v1", **options)


def test_episode_batch_above_the_critic_memory_limit_is_rejected(monkeypatch):
    monkeypatch.setattr("npgrad.nn.network.MAX_BATCH_ELEMENTS", 500)
    with pytest.raises(npgrad.InputError, match="features of the linear critic"):
        npgrad.train("CartPole-v1", "reinforce", steps=1, critic="linear")
