"""The template of the student's file, generated from answers.py."""

import ast
import json
import re
from importlib import metadata
from pathlib import Path

from npgrad.base.errors import InputError
from npgrad.lab import answers

# Each exercise's chapter, in the order of the file.
CHAPTERS = {
    name: int(match[1])
    for name, function in vars(answers).items()
    if callable(function) and (match := re.match(r"Chapter (\d)", function.__doc__ or ""))
}

# The optional exercises, keyed by the provided function that the grader runs once they pass.
PROJECTS = {
    "compare_solvers": ("fisher_matrix", "inverse_direction"),
    "train_gaussian": tuple(name for name in CHAPTERS if name.startswith("gaussian_")),
}
OPTIONAL_EXERCISES = [name for names in PROJECTS.values() for name in names]
REQUIRED_EXERCISES = [name for name in CHAPTERS if name not in OPTIONAL_EXERCISES]


def describe_guide_location() -> str:
    """Return a sentence with the location of the guide, which pip does not install."""
    if (guide := Path(__file__).parents[2] / "docs" / "guide").joinpath("1-backprop.md").exists():
        return f"The chapters are in {guide}."
    try:  # pip records the directory, archive or repository that it installed from
        direct_url = metadata.distribution("npgrad").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        direct_url = None
    origin = (
        f" This package was installed from {json.loads(direct_url)['url']}" if direct_url else ""
    )
    return f"The chapters are in docs/guide of npgrad's source, which pip does not install.{origin}"


def render_template(with_answers: bool) -> str:
    """Return the source of answers.py, with each exercise as a stub unless `with_answers`."""
    source = Path(answers.__file__).read_text("utf-8")
    lines = source.splitlines()
    stub_names = () if with_answers else CHAPTERS
    for node in reversed(ast.parse(source).body):  # from the end, so that line numbers stay valid
        if isinstance(node, ast.FunctionDef) and node.name in stub_names:
            lines[node.body[0].end_lineno : node.end_lineno] = ["    raise NotImplementedError"]
    return "\n".join(lines) + "\n"


def find_modified_definitions(source: str) -> list[str]:
    """Return the provided functions and constants that `source` modifies, or uses but omits.

    Comments and docstrings are ignored. Any other edit to a provided definition in answers.py
    makes the files that students already have count as modified.
    """
    tree = ast.parse(source)
    used_names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {"train"}
    actual = _dump_definitions(tree)
    return [
        name
        for name, expected in _dump_definitions(ast.parse(render_template(True))).items()
        if name not in CHAPTERS
        and actual.get(name) != expected
        and (name in actual or used_names.intersection(name.split(", ")))
    ]


def _dump_definitions(tree: ast.Module) -> dict[str, str]:
    """Return the syntax of each top-level function and assignment, by name. Strips docstrings."""
    definitions = {}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            if ast.get_docstring(node) is not None:
                del node.body[0]
            definitions[node.name] = ast.dump(node)
        elif isinstance(node, ast.Assign):
            definitions[ast.unparse(node.targets[0]).strip("()")] = ast.dump(node)
    return definitions


def write_template(path: Path, with_answers: bool) -> None:
    """Write the template to `path`. Raise InputError if it exists or cannot be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(render_template(with_answers))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; use another FILE") from error
