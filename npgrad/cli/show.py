"""`npgrad show`."""

import argparse

from npgrad.cli.arguments import add_figure_arguments, resolve_figure_path
from npgrad.cli.output import print_figure_path
from npgrad.plots.policy import plot_policy
from npgrad.plots.style import save_figure
from npgrad.storage.records import locate_run_file

DEFAULT_FILE_NAME = "policy.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="the directory of a saved run")
    add_figure_arguments(parser, f"{DEFAULT_FILE_NAME} in DIR")
    parser.add_argument(
        "--shape", metavar="ROWS,COLUMNS", help="the map whose cells a Discrete observation indexes"
    )
    parser.add_argument(
        "--features", metavar="I,J", help="the observation entries on the axes, by index or name"
    )
    parser.add_argument("--names", metavar="A,B,…", help="a name for each entry of an observation")
    parser.add_argument(
        "--episodes", metavar="N", default=3, help="the number of episodes; default %(default)s"
    )
    parser.add_argument("--seed", metavar="S", default=0, help="the seed of the episodes")
    parser.add_argument("--env", help="a custom environment, as module:Name")


def run(args: argparse.Namespace) -> int:
    output_path = resolve_figure_path(
        args, locate_run_file(args.directory).with_name(DEFAULT_FILE_NAME)
    )
    option_names = "shape", "features", "names", "episodes", "seed"
    options = {name: getattr(args, name) for name in option_names}
    save_figure(plot_policy(args.directory, args.env, **options), output_path)
    print_figure_path(output_path, args.json)
    return 0
