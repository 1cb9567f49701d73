"""Illegal actions have probability 0 everywhere, and the scalars in a step's info are recorded."""

from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from hypothesis import given

import npgrad
from npgrad.algorithms.regularizer import Regularizer
from npgrad.cli.main import main
from npgrad.envs.observations import Encoder
from tests.envs.fake_envs import SHORT_MASKED_RUN, Cards, MultiDiscreteCards, collect
from tests.strategies import assert_close, assert_derivative, rngs


@pytest.mark.parametrize("mask_source", ["info", "method", "observation"])
@pytest.mark.parametrize("mode", [None, *AutoresetMode, "async"])
@pytest.mark.parametrize("limit", [2, 9])
def test_masks_and_info_align_with_their_transitions(mask_source, mode, limit):
    env = partial(Cards, mask_source, limit)
    if mode:
        vector = AsyncVectorEnv if mode == "async" else partial(SyncVectorEnv, autoreset_mode=mode)
        env = vector([env] * 2)
    keys = ["cost", "is_success"]
    collector = npgrad.Collector(env, num_envs=2, stagger=True, action_mask=True, info_keys=keys)
    policy = npgrad.make_policy(collector.observation_space, collector.action_space)
    theta = policy.init(np.random.default_rng(0))
    for collect_options in ({"steps": 31}, {"steps": 40}, {"episodes": 5}):
        rollout = collector.collect(policy, theta, **collect_options)
        assert np.array_equal(rollout.obs.mask, np.asarray(rollout.obs)[:, -4:])
        assert np.array_equal(rollout.info["cost"], rollout.actions)
        np.testing.assert_equal(rollout.info["is_success"], np.where(rollout.terminated, 1, np.nan))
    for episodes in (rollout.episodes, collector.play(policy, theta, 5)):
        np.testing.assert_equal(episodes.info["is_success"], [1 if limit > 2 else np.nan] * 5)
        assert limit == 2 or set(episodes.info["cost"]) <= {3, 4, 5, 6}
    collector.env.close()


@pytest.mark.parametrize(
    "options",
    [
        *({"algo": algo} for algo in ("reinforce", "npg", "penalty", "ppo")),
        *({"solver": x} for x in ("inverse", "cholesky", "pinv", "gram", "kfac", "diagonal")),
        *({"critic": critic} for critic in ("none", "table", "mlp", "q")),
        {"fisher": "sampled", "fisher_states": 20, "entropy_bonus": 0.1, "dtype": "float32"},
    ],
    ids=str,
)
def test_every_method_takes_only_legal_actions(options):
    size = {} if options.get("algo") == "reinforce" else {"batch_steps": 100}
    run = npgrad.train(Cards, **SHORT_MASKED_RUN | size | options)
    assert np.isfinite(run.history["kl"]).all()
    assert run.history["kl"].max() > 0
    assert npgrad.evaluate(run, Cards, 3, stochastic=True).lengths.tolist() == [3] * 3


def create_masked_case(rng, sizes):
    distribution = npgrad.MultiCategorical(sizes) if sizes[1:] else npgrad.Categorical(sizes[0])
    policy = npgrad.Policy(npgrad.mlp(2, [3], sum(sizes)), distribution)
    parts = [rng.permuted(np.arange(n) <= rng.integers(n, size=(6, 1)), axis=1) for n in sizes]
    return (
        policy,
        rng.normal(size=policy.size),
        npgrad.Masked(rng.normal(size=(6, 2)), np.hstack(parts)),
    )


@given(rngs)
def test_masked_softmax_equals_softmax_over_legal_actions(rng):
    policy, theta, obs = create_masked_case(rng, [4])
    other_theta, weights = (
        theta + rng.normal(size=len(theta)),
        np.exp(policy.outputs(theta, obs.features)),
    )
    p = weights * obs.mask / (weights * obs.mask).sum(axis=1, keepdims=True)
    assert_close(policy.probabilities(theta, obs), p)
    assert not policy.probabilities(theta, obs)[~obs.mask].any()
    log_p, log_q = (np.log(policy.probabilities(x, obs) + ~obs.mask) for x in (theta, other_theta))
    assert policy.entropy(theta, obs) == pytest.approx(-(p * log_p).sum(axis=1))
    assert policy.kl(theta, other_theta, obs) == pytest.approx((p * (log_p - log_q)).sum(axis=1))
    scores = np.array([policy.score(theta, obs, np.full(6, a)) for a in range(4)])
    expected = np.einsum("na,ani,anj->ij", p, scores, scores) / 6
    np.testing.assert_allclose(npgrad.Fisher(policy, theta, obs).dense(), expected, atol=1e-12)


