"""`npgrad check`."""

import argparse
from contextlib import closing

from npgrad.base.errors import InputError
from npgrad.base.kinds import Integer
from npgrad.base.options import parse_value
from npgrad.check.policies import check_policy
from npgrad.check.report import CheckReport
from npgrad.check.suite import check_package
from npgrad.cli.arguments import (
    add_train_options,
    get_train_options,
    list_declared_options,
    parse_env_args,
)
from npgrad.cli.output import print_json
from npgrad.storage.run_directory import expand_path
from npgrad.training.evaluate import create_run_collector
from npgrad.training.resolve import ARCHITECTURE_OPTIONS
from npgrad.training.run import load
from npgrad.training.train import train

OBSERVATION_COUNT = 256  # collected from the environment, as the inputs of the check
COLUMNS = ("name", "verdict", "index", "analytic", "numerical", "error", "resolution", "cause")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subject",
        metavar="ENV|DIR",
        nargs="?",
        help="check a Gymnasium id's policy, or a saved run's; by default, all built-in code",
    )
    parser.add_argument("--seed", metavar="S", default=0)
    parser.add_argument("--env", help="for a saved run: another id, or its module:Name-v0")
    add_train_options(
        parser, without=list_declared_options().keys() - {*ARCHITECTURE_OPTIONS, "action_mask"}
    )


def run(args: argparse.Namespace) -> int:
    seed = parse_value("seed", Integer(0), args.seed)
    if args.env and not (args.subject and expand_path(args.subject).exists()):
        raise InputError(f"--env {args.env} requires a saved run's directory as DIR")
    if args.subject is not None:
        report = _check_env_policy(args, seed)
    elif get_train_options(args) or args.env_arg:
        raise InputError("architecture options and --env-arg require an ENV, but none was passed")
    else:
        report = check_package(seed=seed)
    if args.json:
        rows = [{column: getattr(row, column) for column in COLUMNS} for row in report.rows]
        print_json({"verdict": report.verdict, "rows": rows, "notes": report.notes})
    else:
        print(report)
    return 0 if report else 1


def _check_env_policy(args: argparse.Namespace, seed: int) -> CheckReport:
    options, is_saved = get_train_options(args), expand_path(args.subject).exists()
    if is_saved and options:
        raise InputError(f"{min(options)} does not apply: a saved run fixes the architecture")
    if is_saved:
        source = load(args.subject)
    else:  # a run of one update has the policy and the observation statistics that train creates
        source = train(
            args.subject,
            steps=1,
            eval_episodes=0,
            seed=seed,
            env_args=parse_env_args(args),
            **options,
        )
    env = args.env if is_saved else args.subject
    with closing(create_run_collector(source, env, seed, parse_env_args(args))) as collector:
        obs = collector.collect(source.policy, source.theta, steps=OBSERVATION_COUNT).obs
    return check_policy(source.policy, source.theta if is_saved else None, obs, seed=seed)
