"""The `npgrad` command."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

import npgrad
from npgrad.base.errors import InputError, NpgradError
from npgrad.cli.arguments import Parser
from npgrad.cli.output import discard_output, write_stderr

# Each is a module here with `add_arguments(parser)` and `run(args)`, which returns the exit status.
COMMANDS = {
    "train": "train one policy",
    "eval": "evaluate a saved policy in Gymnasium's environment",
    "show": "plot a saved policy, its values and a few episodes",
    "compare": "train several methods on the same seeds",
    "inspect": "analyze one update in detail",
    "check": "compare every derivative with finite differences",
    "plot": "plot saved runs and comparisons",
    "lab": "write a TRPO template with stubs to implement, or grade it",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return 0, or 1 if a check or run failed, or 2 for invalid input."""
    sys.path.append("")  # module:Name-v0 may be in the current directory, as under `python -m`
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe's default encoding may have no δ
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    listing = "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items())
    parser = Parser(prog="npgrad", description=npgrad.__doc__, epilog=f"commands:\n{listing}")
    parser.add_argument("--version", action="version", version=npgrad.__version__)
    parser.add_argument("command", type=str.lower, choices=COMMANDS, nargs="?", metavar="COMMAND")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see npgrad COMMAND --help")
    try:
        args = parser.parse_args(argv)
        if args.command is None:
            parser.error(f"a COMMAND is required, one of {', '.join(COMMANDS)}")
        if args.command != "eval":  # figures go to files, even if a notebook's backend is inherited
            os.environ["MPLBACKEND"] = "agg"
        command = importlib.import_module(f"npgrad.cli.{args.command}")
        parser = Parser(prog=f"npgrad {args.command}", description=COMMANDS[args.command])
        command.add_arguments(parser)
        parser.add_argument("--json", action="store_true", help="print the result as strict JSON")
        return int(command.run(parser.parse_intermixed_args(args.arguments)))
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        discard_output(sys.stdout)
        return 1
    except (NpgradError, OSError, MemoryError, KeyboardInterrupt) as error:
        write_stderr(f"npgrad: {str(error) or 'interrupted'}\n")
        return 2 if isinstance(error, InputError) else 1