@given(rngs)
def test_masked_surrogate_gradient_matches_finite_differences(rng):
    policy, theta, obs = create_masked_case(rng, [3, 4])
    batch = npgrad.Batch(obs, policy.sample(theta, obs, rng), rng.normal(size=6))
    surrogate = npgrad.Surrogate(policy, theta, batch, Regularizer(0.3, 0.7))
    if obs.mask.sum() > 12:
        assert_derivative(surrogate.gradient(), surrogate.gain, theta)


def test_check_policy_accepts_masked_observations():
    assert npgrad.check_policy(*create_masked_case(np.random.default_rng(0), [3, 4]))


def test_state_with_one_legal_action_has_zero_gradient_and_fisher():
    policy, theta, obs = create_masked_case(np.random.default_rng(0), [4])
    obs = npgrad.Masked(obs.features, np.arange(6)[:, None] % 4 == np.arange(4))
    batch = npgrad.Batch(obs, np.arange(6) % 4, np.arange(6.0))
    assert not npgrad.Surrogate(policy, theta, batch, Regularizer(0.3, 0.7)).gradient().any()
    assert np.abs(npgrad.Fisher(policy, theta, obs).dense()).max() < 1e-300


def test_multidiscrete_mask_may_be_a_tuple_of_parts():
    run = npgrad.train(MultiDiscreteCards, **SHORT_MASKED_RUN)
    assert run.act(np.ones(4), action_mask=[0, 0, 1, 0, 0, 1]).tolist() == [2, 1]


def test_act_requires_a_valid_mask_for_a_masked_run(tmp_path):
    npgrad.train(Cards, out=tmp_path, **SHORT_MASKED_RUN)
    run = npgrad.load(tmp_path)
    assert run.act(np.ones(4), action_mask=[0, 0, 1, 0]) == 2
    for mask, message in [
        (None, "requires action_mask="),
        ([0] * 4, "no legal"),
        ([1], "4 entries"),
    ]:
        with pytest.raises(npgrad.InputError, match=message):
            run.act(np.ones(4), action_mask=mask)
    run = npgrad.train(partial(Cards, "observation"), **SHORT_MASKED_RUN)
    assert run.act({"hand": np.ones(4), "action_mask": np.array([0, 1, 0, 0])}) == 1


def test_missing_or_empty_mask_raises_descriptive_error():
    class NeverTerminates(Cards):
        def step(self, action):
            obs, reward, _, _, info = super().step(action)
            return obs, reward, False, False, info

    with pytest.raises(npgrad.RunError, match="no legal action"):
        npgrad.train(NeverTerminates, **SHORT_MASKED_RUN)
    with pytest.raises(npgrad.InputError, match="provides no action mask"):
        npgrad.train("CartPole-v1", **SHORT_MASKED_RUN)
    with pytest.raises(npgrad.InputError, match="Discrete or MultiDiscrete"):
        npgrad.train("Pendulum-v1", **SHORT_MASKED_RUN)


def test_unused_mask_is_reported_in_errors_and_warnings():
    with pytest.raises(npgrad.RunError, match=r"card already played.*action_mask=True"):
        npgrad.train(Cards)
    with pytest.warns(UserWarning, match="offers an action mask"):
        npgrad.train("Taxi-v4", steps=1)


def test_batched_taxi_masks_match_gymnasium():
    run, taxi = npgrad.train("Taxi-v4", action_mask=True, steps=1), gymnasium.make("Taxi-v4")
    collector = npgrad.Collector("Taxi-v4", num_envs=20, action_mask=True)
    obs = collector.collect(run.policy, run.theta, steps=5000).obs
    assert run.dynamics == "npgrad batched"
    assert np.array_equal(obs.mask, [taxi.unwrapped.action_mask(s) for s in obs.features.indices])


