"""`from_weights` and `WeightLayout`, against a plain forward pass over the same weights."""

import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npgrad
from tests.strategies import assert_close, rngs
from tests.tensor import Tensor


def make_weights(widths, names=None, rng=None, bias=True):
    """Return a perceptron's weights in torch's layout, with a Sequential's names by default."""
    rng, weights = rng or np.random.default_rng(0), {}
    for i, name in enumerate(names or range(0, 2 * len(widths) - 2, 2)):
        weights[f"{name}.weight"] = rng.normal(size=(widths[i + 1], widths[i]))
        if bias:
            weights[f"{name}.bias"] = rng.normal(size=widths[i + 1])
    return weights


def compute_outputs(weights, names, obs):
    for i, name in enumerate(names):
        obs = np.tanh(obs) if i else obs
        obs = obs @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)
    return obs


@given(rngs, st.lists(st.integers(2, 4), min_size=2, max_size=8), st.booleans(), st.booleans())
def test_outputs_match_the_perceptron_for_any_key_order(rng, widths, bias, in_out):
    weights, obs = make_weights(widths, rng=rng, bias=bias), rng.normal(size=(3, widths[0]))
    tensors = {key: Tensor(weights[key].T if in_out else weights[key]) for key in weights}
    tensors = {str(key): tensors[key] for key in rng.permutation(list(tensors))}
    policy, theta = npgrad.from_weights(tensors, "tanh", matrices="in_out" if in_out else "out_in")
    assert isinstance(policy.distribution, npgrad.Categorical)
    assert_close(
        policy.outputs(theta, obs), compute_outputs(weights, range(0, 2 * len(widths) - 2, 2), obs)
    )


@pytest.mark.parametrize("shape", [(2,), (1, 2), (2, 1)])
@pytest.mark.parametrize("key", ["log_std", "actor_logstd", "sigma_param"])
def test_log_std_key_selects_a_gaussian(key, shape):
    weights = {key: np.reshape([-1.0, 0.5], shape), **make_weights([3, 5, 5, 2], "cab")}
    options = {"log_std": key} if key == "sigma_param" else {}
    policy, theta = npgrad.from_weights(weights, "tanh", **options)
    obs = np.ones((1, 3))
    assert isinstance(policy.distribution, npgrad.Gaussian)
    assert_close(policy.outputs(theta, obs)[0], [*compute_outputs(weights, "cab", obs)[0], -1, 0.5])


def test_version_suffix_is_not_mistaken_for_a_critic():
    weights, obs = make_weights([3, 2], ["actor_v2"]), np.ones((1, 3))
    policy, theta = npgrad.from_weights(weights, "tanh")
    assert_close(policy.outputs(theta, obs), compute_outputs(weights, ["actor_v2"], obs))


def test_order_resolves_ambiguous_shapes():
    weights, obs = make_weights([3, 5, 5, 5, 2], "abcd"), np.ones((1, 3))
    policy, theta = npgrad.from_weights(weights, npgrad.Tanh, order=list("acbd"))
    assert_close(policy.outputs(theta, obs), compute_outputs(weights, "acbd", obs))


def test_layout_converts_a_gradient_to_and_from_every_form():
    weights = {"log_std": np.zeros((1, 2)), **make_weights([3, 4, 2])}
    layout, (policy, theta) = npgrad.WeightLayout(weights), npgrad.from_weights(weights, "tanh")
    obs, action = np.array([[0.3, -0.2, 0.1]]), np.ones((1, 2))

    def compute_log_prob(w):
        noise = (action - compute_outputs(w, [0, 2], obs)) / np.exp(w["log_std"])
        return -(noise**2 / 2 + w["log_std"]).sum()

    numerical, _ = npgrad.numerical_gradient(compute_log_prob, weights)
    analytic = policy.score(theta, obs, action)[0]
    flat = np.concatenate([numerical[key].ravel() for key in weights])
    tensors = [Tensor(numerical[key]) for key in weights]
    for form in (dict(reversed(numerical.items())), tensors, iter(tensors), flat, Tensor(flat)):
        np.testing.assert_allclose(layout.to_theta(form), analytic, atol=1e-6)
    np.testing.assert_allclose(layout.to_flat(analytic), flat, atol=1e-6)
    for key, part in zip(weights, layout.to_list(analytic), strict=True):
        np.testing.assert_allclose(part, numerical[key], atol=1e-6)
        assert np.array_equal(layout.to_mapping(theta)[key], weights[key])


