"""The import order of the packages, and the dependencies that each may import."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import npgrad

IMPORT_ORDER = [
    "base",
    "nn",
    "policies",
    "fisher",
    "estimation",
    "algorithms",
    "envs",
    "exact",
    "check",
    "storage",
    "training",
    "interop",
    "comparison",
    "inspection",
    "policy_view",
    "plots",
    "lab",
    "cli",
]
ROOT = Path(npgrad.__file__).parent


def iterate_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def list_package_imports(package):
    return [parts for path in (ROOT / package).rglob("*.py") for parts in iterate_imports(path)]


def test_imports_are_acyclic():
    def find_module_file(parts):
        module_path = ROOT.parent.joinpath(*parts)
        files = [module_path.with_suffix(".py"), module_path / "__init__.py"]
        return next((file for file in files if file in modules), None) or find_module_file(
            parts[:-1]
        )

    modules = set(ROOT.rglob("*.py"))
    graph = {
        path: {find_module_file(parts) for parts in iterate_imports(path) if parts[0] == "npgrad"}
        for path in modules
    }
    assert len([*graphlib.TopologicalSorter(graph).static_order()]) == len(modules)


def test_every_package_is_in_the_import_order():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(IMPORT_ORDER)


@pytest.mark.parametrize("package", IMPORT_ORDER)
def test_package_imports_only_earlier_packages(package):
    used = {
        parts[1] for parts in list_package_imports(package) if parts[0] == "npgrad" and parts[1:]
    }
    assert used <= set(IMPORT_ORDER[: IMPORT_ORDER.index(package) + 1])


@pytest.mark.parametrize("package", IMPORT_ORDER)
def test_package_imports_only_the_allowed_dependencies(package):
    allowed = {"npgrad", "numpy", "threadpoolctl", *sys.stdlib_module_names} - {"pickle", "ctypes"}
    allowed |= {"gymnasium"} if IMPORT_ORDER.index(package) >= IMPORT_ORDER.index("envs") else set()
    allowed |= {"matplotlib"} if package == "plots" else set()
    allowed |= {"PIL"} if package == "envs" else set()  # for a video; it comes with matplotlib
    assert {parts[0] for parts in list_package_imports(package)} <= allowed


def test_only_the_command_line_prints():
    for path in ROOT.rglob("*.py"):
        names = {getattr(node, "id", "") for node in ast.walk(ast.parse(path.read_text("utf-8")))}
        assert "print" not in names or path.parent.name == "cli" or path.name == "answers.py", path


def test_importing_npgrad_does_not_import_matplotlib():
    code = "import sys, npgrad; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_public_name_has_a_docstring():
    for name in npgrad.__all__:
        public = getattr(npgrad, name)
        assert public.__doc__, name
        assert not public.__doc__.startswith(f"{name}("), name


def test_importing_npgrad_does_not_import_the_comparison_workers():
    code = "import sys, npgrad; sys.exit('npgrad.comparison.workers' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
