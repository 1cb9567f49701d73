"""Time one default update and `npgrad compare CartPole-v1`, against another checkout of npgrad.

Each measurement is a subprocess of this interpreter. The two checkouts alternate, so that a change
in the machine's load affects both.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import FIRST_SEED, print_table, time_call

THIS_CHECKOUT = Path(__file__).resolve().parents[2]
# It times the first 12 updates, since later batches of CartPole often have g = 0 and skip the
# solver. Differences of the history's clock exclude the setup and the final evaluation.
UPDATE_PROGRAM = f"""
import numpy as np
import npgrad

options = dict(steps=12_000, num_envs=20, batch_steps=1000, kl_limit=0.02, target_return=None)
seeds = range({FIRST_SEED}, {FIRST_SEED + 5})
runs = [npgrad.train("CartPole-v1", seed=seed, **options) for seed in seeds]
print(np.median([np.diff(run.history["seconds"]) for run in runs]))
"""


def run_python(checkout, *arguments):
    """Run Python in an empty directory with npgrad from `checkout`, and return its output."""
    with tempfile.TemporaryDirectory() as directory:
        return subprocess.check_output(
            [sys.executable, *arguments],
            cwd=directory,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            encoding="utf-8",
        )


def time_update(checkout):
    """Return the median seconds of one update, including its collection."""
    return float(run_python(checkout, "-c", UPDATE_PROGRAM))


def time_compare(checkout):
    """Return the seconds of the whole command, including the interpreter's startup."""
    return time_call(run_python, checkout, "-m", "npgrad", "compare", "CartPole-v1")[0]


BENCHMARKS = {
    "update": ("one default update of 1,000 steps", time_update),
    "compare": ("`npgrad compare CartPole-v1`", time_compare),
}


def measure_row(name, other_checkout, repeat_count):
    """Return a table row: the description, both checkouts' median times, and their ratio."""
    description, measure = BENCHMARKS[name]
    seconds = [[measure(other_checkout), measure(THIS_CHECKOUT)] for _ in range(repeat_count)]
    other, this = np.median(seconds, axis=0)
    return description, f"{other:.3g} s", f"{this:.3g} s", f"{other / this:.2f}×"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the directory of the other checkout")
    parser.add_argument("--only", choices=BENCHMARKS, help="run one benchmark")
    parser.add_argument("--repeats", type=int, default=5, help="measurements of each checkout")
    arguments = parser.parse_args()
    checkout = arguments.checkout.resolve()
    # Otherwise Python would import the installed npgrad, and time it against itself.
    if not (checkout / "npgrad" / "__init__.py").is_file():
        parser.error(f"checkout must be a directory that contains npgrad/, got {checkout}")
    if arguments.repeats < 1:
        parser.error(f"--repeats must be at least 1, got {arguments.repeats}")
    names = [arguments.only] if arguments.only else BENCHMARKS
    print_table(
        ["Work", "Other checkout", "This checkout", "Speedup"],
        (measure_row(name, checkout, arguments.repeats) for name in names),
    )


if __name__ == "__main__":
    main()