def test_coordinate_reads_masked_observations():
    encoder = Encoder(Discrete(4, start=1))
    obs = npgrad.Masked(encoder.encode_list([3, 1]), np.ones((2, 2), bool))
    assert encoder.coordinates()[0].read(obs).tolist() == [3, 1]


@pytest.mark.usefixtures("no_figure_layout")
def test_every_command_supports_masks_and_info_keys(tmp_path, capsys):
    env, flags = "tests.envs.fake_envs:Cards", "--action-mask --info-keys cost --steps 3000"
    for command in [
        f"train {env} {flags} --out {tmp_path} --target-return 1",
        f"eval {tmp_path} --env {env} --episodes 2",
        f"check {tmp_path} --env {env}",
        f"inspect {tmp_path} --env {env}",
        f"show {tmp_path} --env {env}",
    ]:
        assert main(command.split()) == 0, command
    assert "info_cost" in capsys.readouterr().out
    assert 3 <= npgrad.load(tmp_path).history["info_cost"][-1] <= 6


def test_comparison_summary_includes_info_keys():
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        options = SHORT_MASKED_RUN | {"info_keys": ["is_success"]}
        comparison = npgrad.compare(Cards, ["trpo"], seeds=1, executor=pool, **options)
    assert comparison.summary()["methods"][0]["info"] == {"is_success": 1}
    assert "info is_success" in str(comparison)


def test_q_critic_averages_over_legal_actions():
    run = npgrad.train(Cards, critic="q", **SHORT_MASKED_RUN)
    hand = np.ones((1, 4))
    action_values = [run.values(hand, action_mask=[mask]) for mask in np.eye(4, dtype=int)]
    probabilities = run.policy.probabilities(run.theta, hand)[0, :2]
    expected = np.average(action_values[:2], axis=0, weights=probabilities)
    assert_close(run.values(hand, action_mask=[[1, 1, 0, 0]]), expected)
    with pytest.raises(npgrad.InputError, match="requires action_mask="):
        run.values(hand)


class VectorMaskWrapper(VectorWrapper):
    """Allows card 0 only once it is the last one, although the sub-environments always do."""

    def action_masks(self):
        masks = np.array(self.unwrapped.get_attr("hand"), bool)
        masks[:, 0] &= ~masks[:, 1:].any(axis=1)
        return masks


class VectorMaskProperty(VectorMaskWrapper):
    action_masks = property(VectorMaskWrapper.action_masks)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("mask_source", ["info", "method", "none"])
@pytest.mark.parametrize("wrapper", [VectorMaskWrapper, VectorMaskProperty])
def test_outermost_vector_wrapper_provides_the_masks(wrapper, mask_source, mode):
    env = wrapper(SyncVectorEnv([partial(Cards, mask_source)] * 3, autoreset_mode=mode))
    rollout = collect(VectorWrapper(env), collector_options={"action_mask": True}, steps=90)
    assert np.count_nonzero(rollout.actions == 0) > 5
    assert rollout.terminated[rollout.actions == 0].all()


class FixedMaskEnv(gymnasium.Env):
    """Has a constant mask as an attribute, and a reward equal to the sum of the action."""

    observation_space = Box(0, 1, (1,))

    def __init__(self, action_space, mask):
        self.action_space, self.action_masks = action_space, mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        reward = np.hstack(action if isinstance(action, tuple) else [action]).sum()
        return self.reset()[0], float(reward), True, False, {}


