from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given

import npgrad
from npgrad.algorithms.regularizer import Regularizer
from npgrad.cli.main import main
from npgrad.envs.actions import compute_clipped_fraction, create_decoder, decode_action_entries
from npgrad.fisher.solvers import SOLVER_TABLE
from tests.strategies import assert_close, assert_derivative, rngs, sample_case

UNIT_BOX = Box(0, 1, (1,))
NESTED_SPACE = Dict(
    [
        ("z", Tuple([Box(-3, 7, (2,), np.int32), Discrete(3, start=-1), MultiBinary([2, 1])])),
        (
            "a",
            Dict(
                x=Box(2, np.inf, (1, 2), np.float64), n=MultiDiscrete([2, 3], np.int8, start=[5, 0])
            ),
        ),
    ]
)
SHORT_RUN = {"steps": 60, "num_envs": 2, "warmup_steps": 10, "hidden": (3,), "batch_steps": 30}


def assert_member(action, space):
    if isinstance(space, Dict):
        assert type(action) is dict
        assert action.keys() == space.keys()
        for key in space:
            assert_member(action[key], space[key])
    elif isinstance(space, Tuple):
        assert type(action) is tuple
        for item, part in zip(action, space, strict=True):
            assert_member(item, part)
    else:
        assert action.dtype == space.dtype
    assert space.contains(action)


class ActionCheckingEnv(gymnasium.Env):
    observation_space = UNIT_BOX

    def __init__(self, action_space=NESTED_SPACE):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        assert_member(action, self.action_space)
        draw = self.np_random.random(1, np.float32)
        return draw, float(draw[0]), bool(draw[0] < 0.3), False, {}


@pytest.mark.parametrize(
    "options",
    [
        *({"algo": algo} for algo in ("npg", "penalty", "ppo")),
        {"algo": "reinforce", "batch_steps": None, "episodes": 4},
        *({"solver": solver} for solver in SOLVER_TABLE),
        *({"critic": critic} for critic in ("none", "mlp", "q")),
        {"log_std": "network", "dtype": "float32", "entropy_bonus": 0.1, "squash": False},
    ],
    ids=str,
)
@pytest.mark.usefixtures("no_final_evaluation")
def test_every_method_trains_on_nested_actions(options):
    options = {name: value for name, value in (SHORT_RUN | options).items() if value is not None}
    run = npgrad.train(ActionCheckingEnv, **options)
    assert np.isfinite(run.history["kl"]).all()
    assert run.history["kl"].max() > 0
    assert_member(run.act([0.5], np.random.default_rng(0)), NESTED_SPACE)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "space",
    [
        NESTED_SPACE,
        Tuple([Discrete(3)]),
        Dict(a=MultiBinary(2), b=Discrete(2), c=Tuple([Discrete(1)])),
        Tuple([UNIT_BOX, MultiDiscrete([3], np.uint64, start=[2**60 + 1])]),
    ],
)
@pytest.mark.usefixtures("no_final_evaluation")
def test_vector_environments_receive_actions_in_their_space(space, mode):
    env = SyncVectorEnv([partial(ActionCheckingEnv, space)] * 2, autoreset_mode=mode)
    assert_member(npgrad.train(env, **SHORT_RUN).act([0.5]), space)


def test_decoder_maps_each_entry_to_its_part():
    row = np.array([[1, 2, 0, 1, 0, 1.5, 9.0, -8.0, 2.6]])  # n, z[1], z[2], x, z[0]
    batch = create_decoder(NESTED_SPACE)(row)
    assert list(batch) == ["z", "a"]
    assert list(batch["a"]) == list(NESTED_SPACE["a"])
    assert [part.tolist() for part in batch["z"]] == [[[-3, 3]], [-1], [[[1], [0]]]]
    assert batch["a"]["n"].tolist() == [[6, 2]]
    assert batch["a"]["x"].tolist() == [[[2, 9]]]
    assert decode_action_entries(row, NESTED_SPACE).tolist() == [[6, 2, 2, 9, -3, 3, -1, 1, 0]]
    assert compute_clipped_fraction(row, NESTED_SPACE) == 2 / 4


@pytest.mark.parametrize("log_std", ["free", "network"])
def test_only_box_parts_are_scaled_and_squashed(log_std):
    space = Tuple([Box(100, 300, (1,)), Discrete(2)])
    policy = npgrad.make_policy(UNIT_BOX, space, hidden=(), log_std=log_std, initial_std=0.5)
    theta = policy.init(np.random.default_rng(0))
    policy.blocks(theta)["dense0.bias"][:3] = [40, -7, 1]
    z = policy.outputs(theta, np.zeros((1, 1)))
    assert_close(z, [[40, -7, 200 + 100 * np.tanh(1), np.log(50)]])


@pytest.mark.usefixtures("no_figure_layout")
def test_saved_run_returns_same_actions_and_resumes(tmp_path):
    run, loaded = npgrad.train(ActionCheckingEnv, out=tmp_path, **SHORT_RUN), npgrad.load(tmp_path)
    first, second = (x.act([0.5], np.random.default_rng(0)) for x in (run, loaded))
    assert repr(first) == repr(second)
    assert list(second) == ["z", "a"]
    assert npgrad.train(ActionCheckingEnv, out=tmp_path, resume=True, steps=200).steps >= 200
    env = f"{__name__}:ActionCheckingEnv"
    for command in ("eval", "check", "inspect", "show"):
        assert main([command, str(tmp_path), "--env", env]) == 0