def test_theta_is_a_copy_in_the_weights_precision():
    weights = {key: value.astype(np.float32) for key, value in make_weights([3, 2]).items()}
    theta = npgrad.from_weights(weights, "relu")[1]
    assert theta.dtype == np.float32
    assert not any(np.shares_memory(theta, value) for value in weights.values())


ACTOR = make_weights([3, 5, 2])
REJECTED_WEIGHTS = [
    (make_weights([3, 3, 3]), "fit both"),
    (make_weights([3, 5, 3], bias=False), "fit both"),
    ({key: value.T for key, value in ACTOR.items()}, "not torch's"),
    (make_weights([3, 5, 5, 5, 2], "abcd"), "order="),
    (ACTOR | make_weights([3, 5, 1], ["v.0", "v.2"]), "critic"),
    (ACTOR | make_weights([3, 5, 1], ["other.0", "other.2"]), "one chain"),
    (ACTOR | make_weights([2, 2], ["value_net"]), "critic"),
    (make_weights([3, 5, 5, 1], ["trunk", "pi", "v"]), "critic"),
    (make_weights([3, 5, 5, 1], ["trunk", "pi", "out"]), r"distribution=npgrad.Bernoulli\(\)"),
    (make_weights([3, 5, 2], ["fc", "mu"]), "add its log σ"),
    (ACTOR | make_weights([5, 2], ["log_std"]), "depends on the state; pass distribution="),
    (ACTOR | make_weights([5, 2], ["other"]), "one chain"),
    (ACTOR | {"1.weight": np.ones(5), "1.bias": np.ones(5)}, "normalization"),
    (ACTOR | {"obs_mean": np.ones(3)}, "buffers"),
    (ACTOR | {"std": np.ones(2)}, "log_std='std'"),
    (ACTOR | {"log_var": np.ones(2)}, "log-variance"),
    (ACTOR | {"log_std": np.ones(1)}, "one log σ for each"),
    (ACTOR | {"log_std": np.ones((5, 2))}, "one log σ for each"),
    (ACTOR | {"log_std": np.ones(2), "old.log_std": np.ones(2)}, "one policy"),
    (ACTOR | {"4.bias": np.ones(2)}, "no matching weight"),
    (ACTOR | {"2.bias": [np.nan, 0]}, "NaN"),
    (ACTOR | {"2.bias": "text"}, "real numbers"),
    (ACTOR | {"2/bias": np.ones(2)}, "duplicates"),
    (ACTOR | {"4.kernel": np.ones((2, 2))}, "both weight and kernel"),
    (ACTOR | {"tanh_scale": np.ones(2)}, "tanh_shift"),
    (ACTOR | {"tanh_scale": np.ones(3), "tanh_shift": np.ones(3)}, "tanh_scale has shape"),
    (ACTOR | {"fc.w": np.ones((2, 2))}, "not supported$"),
    ({"actor": ACTOR, "critic": make_weights([3, 1])}, "critic"),
    *(
        (make_weights([1, 5, 2], ["pi.0", "pi.2"]) | make_weights([1, 5, 1], names), "critic")
        for names in (["v.v_net.0", "v.v_net.2"], ["baseline.0", "baseline.2"], ["b1", "b2"])
    ),
    *(
        (make_weights([5, 2], ["head"]) | {key: np.eye(5)}, "embedding")
        for key in ("embed.weight", "stateEmbedding.weight", "Embed_0.embedding")
    ),
    # A search over all permutations of these layers would not terminate.
    *(
        (make_weights(widths, string.ascii_letters[22 : 21 + len(widths)]) | extra, message)
        for widths, extra, message in [
            ([4] * 13, make_weights([7, 9], ["head"]), "one chain"),
            ([3, *[4] * 12, *[5] * 7, 2], make_weights([4, 9], ["head"]), "one chain"),
            ([3, *[4] * 18, 2], {}, "order="),
        ]
    ),
    (list(ACTOR.values()), "state_dict"),
    ({}, "no matrix"),
]


