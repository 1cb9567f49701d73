"""Reproduce the published results in docs/papers.md. This takes a few minutes."""

import argparse
from pathlib import Path

import exact_results
import sampled_results

from npgrad.base.text_tables import format_cell
from npgrad.plots.style import create_axes, save_figure

EXPERIMENTS = {
    "kakade": exact_results.reproduce_kakade,
    "agarwal": exact_results.reproduce_agarwal,
    "mei_cen": exact_results.reproduce_mei_cen,
    "fazel": exact_results.reproduce_fazel,
    "gae": sampled_results.reproduce_gae,
    "ilyas_engstrom": sampled_results.reproduce_ilyas_engstrom,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    parser.add_argument("--quick", action="store_true", help="run reduced sizes, in a few seconds")
    parser.add_argument("--out", metavar="DIR", help="save each figure in this directory")
    args = parser.parse_args()
    for name in args.only:
        print(f"\n{EXPERIMENTS[name].__doc__.splitlines()[0]}")
        axes = create_axes(1, 2)
        for label, value in EXPERIMENTS[name](axes, args.quick):
            print(f"  {label}: {format_cell(value)}", flush=True)
        if args.out:
            save_figure(axes, Path(args.out, f"{name}.png"))
