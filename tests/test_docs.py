"""The docs' examples and the example scripts run, and every link has a target."""

import importlib.util
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import npgrad
from npgrad.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SCRIPTS = sorted(ROOT.glob("scripts/*.py"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
# Appended to each documented command, to reduce its size.
SIZE_OVERRIDES = {
    "train": "--steps 6000",
    "compare": "--steps 1 --seeds 2 --workers 1",
    "eval": "--episodes 1",
}


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def iterate_commands(page):
    for line in "".join(find_code_blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program in ("npgrad", "scripts/run"):
            seed_override = ["--seeds", "1"] * ("--grid" in arguments)
            yield [*arguments, *SIZE_OVERRIDES.get(arguments[0], "").split(), *seed_override]


def run_script(script, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [str(script), *arguments])
        runpy.run_path(str(script), run_name="__main__")


@each_page
def test_page_examples_run_without_error(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Figures are built, and saved blank. The tests of the plots and commands render them.
    monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)
    namespace = {"__name__": "__main__"}
    has_bench_extra = all(map(importlib.util.find_spec, ["torch", "jax"]))
    for block in find_code_blocks(page, "python(?: bench)?" if has_bench_extra else "python"):
        exec(compile(block, str(page), "exec"), namespace)
    for command in iterate_commands(page):
        assert main(command) == 0, command
    pyplot.close("all")


@each_page
def test_page_links_resolve_to_files_headings_and_definitions(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    for label, path, anchor in re.findall(r"\[([^\]]*)\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
        if target.suffix == ".py" and re.fullmatch(r"`[\w.]+`", label) and ".py" not in label:
            for name in label.strip("`").split("."):
                assert re.search(rf"(def|class) {name}\b", target.read_text("utf-8")), label


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
@pytest.mark.usefixtures("no_figure_layout")
def test_example_script_runs_and_is_listed(script, tmp_path, capsys):
    figure = tmp_path / "figure.png"
    has_figure = '"--out"' in script.read_text("utf-8")
    run_script(script, "--quick", *["--out", str(figure)] * has_figure)
    assert capsys.readouterr().out
    assert figure.exists() == has_figure
    assert f"scripts/{script.name}" in (ROOT / "docs/scripts.md").read_text("utf-8")


def test_option_reference_matches_declarations(capsys):
    run_script(ROOT / "scripts/option_table.py")
    assert capsys.readouterr().out.strip() in (ROOT / "docs/options.md").read_text("utf-8")


def test_python_reference_lists_every_public_name():
    reference = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in npgrad.__all__ if not re.search(rf"`{name}\b", reference)] == []


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []


def test_changelog_has_section_for_package_version():
    assert f"## {npgrad.__version__}" in (ROOT / "CHANGELOG.md").read_text("utf-8").splitlines()


@pytest.mark.usefixtures("no_figure_layout")
@pytest.mark.slow
def test_papers_script_draws_every_documented_figure(tmp_path):
    run_script(ROOT / "scripts/papers", "--quick", "--out", str(tmp_path))
    page = (ROOT / "docs/papers.md").read_text("utf-8")
    expected_names = re.findall(r"figures/papers/(\w+\.png)", page)
    assert sorted(file.name for file in tmp_path.iterdir()) == sorted(expected_names)