@pytest.mark.parametrize(("weights", "message"), REJECTED_WEIGHTS)
def test_ambiguous_or_unsupported_weights_raise_with_the_cause(weights, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.from_weights(weights, "tanh")


@pytest.mark.parametrize(
    "option",
    [{"activation": x} for x in ("gelu", np.tanh, dict, None)]
    + [{"log_std": "s"}, {"order": ["0"]}, {"matrices": "torch"}]
    + [{"distribution": x} for x in ("bernoulli", npgrad.Bernoulli, npgrad.Bernoulli(3))],
)
def test_invalid_option_raises_with_its_name(option):
    with pytest.raises(npgrad.InputError, match=f"{next(iter(option))} must"):
        npgrad.from_weights(ACTOR, **{"activation": "tanh"} | option)


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (np.ones(3), "shape"),
        ([value.T for value in ACTOR.values()], "'0.weight' has shape"),
        ([None] * 4, "'0.weight' must be"),
        ([np.ones(3)], "1 items"),
        ({"0.weight": 1}, "keys differ"),
    ],
)
def test_to_theta_rejects_a_vector_of_another_layout(vector, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.WeightLayout(ACTOR).to_theta(vector)


POLICY, THETA = npgrad.from_weights(ACTOR, "tanh")
BATCH = npgrad.Batch(np.eye(3), [0, 1, 0], [1, -1, 2])
THETA_CONSUMERS = {
    "blocks": POLICY.blocks,
    "bind": POLICY.bind,
    "kl": lambda theta: POLICY.kl(THETA, theta, BATCH.obs),
    "policy_gradient": lambda theta: npgrad.policy_gradient(POLICY, theta, BATCH),
    "Fisher": lambda theta: npgrad.Fisher(POLICY, theta, BATCH.obs),
    "surrogate": lambda theta: npgrad.surrogate(POLICY, THETA, theta, BATCH),
    "train": lambda theta: npgrad.train("CartPole-v1", policy=POLICY, theta=theta),
    "check_policy": lambda theta: npgrad.check_policy(POLICY, theta),
    "inspect_update": lambda theta: npgrad.inspect_update(POLICY, theta, BATCH),
    "theta_new": lambda theta: npgrad.inspect_update(POLICY, THETA, BATCH, theta_new=theta),
    "trpo_step": lambda theta: npgrad.trpo_step(POLICY, theta, BATCH),
}


@pytest.mark.parametrize("theta", [ACTOR, Tensor(THETA)], ids=["dict", "tensor"])
@pytest.mark.parametrize("consumer", THETA_CONSUMERS)
def test_foreign_theta_raises_with_advice_to_use_from_weights(consumer, theta):
    with pytest.raises(npgrad.InputError, match="from_weights"):
        THETA_CONSUMERS[consumer](theta)


@pytest.mark.parametrize(
    ("distribution", "action", "compute_log_prob"),
    [
        (npgrad.Bernoulli(), 1, lambda z: -np.log1p(np.exp(-z[0]))),
        (npgrad.Bernoulli(2), [1, 0], lambda z: -np.log1p(np.exp([-z[0], z[1]])).sum()),
        (
            npgrad.MultiCategorical([2, 3]),
            [1, 2],
            lambda z: z[1] + z[4] - np.log(np.exp(z[:2]).sum() * np.exp(z[2:]).sum()),
        ),
        (
            npgrad.Gaussian(1),
            [0.5],
            lambda z: -(((0.5 - z[0]) / np.exp(z[1])) ** 2 + np.log(2 * np.pi)) / 2 - z[1],
        ),
    ],
)
def test_distribution_argument_interprets_the_outputs(distribution, action, compute_log_prob):
    weights, obs = make_weights([3, 4, distribution.size]), np.ones((1, 3))
    policy, theta = npgrad.from_weights(weights, "tanh", distribution=distribution)
    expected = compute_log_prob(compute_outputs(weights, [0, 2], obs)[0])
    assert_close(policy.log_prob(theta, obs, [action]), [expected])


@pytest.mark.parametrize(
    ("head", "options"), [("fc_logstd", {}), ("log_std_layer", {"log_std": "log_std_layer"})]
)
def test_second_head_gives_a_state_dependent_log_std(head, options):
    weights = make_weights([4, 2], [head]) | make_weights([3, 4, 2], ["trunk", "mu"])
    options, obs = options | {"distribution": npgrad.Gaussian(2)}, np.eye(3)
    policy, theta = npgrad.from_weights(weights, "tanh", **options)
    expected = [compute_outputs(weights, ["trunk", name], obs) for name in ("mu", head)]
    assert_close(policy.outputs(theta, obs), np.hstack(expected))
    for key, array in npgrad.WeightLayout(weights, **options).to_mapping(theta).items():
        assert np.array_equal(array, weights[key])


def test_log_std_vector_extends_the_outputs_of_a_product():
    weights, obs = make_weights([4, 3]) | {"log_std": [-1.0]}, np.ones((1, 4))
    product = npgrad.Product([npgrad.Categorical(2), npgrad.Gaussian(1)])
    policy, theta = npgrad.from_weights(weights, "tanh", distribution=product)
    assert_close(policy.outputs(theta, obs)[0], [*compute_outputs(weights, [0], obs)[0], -1])


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ({"log_std": np.ones(2)}, {"distribution": npgrad.Categorical(4)}, "must be a Gaussian"),
        (make_weights([5, 2], ["s"]), {"log_std": "s"}, "also pass distribution="),
        (make_weights([5, 2], ["logvar"]), {"distribution": npgrad.Gaussian(2)}, "log_std="),
        (make_weights([3, 2], ["log_std"]), {"distribution": npgrad.Gaussian(2)}, "head for log"),
    ],
)
def test_log_std_that_does_not_fit_the_distribution_raises(extra, options, message):
    with pytest.raises(npgrad.InputError, match=message):
        npgrad.from_weights(ACTOR | extra, "tanh", **options)


