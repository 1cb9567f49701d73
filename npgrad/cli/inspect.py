"""`npgrad inspect`."""

import argparse
from contextlib import closing
from pathlib import Path

import gymnasium

from npgrad.base.errors import InputError
from npgrad.base.options import parse_value
from npgrad.cli.arguments import add_train_options, get_train_options, parse_env_args
from npgrad.cli.output import Progress, print_json
from npgrad.inspection.inspect_update import SECTIONS, inspect_update
from npgrad.inspection.update_source import UpdateSelector
from npgrad.plots.inspection import plot_inspection
from npgrad.plots.style import import_pyplot, save_figure
from npgrad.storage.run_directory import ensure_writable_directory, expand_path
from npgrad.training.callback import Update
from npgrad.training.run import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="ENV|DIR", help="a Gymnasium id, or a saved run")
    parser.add_argument(
        "--update",
        metavar="N",
        help="an update number from 1, or `backtracked` or `rejected` for the first such update "
        "(default 5, or for a saved run its next, on a new batch)",
    )
    parser.add_argument(
        "--sections", metavar="A,B", default=",".join(SECTIONS), help="default %(default)s"
    )
    parser.add_argument("--out", metavar="DIR", help="the output directory for the figures")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["png", "pdf", "svg"],
        default="png",
        help="the figure format",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the figures in --out")
    parser.add_argument("--env", help="the environment of a saved run: an id, or module:Name-v0")
    add_train_options(parser, without=["save_every"])


def run(args: argparse.Namespace) -> int:
    figure_paths = _prepare_figure_paths(args) if args.out else {}
    is_saved_run = args.source not in gymnasium.registry and expand_path(args.source).exists()
    selector = None if args.update is None else parse_value("update", UpdateSelector(), args.update)
    with closing(Progress("updates" if isinstance(selector, int) else "steps")) as progress:

        def show_progress(update: Update) -> None:
            if isinstance(selector, int):
                progress.show(update.run.updates, selector)
            elif selector:
                progress.show(update.run.steps, update.run.options["steps"])

        inspection = inspect_update(
            load(args.source) if is_saved_run else args.source,
            update=selector,
            sections=args.sections,
            env=args.env,
            callback=show_progress,
            env_args=parse_env_args(args),
            **get_train_options(args),
        )
    for name, path in figure_paths.items():
        if getattr(inspection, name):
            save_figure(plot_inspection(inspection, name), path)
        else:
            path.unlink(missing_ok=True)  # remove a stale figure of an earlier update
    if args.json:
        print_json(inspection.record())
    else:
        print(inspection)
    return 0


def _prepare_figure_paths(args: argparse.Namespace) -> dict[str, Path]:
    """Return each section's output path, after checking matplotlib, --out and --overwrite."""
    import_pyplot()
    figure_paths = {
        name: ensure_writable_directory(args.out) / f"{name}.{args.format}" for name in SECTIONS
    }
    existing = [path for path in figure_paths.values() if path.exists()]
    if existing and not args.overwrite:
        raise InputError(f"{existing[0]} exists; choose another --out, or pass --overwrite")
    return figure_paths
