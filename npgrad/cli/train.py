"""`npgrad train`."""

import argparse
import math
import warnings
from contextlib import closing
from typing import Any

import numpy as np

from npgrad.base.text_tables import format_cell, format_table
from npgrad.cli.arguments import add_train_options, get_train_options, parse_env_args
from npgrad.cli.output import Progress, print_json, write_stderr
from npgrad.training.callback import Update
from npgrad.training.diagnosis import LearnedNothing
from npgrad.training.options import describe_method
from npgrad.training.run import Run
from npgrad.training.train import train

TABLE_COLUMNS = ("env", "dynamics", "algo", "status", "steps", "test_steps", "updates", "seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", help="a Gymnasium id, module:Name-v0 or module:Class")
    parser.add_argument("--out", metavar="DIR", help="a directory to save the run in")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--resume", action="store_true", help="continue the run in --out")
    group.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    add_train_options(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Progress("steps")) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore", LearnedNothing)  # printed below, without a source line
        total_steps = 0

        def show_progress(update: Update) -> None:
            nonlocal total_steps  # read once, since `update.run` copies the training state
            total_steps = total_steps or update.run.options["steps"]
            average = update.row["recent_return"]
            note = "" if math.isnan(average) else f", training average {format_cell(average)}"
            progress.show(update.row["steps"], total_steps, note)

        trained = train(
            args.env,
            callback=show_progress,
            env_args=parse_env_args(args),
            out=args.out,
            resume=args.resume,
            overwrite=args.overwrite,
            **get_train_options(args),
        )
    summary, notes = _summarize_run(trained), [] if trained.reached_target else trained.diagnosis
    if trained.is_stochastic_better:
        notes.append(
            "deterministic actions do significantly worse than stochastic, so eval samples"
        )
    for note in notes:
        write_stderr(f"npgrad: {note}\n")
    if args.json:
        print_json(summary | {"options": trained.options, "aids": trained.aids, "notes": notes})
    else:
        columns = [name for name in (*TABLE_COLUMNS, "capped_episodes") if name in summary]
        print(format_table(columns, [[summary[name] for name in columns]]))
        print(describe_method(trained.options, trained.aids))
        print(_describe_return(trained))
    return 0


def _summarize_run(run: Run) -> dict[str, Any]:
    evaluation = run.evaluation
    summary = {
        "env": run.env,
        "dynamics": run.dynamics,
        "algo": run.options["algo"],
        "status": run.status,
        "return": run.final_return,
        "return_error": evaluation and evaluation.standard_error,
        "eval_episodes": len(evaluation.returns) if evaluation else 0,
        "actions": evaluation and ("sampled" if run.needs_sampling else "likeliest"),
        "recent_return": run.recent_return,
        "steps": run.steps,
        "test_steps": run.test_steps,
        "updates": run.updates,
        "seconds": run.seconds,
    }
    if truncated_count := int(np.sum(run.history.get("capped_episodes", 0))):
        summary["capped_episodes"] = truncated_count
    return summary


def _describe_return(run: Run) -> str:
    """Return the final evaluation in one line, or the training average if there is none."""
    if not (episodes := run.evaluation):
        return f"not evaluated; training average {format_cell(run.recent_return)}"
    mode = "stochastic" if run.needs_sampling else "deterministic"
    line = (
        f"return {format_cell(episodes.mean_return)} ± {format_cell(episodes.standard_error)} "
        f"(standard error) in {len(episodes.returns):,} evaluation episodes, {mode} actions"
    )
    truncated_count = int(episodes.capped.sum())
    return line + (f"; episode_cap truncated {truncated_count:,}" if truncated_count else "")