@pytest.mark.parametrize(
    ("names", "key_format"),
    [
        (["Dense_0", "Dense_1", "Dense_2"], "{}.{}"),
        (["Dense_0", "Dense_1", "Dense_2"], None),
        (["dense", "dense_1", "dense_2"], "{}/{}:0"),
        (["dense", "dense_1", "dense_2"], "sequential/{}/{}"),
    ],
)
def test_square_flax_and_keras_kernels_are_read_as_in_out(names, key_format):
    weights, obs = make_weights([3, 3, 3, 3], names), np.eye(3)
    layers = {
        name: {"kernel": weights[f"{name}.weight"].T, "bias": weights[f"{name}.bias"]}
        for name in reversed(names)
    }
    kernels = {"params": layers}
    if key_format:
        kernels = {key_format.format(n, role): x for n in layers for role, x in layers[n].items()}
    policy, theta = npgrad.from_weights(kernels, "tanh")
    assert_close(policy.outputs(theta, obs), compute_outputs(weights, names, obs))


def test_batch_accepts_tensors_that_require_grad():
    arrays = {
        "obs": np.eye(2),
        "actions": [1, 0],
        "advantages": [2.0, -1.0],
        "weights": [0.25, 0.75],
        "scale": 3.0,
    }
    batch = npgrad.Batch(**{name: Tensor(array) for name, array in arrays.items()})
    for name, array in arrays.items():
        assert np.array_equal(getattr(batch, name), array)