def test_loading_product_with_custom_part_requires_policy(tmp_path):
    class CustomCategorical(npgrad.Categorical):
        pass

    policy = npgrad.Policy(
        npgrad.mlp(1, (), 4), npgrad.Product([CustomCategorical(2), npgrad.Gaussian(1)])
    )
    npgrad.train(
        ActionCheckingEnv(Tuple([UNIT_BOX, Discrete(2)])), policy=policy, steps=1, out=tmp_path
    )
    with pytest.raises(npgrad.InputError, match="the custom Product with CustomCategorical"):
        npgrad.load(tmp_path)
    assert npgrad.load(tmp_path, policy=policy).act([0.5])[1] in (0, 1)


def test_incompatible_options_and_action_spaces_are_rejected():
    boxes = Dict(a=UNIT_BOX, b=Tuple([Box(-2, 2, (2,))]))
    assert_member(
        npgrad.train(partial(ActionCheckingEnv, boxes), "ddpg", **SHORT_RUN).act([0.5]), boxes
    )
    reversed_product = npgrad.Product([npgrad.Gaussian(1), npgrad.Categorical(2)])
    unsorted = Dict([("b", Discrete(2)), ("a", Discrete(2))])
    for space, options, message in [
        (NESTED_SPACE, {"algo": "ddpg"}, "no discrete part"),
        (NESTED_SPACE, {"critic": "table"}, "needs Discrete actions"),
        (boxes, {"log_barrier": 0.1}, "needs discrete actions"),
        (boxes, {"action_mask": True}, "Discrete or MultiDiscrete"),
        (unsorted, {"action_mask": True}, "sorted key"),
        (unsorted, {"squash": True}, "needs continuous"),
        (Tuple([Discrete(200)] * 2), {}, "400 discrete choices"),
        (
            Tuple([UNIT_BOX, Discrete(2)]),
            {"policy": npgrad.Policy(npgrad.mlp(1, (), 4), reversed_product)},
            "order",
        ),
    ]:
        with pytest.raises(npgrad.InputError, match=message):
            npgrad.train(ActionCheckingEnv(space), steps=1, **options)
    with pytest.raises(npgrad.InputError, match="must be integers"):
        reversed_product.validate_actions(np.array([[0.0, 0.5]]), 1)
    with pytest.raises(npgrad.InputError, match="one or more"):
        npgrad.Product([])


@given(rngs)
def test_log_barrier_covers_only_discrete_parts(rng):
    policy = npgrad.make_policy(UNIT_BOX, Tuple([UNIT_BOX, Discrete(3)]), hidden=(2,))
    (old, new), softmax = rng.normal(size=(2, 4, 5)), npgrad.Categorical(3)
    log_ratio = np.log(softmax.probabilities(new[:, :3]) / softmax.probabilities(old[:, :3]))
    before, after = (Regularizer(0, 1).value(policy.distribution, z) for z in (old, new))
    assert_close(after - before, log_ratio.mean(axis=1))
    _, theta, batch, _ = sample_case(policy, rng)
    surrogate = npgrad.Surrogate(policy, theta, batch, Regularizer(0.3, 0.7))
    assert_derivative(surrogate.gradient(), surrogate.gain, theta)


class Shop(gymnasium.Env):
    """The observed item has reward 1 at its optimal amount; any other item has at most 0.5."""

    observation_space = Discrete(3)
    action_space = Dict(amount=Box(0, 10, (1,)), item=Discrete(3, start=1))
    optimal_amounts = (2.0, 8.0, 5.0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target_item = int(self.np_random.integers(3))
        return self.target_item, {}

    def step(self, action):
        price = 1.0 if action["item"] == self.target_item + 1 else 0.5
        error = (action["amount"][0] - self.optimal_amounts[self.target_item]) / 5
        return self.target_item, price - error**2, True, False, {}


def test_train_learns_discrete_and_continuous_parts():
    run = npgrad.train(Shop, steps=8000, batch_steps=400)
    for target_item, amount in enumerate(Shop.optimal_amounts):
        action = run.act(target_item)
        assert action["item"] == target_item + 1
        assert abs(action["amount"][0] - amount) < 0.5
    assert npgrad.evaluate(run, Shop, episodes=20).mean_return > 0.99


class SoldOut(Shop):
    def action_masks(self):
        return np.arange(3) != self.target_item

    def step(self, action):
        assert action["item"] != self.target_item + 1
        return super().step(action)


@pytest.mark.parametrize("algo", ["trpo", "ppo"])
def test_mask_covers_discrete_parts(algo):
    run = npgrad.train(SoldOut, algo, action_mask=True, **SHORT_RUN)
    assert np.isfinite(run.history["kl"]).all()
    assert run.history["kl"].max() > 0
    for mask in ([0, 1, 0], (None, np.array([0, 1, 0]))):
        assert run.act(0, action_mask=mask)["item"] == 2
    with pytest.raises(npgrad.InputError, match="one array"):
        run.act(0, action_mask={"item": [0, 1, 0]})
    obs = npgrad.Masked(np.eye(3), ~np.eye(3, dtype=bool))
    assert npgrad.check_policy(run.policy, run.theta, obs)


def test_batched_env_receives_one_array_per_part():
    class Shops(npgrad.BatchedEnv):
        def start(self, count):
            return np.zeros(count, int)

        def advance(self, state, actions):
            assert_member(actions, self.action_space)
            return state.copy(), actions["item"] + 0.0, state == 0

        def observe(self, state):
            return state.copy()

    run = npgrad.train(Shops(4, None, Discrete(1), Shop.action_space), steps=400, batch_steps=100)
    assert run.act(0)["item"] == 3
