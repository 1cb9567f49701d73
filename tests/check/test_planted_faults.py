"""An error of 0.1% in any one analytic rule fails the rows that are named after that rule."""

import sys

import numpy as np
import pytest

import npgrad
from npgrad.algorithms.ppo import PPO
from npgrad.check import check_distribution, check_layer, check_package, check_policy, objectives
from npgrad.check.policies import check_policy_derivatives, sample_generic_theta
from npgrad.check.suite import DISTRIBUTIONS, LAYERS, POLICIES, WIDTH, check_exact
from npgrad.exact.mdp import TabularMDP
from npgrad.exact.regulator import Regulator
from npgrad.nn.network import Trace

OBS = np.random.default_rng(0).normal(size=(16, WIDTH))


def inject_fault(monkeypatch, owner, rule, corrupt=lambda result: 1.001 * result):
    original = getattr(owner, rule)
    monkeypatch.setattr(owner, rule, lambda *arguments: corrupt(original(*arguments)))


def get_failed_names(report):
    return {row.name for row in report.failures}


def get_test_id(value):
    return value if isinstance(value, str) else type(value).__name__


def iter_builtin_subclasses(base):
    for cls in base.__subclasses__():
        module = cls.__module__  # a doctest's class names the module, but is not in it
        if module.startswith("npgrad.") and hasattr(sys.modules[module], cls.__name__):
            yield from [] if cls is npgrad.Activation else [cls]
            yield from iter_builtin_subclasses(cls)


def test_check_package_passes_and_covers_every_class():
    report = check_package()
    assert report, report
    assert set(map(type, LAYERS)) == set(iter_builtin_subclasses(npgrad.Layer))
    assert set(map(type, DISTRIBUTIONS)) == set(iter_builtin_subclasses(npgrad.Distribution))


@pytest.mark.parametrize("rule", ["backward", "tangent"])
@pytest.mark.parametrize("layer", LAYERS, ids=get_test_id)
def test_layer_rule_fault_is_detected(monkeypatch, layer, rule):
    inject_fault(monkeypatch, type(layer), rule)
    assert get_failed_names(check_layer(layer, WIDTH)) == {f"{layer.name}: {rule}"}


@pytest.mark.parametrize("layer", [x for x in LAYERS if hasattr(x, "slope")], ids=get_test_id)
def test_activation_derivative_fault_is_detected(monkeypatch, layer):
    inject_fault(monkeypatch, type(layer), "slope")
    assert get_failed_names(check_layer(layer)) == {
        f"{layer.name}: backward",
        f"{layer.name}: tangent",
    }


@pytest.mark.parametrize(
    ("layer", "key"), [(layer, key) for layer in LAYERS for key in layer.shapes()], ids=get_test_id
)
def test_parameter_rule_fault_is_detected(monkeypatch, layer, key):
    cls = type(layer)
    with monkeypatch.context() as patch:
        inject_fault(
            patch, cls, "block_backward", lambda f: f | {key: (*f[key][:-1], 1.001 * f[key][-1])}
        )
        assert get_failed_names(check_layer(layer, WIDTH)) == {
            f"{layer.name}: block_backward: {key}"
        }
    original = cls.block_tangent
    monkeypatch.setattr(
        cls,
        "block_tangent",
        lambda *args: original(*args[:3], args[3] | {key: 1.001 * args[3][key]}),
    )
    assert get_failed_names(check_layer(layer, WIDTH)) == {f"{layer.name}: block_tangent: {key}"}


@pytest.mark.parametrize("rule", ["score", "kl_gradient", "entropy_gradient", "fisher_root"])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS, ids=get_test_id)
def test_distribution_method_fault_is_detected(monkeypatch, distribution, rule):
    inject_fault(monkeypatch, type(distribution), rule)
    (name,) = get_failed_names(check_distribution(distribution))
    assert name.startswith(f"{get_test_id(distribution).lower()}: {rule}")


@pytest.mark.parametrize("distribution", DISTRIBUTIONS, ids=get_test_id)
def test_reversed_kl_is_detected(monkeypatch, distribution):
    original = type(distribution).kl
    monkeypatch.setattr(type(distribution), "kl", lambda self, old, new: original(self, new, old))
    assert any(
        "kl = E log ratio" in name for name in get_failed_names(check_distribution(distribution))
    )


@pytest.mark.parametrize(
    ("owner", "rule", "row"),
    [
        (Trace, "sample_gradients", "score: dense0.weight"),
        (Trace, "gradient", "policy gradient"),
        (Trace, "tangent", "Fisher: vᵀFv = Hessian of the KL"),
        (npgrad.Surrogate, "gradient", "policy gradient"),
        (npgrad.Fisher, "root_product", "Fisher: vᵀFv = Hessian of the KL"),
        (npgrad.Fisher, "root_transposed_product", "Fisher: product"),
        (npgrad.Fisher, "diagonal", "Fisher: diagonal"),
        (npgrad.Fisher, "dense", "Fisher: dense"),
    ],
)
def test_chain_rule_or_fisher_fault_is_detected(monkeypatch, owner, rule, row):
    policy, rng = POLICIES["gaussian policy"], np.random.default_rng(0)
    inject_fault(monkeypatch, owner, rule)
    assert row in get_failed_names(
        check_policy_derivatives(policy, sample_generic_theta(policy.network, rng), OBS, rng)
    )


@pytest.mark.parametrize(
    ("owner", "rule", "rows"),
    [
        (PPO, "gradient", {"ppo: clip", "ppo: entropy bonus", "ppo: KL penalty"}),
        (npgrad.Penalty, "gradient", {"penalty: mean KL", "penalty: max KL"}),
        (objectives, "actor_gradient", {"ddpg: actor"}),
        (Trace, "input_gradient", {"ddpg: actor"}),
        (objectives, "compute_fit_gradient", {"critic: squared error"}),
    ],
)
def test_objective_gradient_fault_is_detected(monkeypatch, owner, rule, rows):
    inject_fault(monkeypatch, owner, rule)
    rng = np.random.default_rng(0)
    assert (
        get_failed_names(objectives.check_objectives(POLICIES["gaussian policy"], OBS, rng)) == rows
    )


@pytest.mark.parametrize(
    ("owner", "rows"),
    [(TabularMDP, {"discounted", "finite horizon", "average reward"}), (Regulator, {"regulator"})],
)
def test_exact_gradient_fault_is_detected(monkeypatch, owner, rows):
    inject_fault(monkeypatch, owner, "gradient")
    assert get_failed_names(check_exact(np.random.default_rng(0))) == {
        f"exact: {row}" for row in rows
    }


def test_missing_ppo_clipping_is_detected(monkeypatch):
    original = PPO.gradient
    monkeypatch.setattr(
        PPO, "gradient", lambda _, *arguments: original(PPO(kl_target=1), *arguments)
    )
    rng = np.random.default_rng(0)
    assert "ppo: clip" in get_failed_names(
        objectives.check_objectives(POLICIES["gaussian policy"], OBS, rng)
    )


def test_check_policy_names_the_faulty_layer_and_upstream_blocks(monkeypatch):
    inject_fault(monkeypatch, npgrad.LayerNorm, "backward")
    names = get_failed_names(check_policy(POLICIES["softmax policy"]))
    assert {"layernorm0: backward", "score: dense0.weight", "score: dense0.bias"} <= names
    assert not any("dense1" in name or name.startswith("dense0") for name in names)
