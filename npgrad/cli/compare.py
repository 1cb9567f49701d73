"""`npgrad compare`."""

import argparse
from contextlib import closing

from npgrad.base.errors import InputError
from npgrad.cli.arguments import add_train_options, get_train_options, parse_env_args
from npgrad.cli.output import Progress, print_json, write_stderr
from npgrad.comparison.compare import DEFAULT_SEED_COUNT, DEFAULT_STEPS, compare
from npgrad.comparison.result import Comparison
from npgrad.comparison.specs import DEFAULT_SPECS
from npgrad.comparison.store import FIGURE_FILE
from npgrad.plots.curves import plot_overview
from npgrad.plots.style import save_figure
from npgrad.storage.run_directory import expand_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", help="a Gymnasium id, module:Name-v0 or module:Class")
    parser.add_argument(
        "specs",
        metavar="SPEC",
        nargs="*",
        default=DEFAULT_SPECS,
        help="a method, like trpo:hidden=64,64:kl_limit=0.05; add :label=NAME to name it "
        f"(default {' '.join(DEFAULT_SPECS)})",
    )
    parser.add_argument(
        "--grid",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="run each SPEC at these values of an option; repeat it for more axes",
    )
    parser.add_argument(
        "--seeds",
        metavar="N",
        default=DEFAULT_SEED_COUNT,
        help=f"the number of seeds (default {DEFAULT_SEED_COUNT})",
    )
    parser.add_argument("--seed", metavar="S", help="the first seed (default 0)")
    parser.add_argument(
        "--steps", metavar="N", help=f"environment steps per run (default {DEFAULT_STEPS})"
    )
    parser.add_argument("--workers", metavar="N", help="worker processes (default one per core)")
    parser.add_argument(
        "--out", metavar="DIR", help="the output directory; its finished runs are reused"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the comparison in --out")
    parser.add_argument(
        "--resume", action="store_true", help="reuse --out's runs of an unchanged module:Class"
    )
    add_train_options(parser, without=("algo", "seed", "steps", "save_every"))


def run(args: argparse.Namespace) -> int:
    if len(grid := {name: values for name, *values in args.grid}) < len(args.grid):
        raise InputError("--grid has the same option twice; pass all its values in one --grid")
    with closing(Progress("runs")) as progress:

        def show_progress(partial_result: Comparison) -> None:
            failure_count = len(partial_result.failures)
            note = f", {failure_count} failed" if failure_count else ""
            progress.show(
                len(partial_result.records) + failure_count, len(partial_result.planned), note
            )

        comparison = compare(
            args.env,
            args.specs,
            seeds=args.seeds,
            seed=args.seed,
            grid=grid,
            env_args=parse_env_args(args),
            out=args.out,
            overwrite=args.overwrite,
            resume=args.resume,
            workers=args.workers,
            callback=show_progress,
            **get_train_options(args) | ({"steps": args.steps} if args.steps else {}),
        )
    if args.out is not None and comparison.records:
        try:
            save_figure(plot_overview(comparison), expand_path(args.out) / FIGURE_FILE)
        except InputError as error:  # matplotlib is optional, and the runs are saved
            write_stderr(f"npgrad: no figure: {error}\n")
    if args.json:
        print_json(comparison.summary())
    else:
        print(comparison)
    return 1 if comparison.failures else 0
