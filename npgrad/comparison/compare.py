"""Training several methods on the same seeds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npgrad.base.errors import InputError, RunError
from npgrad.base.kinds import Integer
from npgrad.base.options import parse_value
from npgrad.base.types import StrPath
from npgrad.comparison.config import find_applicable_options, resolve_options
from npgrad.comparison.grid import expand_grid, parse_grid
from npgrad.comparison.jobs import create_job, describe_failure, validate_picklable
from npgrad.comparison.result import Comparison
from npgrad.comparison.specs import DEFAULT_SPECS, MethodSpec, Specs, parse_specs
from npgrad.comparison.store import ComparisonWriter
from npgrad.envs.collector import Collector
from npgrad.envs.env_factory import EnvSource
from npgrad.envs.registry import get_reward_threshold, is_registered
from npgrad.storage.run_directory import lock_directory
from npgrad.storage.values import UNSAVED, decode_env_args, encode_env_args
from npgrad.training.checkpoint import Interrupted, convert_sigterm_to_interrupt
from npgrad.training.options import ALGORITHMS
from npgrad.training.resolve import flatten_keywords

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_SEED_COUNT = 10
DEFAULT_STEPS = 40_000
MAX_SEED_COUNT = 1000
MAX_WORKER_COUNT = 1024


def compare(
    env: EnvSource,
    specs: Specs = DEFAULT_SPECS,
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] = DEFAULT_SEED_COUNT,
    env_args: Mapping[str, Any] | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    callback: Callable[[Comparison], None] | None = None,
    **options: Any,
) -> Comparison:
    """Train several methods on the same seeds.

    A run that fails is listed in the result's `failures`. After Ctrl-C, the exception's attribute
    `comparison` has the finished runs. Workers import the calling script, so a script needs the
    `__main__` guard.

    Parameters
    ----------
    env : str, Env, VectorEnv or function
        As for `train`.
    specs : list or dict
        The methods, as SPECs like "trpo:hidden=64,64", dicts of `train`'s options or algorithms.
        A dict gives each a label, as does ":label=NAME" in a SPEC.
    grid : dict of lists, optional
        Values of some options, by name. Each method is run at every combination of them.
    seeds : int or list of int
        The number of seeds, counting up from `seed`; or the seeds themselves.
    env_args : dict, optional
        Arguments for an environment that is given by its id.
    out : path, optional
        A directory for the runs and tables. Runs that it already contains are reused.
    overwrite : bool
        Replace the comparison in `out`, once every method has one finished run.
    resume : bool
        Assert that your custom environment and classes are unchanged, so that runs are reused.
    workers : int, optional
        The number of processes; by default one for each core. Windows uses at most 63.
    executor : concurrent.futures.Executor, optional
        Runs the jobs in place of those processes.
    callback : function, optional
        Called with the Comparison before the first run, and after each run.
    **options
        Options of `train`, for every method that has them and whose SPEC does not set them.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from concurrent.futures import ThreadPoolExecutor
    >>> import npgrad
    >>> with ThreadPoolExecutor(1) as pool:
    ...     result = npgrad.compare("CartPole-v1", ["npg", "trpo"], seeds=2, steps=1, executor=pool)
    >>> result.returns("trpo").shape
    (2,)
    """
    # Imported here, so that the rest of npgrad works on platforms without multiprocessing.
    from npgrad.comparison.workers import exit_if_bootstrapping, run_in_processes, run_on_executor

    exit_if_bootstrapping()
    if workers is not None:
        if executor is not None:
            raise InputError(f"workers={workers} conflicts with executor; pass only one of them")
        workers = parse_value("workers", Integer(1, MAX_WORKER_COUNT), workers)
    seeds, env_args = _parse_seeds(seeds, options.pop("seed", None)), dict(env_args or {})
    comparison, methods = _plan_comparison(env, env_args, specs, grid, seeds, options)
    for method in methods.values():
        validate_picklable(create_job(env, env_args, method.options))

    with ExitStack() as stack:
        directory = (
            None if out is None else stack.enter_context(lock_directory(out, overwrite=True))
        )
        stack.enter_context(_attach_comparison_to_errors(comparison, directory))
        writer = None
        if directory:
            can_reuse_runs = resume or not _uses_custom_code(env, comparison, methods.values())
            writer = ComparisonWriter(comparison, directory, overwrite, can_reuse_runs)
        jobs = {
            (label, seed): create_job(env, env_args, methods[label].options | {"seed": seed})
            for label, seed in comparison.planned
            if (label, seed) not in comparison.records
        }
        notify = callback or (lambda _: None)
        notify(comparison)
        results = run_on_executor(executor, jobs) if executor else run_in_processes(workers, jobs)
        for key, result in stack.enter_context(closing(results)):
            if isinstance(result, BaseException):
                comparison.failures[key] = describe_failure(result)
            else:
                comparison.records[key] = result
            if writer:
                writer.save_result(key)
            notify(comparison)
        if writer:
            writer.save_tables()
    return comparison


def _parse_seeds(seeds: int | Iterable[int], first_seed: Any) -> list[int]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        start = parse_value("seed", Integer(0), first_seed or 0)
        return list(range(start, start + parse_value("seeds", Integer(1, MAX_SEED_COUNT), seeds)))
    if first_seed is not None:
        raise InputError(f"seed={first_seed} conflicts with a list of seeds; pass only one of them")
    values = [parse_value("a seed", Integer(0), seed) for seed in seeds]
    if not 0 < len(set(values)) == len(values) <= MAX_SEED_COUNT:
        raise InputError(f"seeds must list 1 to {MAX_SEED_COUNT:,} distinct integers, got {values}")
    return values


def _plan_comparison(
    env: EnvSource,
    env_args: dict[str, Any],
    specs: Specs,
    grid: Mapping[str, Iterable[Any]] | None,
    seeds: list[int],
    options: dict[str, Any],
) -> tuple[Comparison, dict[str, MethodSpec]]:
    """Validate every method. Return a Comparison without runs, and the methods by label."""
    shared_options = {"steps": DEFAULT_STEPS, **flatten_keywords(options)}
    with closing(Collector(env, env_args=env_args)) as collector:

        def find_applicable(method: MethodSpec) -> set[str]:
            return find_applicable_options(method.label, shared_options | method.options, collector)

        parsed = parse_specs(specs)
        if grid:
            parsed = expand_grid(parsed, parse_grid(grid, options), find_applicable)
        methods = _add_shared_options(parsed, shared_options, find_applicable)
        resolved = {
            label: resolve_options(label, method.options, collector)
            for label, method in methods.items()
        }
    target = next(iter(resolved.values()))["target_return"]
    if target is None and isinstance(env, str):
        target = get_reward_threshold(env, env_args)
    cells = {
        label: {"method": str(method.name), **method.grid_point}
        for label, method in methods.items()
    }
    comparison = Comparison(
        collector.name,
        decode_env_args(encode_env_args(env_args)),
        resolved,
        seeds,
        target,
        cells=cells if any(method.grid_point for method in parsed) else {},
        names={label: method.name for label, method in methods.items()},
    )
    return comparison, methods


def _add_shared_options(
    methods: list[MethodSpec],
    shared_options: dict[str, Any],
    find_applicable: Callable[[MethodSpec], set[str]],
) -> dict[str, MethodSpec]:
    """Return the methods by label, each with the shared options that apply to it as defaults.

    An option that applies to no method is passed to all, so that it raises or warns with a reason.
    """
    applicable = [find_applicable(method) for method in methods]
    unused = shared_options.keys() - set().union(*applicable)
    merged = {}
    for method, names in zip(methods, applicable, strict=True):
        defaults = {name: value for name, value in shared_options.items() if name in names | unused}
        merged[method.label] = replace(method, options=defaults | method.options)
    return merged


def _uses_custom_code(
    env: EnvSource, comparison: Comparison, methods: Iterable[MethodSpec]
) -> bool:
    """Return whether the runs depend on an object that the stored options do not identify."""
    has_custom_option = any(
        name in ("policy", "theta")
        or (callable(value) and name != "dtype" and value not in ALGORITHMS.values())
        for method in methods
        for name, value in method.options.items()
    )
    has_unsaved_argument = UNSAVED in encode_env_args(comparison.env_args).values()
    is_registered_id = isinstance(env, str) and is_registered(env)
    return has_custom_option or has_unsaved_argument or not is_registered_id


@contextmanager
def _attach_comparison_to_errors(comparison: Comparison, directory: Path | None) -> Iterator[None]:
    """Convert an interrupt or a failed write into an npgrad error that has `.comparison`."""
    try:
        with convert_sigterm_to_interrupt(directory is not None):
            yield
    except RunError as error:
        error.comparison = comparison  # type: ignore[attr-defined]
        raise
    except (KeyboardInterrupt, OSError) as cause:
        is_interrupt = isinstance(cause, KeyboardInterrupt)
        progress = f"after {len(comparison.records)} of {len(comparison.planned)} runs"
        message = f"interrupted {progress}" if is_interrupt else f"stopped {progress}: {cause}"
        if directory:
            message += (
                f"\nThe same command, without overwrite, reuses the runs saved in {directory}"
            )
        converted: Any = Interrupted(message) if is_interrupt else RunError(message)
        converted.comparison = comparison
        raise converted from (None if is_interrupt else cause)