@pytest.mark.parametrize("vector_type", [None, SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize(
    ("space", "mask", "legal_actions"),
    [
        (MultiDiscrete([3, 2]), [[1, 0, 1], [0, 1]], {(0, 1), (2, 1)}),
        (MultiDiscrete([3, 2]), [np.array([0, 0, 1]), (True, True)], {(2, 0), (2, 1)}),
        (MultiDiscrete([2, 2]), np.array([[1, 0], [1, 1]]), {(0, 0), (0, 1)}),
        (MultiBinary(3), [1, 0, 0, 1, 1, 1], {(0, 1, 0), (0, 1, 1)}),
        (Tuple([Discrete(2), MultiBinary(1)]), [0, 1, 1, 0], {(1, 0)}),
        (Tuple([Discrete(2), MultiBinary(1)]), [0, 1], {(1, 0), (1, 1)}),
    ],
)
def test_mask_attribute_allows_exactly_the_legal_actions(space, mask, legal_actions, vector_type):
    env = partial(FixedMaskEnv, space, mask)
    with closing(vector_type([env] * 2) if vector_type else env()) as instance:
        rollout = collect(instance, collector_options={"action_mask": True}, steps=60)
    assert set(map(tuple, rollout.actions.tolist())) == legal_actions


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (MultiDiscrete([3, 2]), [[1, 1], [1, 1, 1]], r"lengths \[3, 2\], got \[2, 3\]"),
        (MultiBinary(2), [1, 1], "needs 4 entries, got 2"),
        (MultiBinary(2), [1, 1, 0, 0], "no legal action"),
        (Tuple([MultiBinary(1), Discrete(2)]), [1, 0, 0, 1], "only if they follow"),
        (Discrete(2), None, "has no action mask"),
        (Discrete(2), lambda: 1 / 0, "ZeroDivisionError.*reading the action mask$"),
    ],
)
def test_invalid_mask_error_describes_the_mask(space, mask, message):
    with pytest.raises(npgrad.RunError, match=message):
        collect(FixedMaskEnv(space, mask), collector_options={"action_mask": True}, steps=1)


class BinaryMaskEnv(FixedMaskEnv):
    """Only action 0 is legal below x = 0.3, and only action 1 above x = 0.7."""

    def __init__(self):
        super().__init__(Discrete(2), None)

    def reset(self, *, seed=None, options=None):
        obs, info = super().reset(seed=seed)
        self.action_masks = [obs[0] <= 0.7, obs[0] >= 0.3]
        return obs, info

    def step(self, action):
        assert self.action_masks[action]
        return super().step(action)


@pytest.mark.parametrize(
    "options",
    [{}, {"algo": "ppo", "entropy_bonus": 0.01, "dtype": "float32"}, {"solver": "kfac"}],
    ids=str,
)
def test_one_logit_policy_trains_with_masks(options):
    run = npgrad.train(BinaryMaskEnv, one_logit=True, batch_steps=100, **SHORT_MASKED_RUN | options)
    assert np.isfinite(run.history["kl"]).all()
    assert [run.act([0.5], action_mask=mask) for mask in ([1, 1], [1, 0], [0, 1])] == [1, 0, 1]


@given(rngs)
def test_masked_bernoulli_equals_masked_softmax_over_two_actions(rng):
    binary = npgrad.Policy([npgrad.Dense(2, 1, bias=False)], npgrad.Bernoulli())
    softmax = npgrad.Policy([npgrad.Dense(2, 2, bias=False)], npgrad.Categorical(2))
    obs = npgrad.Masked(rng.normal(size=(6, 2)), np.array([[1, 0], [0, 1], [1, 1]] * 2, bool))
    thetas = rng.normal(size=(2, 2))
    softmax_thetas = np.kron(thetas, [0, 1])  # the logits (0, z)
    theta, softmax_theta, actions = thetas[0], softmax_thetas[0], binary.sample(thetas[0], obs, rng)
    assert_close(binary.probabilities(theta, obs), softmax.probabilities(softmax_theta, obs))
    assert binary.entropy(theta, obs) == pytest.approx(softmax.entropy(softmax_theta, obs))
    assert binary.kl(*thetas, obs) == pytest.approx(softmax.kl(*softmax_thetas, obs))
    expected_score = softmax.score(softmax_theta, obs, actions)[:, 1::2]
    assert_close(binary.score(theta, obs, actions), expected_score)
    expected_fisher = npgrad.Fisher(softmax, softmax_theta, obs).dense()[1::2, 1::2]
    assert_close(npgrad.Fisher(binary, theta, obs).dense(), expected_fisher)
