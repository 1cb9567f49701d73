"""The arguments that several commands share."""

import argparse
import ast
import difflib
import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from npgrad.base.errors import InputError
from npgrad.base.kinds import Choice, Flag, format_option_value
from npgrad.base.options import Declaration, get_declarations
from npgrad.base.types import StrPath
from npgrad.envs.make_policy import PolicyOptions
from npgrad.estimation.estimator import CRITICS
from npgrad.storage.run_directory import expand_path
from npgrad.training.options import ALGORITHMS, TrainOptions
from npgrad.training.resolve import parse_with_preset


class Parser(argparse.ArgumentParser):
    """A parser that raises InputError, with a message of at most two lines."""

    def __init__(self, **keywords: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **keywords)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse parses -2e2 as a flag

    def error(self, message: str) -> NoReturn:
        unknown = re.search(r"unrecognized arguments:.*?(--[\w-]+)", message)
        flags = [action.option_strings[-1] for action in self._actions if action.option_strings]
        matches = unknown and difflib.get_close_matches(
            unknown[1].replace("_", "-"), flags, 1, 0.75
        )
        hint = f"did you mean {matches[0]}? " if matches else ""
        raise InputError(f"{message}; {hint}`{self.prog} --help` lists the choices")


def list_declared_options() -> dict[str, tuple[Declaration, list[str]]]:
    """Return each option of `train` by name, with the algorithms that take it, or none for all."""
    common = get_declarations(TrainOptions) | get_declarations(PolicyOptions)
    declared = {"algo": (Declaration("trpo", Choice(ALGORITHMS), "the algorithm"), list[str]())}
    declared |= {name: (declaration, []) for name, declaration in common.items()}
    for algo in ALGORITHMS.values():
        for name, declaration in get_declarations(algo).items():
            declared.setdefault(name, (declaration, []))[1].append(f"algo={algo.name}")
    return declared


@cache
def _resolve_defaults() -> dict[str, dict[str, Any]]:
    """Return every option's default under each choice of algorithm or critic."""
    choices = {f"algo={name}": {"algo": name} for name in ("trpo", *ALGORITHMS)}
    choices |= {f"critic={name}": {"critic": name} for name in CRITICS}
    return {
        choice: {"algo": "trpo"}
        | {
            name: value
            for group in parse_with_preset(user_options)
            for name, value in group.with_defaults().values().items()
        }
        for choice, user_options in choices.items()
    }


def describe_default(name: str) -> str:
    """Return an option's default as a string, followed by the choices that have another."""
    defaults = {
        choice: format_option_value(values[name])
        for choice, values in _resolve_defaults().items()
        if name in values and not choice.startswith(f"{name}=")
    }
    first = next(iter(defaults.values()))
    return "; ".join([first, *(f"{key}: {x}" for key, x in defaults.items() if x != first)])


def add_train_options(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """Add --env-arg, and a flag for each option of `train`."""
    add_env_args(parser)
    groups: dict[str, Any] = {}
    for name, ((_, kind, help_text), owners) in list_declared_options().items():
        if name in without:
            continue
        title = f"options for {', '.join(owners) or 'every run'}"
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        groups[title].add_argument(
            f"--{name.replace('_', '-')}",
            dest=f"option_{name}",
            metavar="X",
            help=f"{help_text}: {kind.allowed} (default {describe_default(name)})",
            **{"nargs": "?", "const": "true"} if isinstance(kind, Flag) else {},
        )


def get_train_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options of `train` that were passed, as strings."""
    return {
        name.removeprefix("option_"): value
        for name, value in vars(args).items()
        if name.startswith("option_") and value is not None
    }


def add_env_args(parser: argparse.ArgumentParser) -> None:
    """Add --env-arg, which `parse_env_args` reads."""
    parser.add_argument(
        "--env-arg", action="append", metavar="KEY=VALUE", help="an argument for the environment"
    )


def parse_env_args(args: argparse.Namespace) -> dict[str, Any]:
    """Return the environment's arguments. A value is a Python or JSON literal, or else a string."""
    parsed = {}
    for pair in args.env_arg or []:
        key, separator, string = pair.partition("=")
        if not separator:
            raise InputError(f"--env-arg must be KEY=VALUE, got {pair!r}")
        value = {"true": True, "false": False, "none": None, "null": None}.get(
            string.lower(), string
        )
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(string)
        parsed[key.strip()] = value
    return parsed


def add_figure_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    """Add --out and --overwrite, which `resolve_figure_path` reads."""
    parser.add_argument("--out", metavar="FILE", help=f"a file or a directory; default {default}")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")


def resolve_figure_path(args: argparse.Namespace, default: Path) -> Path:
    """Return the figure's path. An existing file requires --overwrite."""
    name = args.out or default
    file = expand_path(name) / default.name if _is_directory(name) else name
    return resolve_output_path(file, ".png", args.overwrite)


def resolve_output_path(name: StrPath, suffix: str, overwrite: bool) -> Path:
    """Return a file's path, with `suffix` if it has none. An existing file needs `overwrite`."""
    if _is_directory(name):
        raise InputError(f"{name} is a directory; specify a {suffix} file in it")
    file = expand_path(name)
    file = file if file.suffix else file.with_name(file.name + suffix)
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists; specify another file, or pass --overwrite")
    return file


def _is_directory(name: StrPath) -> bool:
    """Return whether a path is a directory, or can only denote one, as "figures/" does."""
    return expand_path(name).is_dir() or os.path.basename(name) in ("", ".", "..")
