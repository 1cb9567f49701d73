"""`npgrad eval`."""

import argparse
from typing import Any

from npgrad.base.text_tables import format_table
from npgrad.cli.arguments import add_env_args, parse_env_args, resolve_output_path
from npgrad.cli.output import print_json
from npgrad.envs.collector import DEFAULT_EPISODE_CAP
from npgrad.training.evaluate import evaluate, select_default_mode
from npgrad.training.run import Run, load
from npgrad.training.update_record import compute_nanmean


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="a saved run")
    parser.add_argument(
        "--episodes", metavar="N", help="default 100; 3 with --render, 1 with --video"
    )
    parser.add_argument("--seed", metavar="S", default=0)
    parser.add_argument(
        "--stochastic",
        action=argparse.BooleanOptionalAction,
        help="evaluate only stochastic, or only deterministic, actions; by default both",
    )
    parser.add_argument("--render", action="store_true", help="render in a window, or as text")
    parser.add_argument("--video", metavar="FILE.gif", help="record the episodes")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument("--env", help="an id other than the run's, or its module:Name-v0")
    parser.add_argument(
        "--episode-cap",
        metavar="N",
        default=DEFAULT_EPISODE_CAP,
        help="the steps after which an episode is truncated",
    )
    add_env_args(parser)


def run(args: argparse.Namespace) -> int:
    saved_run, modes = load(args.directory), [args.stochastic]
    if args.stochastic is None:
        default_mode = select_default_mode(
            saved_run,
            args.env,
            seed=args.seed,
            env_args=parse_env_args(args),
            episode_cap=args.episode_cap,
        )
        modes = [default_mode] if args.render or args.video else [default_mode, not default_mode]
    results = [_evaluate_mode(saved_run, args, stochastic) for stochastic in modes]
    if args.json:
        print_json(results[0] | {"other": results[1] if results[1:] else None})
        return 0
    for result, stochastic in zip(results, modes, strict=True):
        result["actions"] = "stochastic" if stochastic else "deterministic"
    header = [name for name in results[0] if name not in ("returns", "lengths")]
    print(format_table(header, [[result[name] for name in header] for result in results]))
    return 0


def _evaluate_mode(saved_run: Run, args: argparse.Namespace, stochastic: bool) -> dict[str, Any]:
    """Evaluate one action mode, and return the result with the keys and values of --json."""
    episodes = evaluate(
        saved_run,
        args.env,
        args.episodes,
        args.seed,
        stochastic=stochastic,
        render=args.render,
        video=args.video and resolve_output_path(args.video, ".gif", args.overwrite),
        env_args=parse_env_args(args),
        episode_cap=args.episode_cap,
    )
    return {
        "env": args.env or saved_run.env,
        "actions": "sampled" if stochastic else "likeliest",
        "episodes": len(episodes.returns),
        "mean_return": episodes.mean_return,
        "std": episodes.returns.std(),
        "min": episodes.returns.min(),
        "max": episodes.returns.max(),
        "mean_length": episodes.lengths.mean(),
        "capped": episodes.capped.sum(),
        **{f"info_{key}": compute_nanmean(sums) for key, sums in episodes.info.items()},
        "returns": episodes.returns,
        "lengths": episodes.lengths,
    }
