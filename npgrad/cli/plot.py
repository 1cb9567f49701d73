"""`npgrad plot`."""

import argparse

from npgrad.cli.arguments import add_figure_arguments, resolve_figure_path
from npgrad.cli.output import print_figure_path
from npgrad.plots.curves import PANELS, plot
from npgrad.plots.style import save_figure
from npgrad.plots.sweeps import METRICS
from npgrad.storage.run_directory import expand_path

DEFAULT_FIGURE_FILE = "curves.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directories", metavar="DIR", nargs="+", help="a saved run or comparison")
    add_figure_arguments(parser, f"{DEFAULT_FIGURE_FILE} in the first DIR")
    parser.add_argument(
        "--panels",
        metavar="A,B",
        help=f"{', '.join(PANELS)} or any numeric history column; for a grid, {', '.join(METRICS)}",
    )


def run(args: argparse.Namespace) -> int:
    first_path = expand_path(args.directories[0])
    file = resolve_figure_path(
        args, (first_path.parent if first_path.is_file() else first_path) / DEFAULT_FIGURE_FILE
    )
    save_figure(plot(args.directories, args.panels), file)
    print_figure_path(file, args.json)
    return 0
