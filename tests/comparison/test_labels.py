"""Long SPECs are shortened for display, and methods can be named."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import npgrad
from npgrad.comparison.labels import abbreviate_names
from npgrad.comparison.specs import parse_specs
from npgrad.plots.style import import_pyplot

LONG_SETTINGS = "hidden=4,4:batch_steps=50:warmup_steps=10:num_envs=2"


@pytest.mark.parametrize(
    ("specs", "labels", "omitted"),
    [
        ("npg:solver=cg npg:solver=inverse trpo:gamma=1", None, []),
        (
            f"trpo:{LONG_SETTINGS} trpo:gamma=1:{LONG_SETTINGS} ppo",
            "trpo trpo:gamma=1 ppo",
            [f"trpo:{LONG_SETTINGS}"],
        ),
        (f"npg:{LONG_SETTINGS} ppo", "npg ppo", [f"npg:{LONG_SETTINGS}"]),
        (f"trpo trpo:{LONG_SETTINGS}", "trpo trpo_#2", [f"trpo #2:{LONG_SETTINGS}"]),
        ("ppo:clip=1:gamma=1 ppo:gamma=1:clip=1", "ppo_#1 ppo_#2", ["ppo:clip=1:gamma=1"]),
        (f"trpo:{LONG_SETTINGS}:label=mine trpo:label={'x' * 50}", f"mine {'x' * 50}", []),
    ],
)
def test_abbreviated_names_keep_differences_and_list_omissions(specs, labels, omitted):
    short, notes = abbreviate_names({method.label: method.name for method in parse_specs(specs)})
    assert [str(x).replace(" ", "_") for x in short.values()] == (labels or specs).split()
    assert list(map(str, notes)) == omitted


@pytest.mark.parametrize("specs", ["trpo:label=", "label=a", "trpo:label=a:label=b"])
def test_empty_or_repeated_label_raises(specs):
    with pytest.raises(npgrad.InputError, match="cannot parse"):
        parse_specs(specs)


def test_display_uses_short_names_and_results_use_full_labels():
    specs = [
        f"npg:{LONG_SETTINGS}:solver=cg",
        f"npg:{LONG_SETTINGS}:solver=inverse",
        f"ppo:{LONG_SETTINGS}:gamma=0.9:label=a",
    ]
    with ThreadPoolExecutor(1) as pool:
        result = npgrad.compare("CartPole-v1", specs, seeds=1, steps=1, executor=pool)
    assert [method["method"] for method in result.summary()["methods"]] == [*specs[:2], "a"]
    assert result.run(specs[1], 0).options["solver"] == "inverse"
    assert str(result).count("batch_steps=50") == 1
    assert max(map(len, str(result).splitlines())) <= 100
    ax = npgrad.plot(result, "return")
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend[:-1] == ["NPG, conjugate gradient", "NPG, explicit inverse", "a"]
    assert legend[-1] == "final return (evaluation)"
    notes = ax.figure.get_supxlabel().replace("\n", " ")
    assert "hidden layers = 4,4" in notes
    assert "γ = 0.9 for a." in notes
    import_pyplot().close("all")
