"""GAE, discounted sums, standardization, and the validation of a Batch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from npgrad.estimation.returns import discounted_sums, explained_variance, standardize
from tests.strategies import assert_close, rngs
from tests.tensor import Tensor


def create_rollout(rewards, terminated, truncated):
    obs = np.zeros((len(rewards), 1))
    flags = np.array(terminated, bool), np.array(truncated, bool)
    return npgrad.Rollout(obs, obs[:, 0], np.array(rewards, float), obs, *flags)


def test_gae_stops_at_episode_boundaries():
    rollout = create_rollout([1, 2, 4, 8], [0, 1, 0, 1], [0, 0, 0, 0])
    assert npgrad.gae(rollout, np.zeros(4), np.zeros(4), 1, 1).tolist() == [3, 2, 12, 8]


def test_gae_bootstraps_at_truncation():
    rollout, values = create_rollout([1] * 10, [0] * 10, [0, 0, 0, 0, 1] * 2), np.full(10, 10.0)
    assert not npgrad.gae(rollout, values, values, 0.9, 0.95).any()


def test_termination_takes_precedence_over_truncation():
    assert npgrad.gae(create_rollout([1], [1], [1]), np.zeros(1), np.full(1, 10.0), 0.9, 1) == [1]


def test_gae_rejects_column_vector_of_values():
    with pytest.raises(npgrad.InputError, match="values has shape"):
        npgrad.gae(create_rollout([1, 1], [0, 1], [0, 0]), np.zeros((2, 1)), np.zeros(2), 1, 1)


@given(rngs, st.integers(1, 70), st.floats(0, 1), st.floats(0, 1))
def test_gae_matches_explicit_sum(rng, length, gamma, gae_lambda):
    rollout = create_rollout(rng.normal(size=length), *(rng.random((2, length)) < 0.05))
    values, next_values = rng.normal(size=(2, length))
    errors = rollout.rewards + gamma * next_values * ~rollout.terminated - values
    expected = np.zeros(length)
    for t in range(length):
        for k in range(t, length):
            expected[t] += (gamma * gae_lambda) ** (k - t) * errors[k]
            if rollout.ends[k]:
                break
    assert_close(npgrad.gae(rollout, values, next_values, gamma, gae_lambda), expected)


@given(rngs, st.integers(1, 20), st.integers(1, 3))
def test_gae_treats_each_tensor_column_as_a_rollout(rng, length, num_envs):
    rewards, values, next_values = arrays = rng.normal(size=(3, length, num_envs))
    terminated, truncated = 1.0 * (rng.random((2, length, num_envs)) < 0.2)
    batched = npgrad.gae(
        *map(Tensor, arrays), 0.9, 0.8, terminated=Tensor(terminated), truncated=truncated
    )
    for env in range(num_envs):
        rollout = create_rollout(rewards[:, env], terminated[:, env], truncated[:, env])
        single = npgrad.gae(rollout, values[:, env], next_values[:, env], 0.9, 0.8)
        assert_close(batched[:, env], single)


@pytest.mark.parametrize(
    ("rewards", "flags", "reason"),
    [
        ([1, 1], {"terminated": [0, 1]}, "pass truncated="),
        ([1, 1], {"terminated": [0, 0.99], "truncated": [0, 0]}, "only true and false"),
        ([1, 1], {"terminated": [[0], [1]], "truncated": [0, 0]}, "terminated has shape"),
        (np.ones((2, 1, 1)), {}, "rewards has shape"),
        (create_rollout([1, 1], [0, 1], [0, 0]), {"terminated": [0, 0]}, "its own"),
    ],
)
def test_gae_rejects_invalid_arrays(rewards, flags, reason):
    with pytest.raises(npgrad.InputError, match=reason):
        npgrad.gae(rewards, [0, 0], [0, 0], 1, 1, **flags)


@given(rngs, st.sampled_from([1e-200, 1e-12, 1, 1e200]))
def test_standardize_is_scale_invariant(rng, scale):
    x = rng.normal(size=9)
    assert_close(standardize(scale * x), (x - x.mean()) / x.std())


def test_standardize_does_not_amplify_rounding_error():
    assert not standardize(np.array([0.1 + 0.2, 0.3, 0.3])).any()
    assert not standardize(np.array([1e-14, -1e-14]), magnitude=100).any()


def test_standardize_uses_relative_tolerance():
    for sign in (1, -1):
        assert not standardize(sign * np.array([1, 1 + 1e-15])).any()
        assert standardize(sign * np.array([1, 1 + 1e-12])).tolist() == pytest.approx(
            [-sign, sign], 1e-3
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"obs": [[np.nan]]}, "obs contains NaN"), ({"advantages": [1, 2]}, "advantages has shape")],
)
def test_batch_rejects_invalid_arrays(change, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.Batch(**{"obs": [[0]], "actions": [0], "advantages": [1]} | change)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_standardize_tolerance_is_256_epsilons(dtype):
    limit = 256 * np.finfo(dtype).eps
    assert not standardize(np.array([0, limit], dtype), magnitude=1).any()
    assert standardize(np.array([0, 1.001 * limit], dtype), magnitude=1).tolist() == [-1, 1]


def test_batch_converts_integer_advantages_and_defaults_to_scale_1():
    batch = npgrad.Batch([[0], [1]], [0, 1], [3, -2])
    assert (batch.advantages.dtype, batch.advantages.tolist(), batch.scale) == (float, [3, -2], 1)


@given(rngs)
def test_discounted_sums_treats_columns_independently(rng):
    x, ends = rng.normal(size=(9, 3)), rng.random(9) < 0.2
    expected = np.transpose([discounted_sums(column, 0.8, ends) for column in x.T])
    assert_close(discounted_sums(x, 0.8, ends), expected)


def test_explained_variance_is_defined_for_tiny_targets():
    targets = np.array([1e-200, 3e-200])
    assert explained_variance(targets, targets / 2) == pytest.approx(0.75)
