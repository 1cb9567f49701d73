import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given

import npgrad
from npgrad.envs.observations import Encoder
from npgrad.policies.normalizer import Normalizer
from tests.envs.fake_envs import Noise
from tests.strategies import assert_close, rngs

LEAF_SPACES = [
    spaces.Box(-1, 1, (3,)),
    spaces.Box(-np.inf, np.inf, (2, 2), np.float64),
    spaces.Box(0, np.inf, ()),
    spaces.Box(-3, 7, (2,), np.int32),
    spaces.Box(0, 255, (1,), np.uint8),
    spaces.Discrete(3, start=-1),
    spaces.Discrete(1),
    spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[0, -2], [5, 0]]),
    spaces.MultiDiscrete([3, 2], np.int8),
    spaces.MultiBinary(3),
    spaces.MultiBinary([2, 2]),
]
NESTED_SPACE = spaces.Dict(
    a=spaces.Tuple([LEAF_SPACES[0], LEAF_SPACES[5]]), b=spaces.Dict(c=LEAF_SPACES[7])
)


@pytest.mark.parametrize("space", [*LEAF_SPACES, NESTED_SPACE])
def test_encoder_matches_gymnasium_flatten(space):
    space.seed(0)
    samples = [space.sample() for _ in range(5)]
    assert np.array_equal(
        np.asarray(Encoder(space).encode_list(samples)), [spaces.flatten(space, s) for s in samples]
    )


@pytest.mark.filterwarnings("ignore:.*Casting input x")  # Gymnasium warns about a Box of shape ()
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("observations", "actions"),
    [*zip(LEAF_SPACES, LEAF_SPACES, strict=True), (NESTED_SPACE, LEAF_SPACES[0])],
)
def test_every_space_trains_and_acts(observations, actions, mode):
    env = SyncVectorEnv([lambda: Noise(observations, actions)] * 2, autoreset_mode=mode)
    run = npgrad.train(env, steps=60, batch_steps=20, warmup_steps=10)
    assert run.steps >= 60
    assert actions.contains(run.act(observations.sample()))


def test_encoder_ignores_dict_key_order():
    pairs, sample = [("b", LEAF_SPACES[5]), ("a", LEAF_SPACES[9])], {"a": [1, 1, 0], "b": 0}
    one, other = (Encoder(spaces.Dict(p)).encode_list([sample]) for p in (pairs, pairs[::-1]))
    assert one.tolist() == other.tolist() == [[1, 1, 0, 0, 1, 0]]


@pytest.mark.parametrize("observation", [-2, 2, [0, 1], 0.5])
def test_observation_outside_its_space_is_rejected(observation):
    with pytest.raises(npgrad.InputError, match="Discrete"):
        Encoder(LEAF_SPACES[5]).encode_any([observation])


def test_unsupported_spaces_are_rejected_by_name():
    with pytest.raises(npgrad.InputError, match=r"observation\[0\] is a Text"):
        npgrad.make_policy(spaces.Tuple([spaces.Text(3)]), LEAF_SPACES[0])
    with pytest.raises(npgrad.InputError, match=r"Text actions.*action\['a'\]\[0\]"):
        npgrad.make_policy(LEAF_SPACES[0], spaces.Dict(a=spaces.Tuple([spaces.Text(3)])))
    with pytest.raises(npgrad.InputError, match="empty"):
        npgrad.make_policy(LEAF_SPACES[0], spaces.Tuple([]))


@pytest.mark.parametrize("log_std", ["free", "network"])
def test_initial_gaussian_policy_is_centered_and_scaled_to_bounds(log_std):
    policy = npgrad.make_policy(
        LEAF_SPACES[0], spaces.Box(100, 300, (1,)), log_std=log_std, initial_std=0.5
    )
    z = policy.outputs(policy.init(np.random.default_rng(0)), np.zeros((1, 3)))
    assert_close(z, [[200, np.log(50)]])


@given(rngs)
def test_normalizer_statistics_match_those_of_all_data(rng):
    data = rng.normal([1e6, 0, 0.1, 5], [1, 1e-6, 0, 1], (30, 4))
    normalizer = Normalizer.identity(np.array([True, True, True, False]))
    for chunk in np.split(data, [5, 20]):
        before = normalizer(data)
        change = normalizer.compute_input_change(normalizer := normalizer.with_observations(chunk))
        assert_close(change.scale * normalizer(data) + change.shift, before, 1e-8)
    varying = data[:, :2]
    assert_close(normalizer(data)[:, :2], (varying - varying.mean(0)) / varying.std(0), 1e-8)
    assert np.abs(normalizer(data)[:, 2]).max() < 1e-15  # a constant feature is not amplified
    assert np.array_equal(normalizer(data)[:, 3], data[:, 3])


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(2, 2, (1,)),
        spaces.Box(3, 3, (2, 2), int),
        spaces.Dict(a=spaces.Box(0, 0, (2,)), b=spaces.Discrete(1)),
    ],
)
def test_box_action_space_with_one_action_is_rejected(space):
    with pytest.raises(npgrad.InputError, match="low = high in every Box entry"):
        npgrad.train(Noise(LEAF_SPACES[0], space))


def test_constant_box_beside_a_discrete_part_is_accepted():
    space = spaces.Tuple([spaces.Box(2, 2, (1,)), spaces.Discrete(2)])
    assert npgrad.make_policy(LEAF_SPACES[0], space).distribution.action_shape == (2,)
