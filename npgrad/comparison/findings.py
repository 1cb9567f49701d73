"""The conclusions that follow a comparison's tables."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from npgrad.base.text_tables import format_cell
from npgrad.comparison.metrics import NOT_EVALUATED
from npgrad.comparison.solver_accuracy import MAX_EXACT_PARAMETERS
from npgrad.comparison.summary import ComparisonSummary, MethodSummary

SIGNIFICANCE_LEVEL = 0.05
MIN_SEEDS_FOR_SIGNIFICANCE = 4  # with fewer seeds, no p-value can be below SIGNIFICANCE_LEVEL
MIN_TIME_RATIO = 1.5  # a smaller ratio of two solvers' times may be timing noise
MAX_LISTED_NAMES = 3
# Solvers are compared only if the methods differ in no other options than these two groups.
SOLVER_OPTIONS = {"solver", "cg_iterations", "cg_tolerance", "fisher", "fisher_states"}
STEP_RULE_OPTIONS = {"algo", "shrink", "max_trials", "memory_limit"}
NO_STEP_REASONS = {
    "constant_advantages": "all advantages were equal, as when every episode has the same return",
    "zero_gradient": "the policy gradient was zero",
    "no_curvature": "the direction had no curvature",
    "line_search_failed": "the line search rejected every trial",
}


def generate_findings(summary: ComparisonSummary) -> list[str]:
    """Return one paragraph each on learning, the solvers, the KL and updates without a step."""
    methods = [method for method in summary.methods if method.runs]
    topics = (_describe_learning, _describe_solvers, _describe_no_steps, _describe_kl)
    return list(filter(None, (" ".join(describe(summary, methods)) for describe in topics)))


def format_number(value: float | None, digits: int = 3) -> str:
    """Return `value` to `digits` significant digits, or "-" if it is missing or infinite."""
    is_known = value is not None and math.isfinite(value)
    return format_cell(float(f"{value:.{digits}g}") if is_known else None)


def _describe_learning(summary: ComparisonSummary, methods: list[MethodSummary]) -> Iterator[str]:
    if len(methods) < 2:
        return
    if len(summary.seeds) < MIN_SEEDS_FOR_SIGNIFICANCE:
        yield (
            f"At least {MIN_SEEDS_FOR_SIGNIFICANCE} seeds are needed to distinguish a difference "
            "in learning from noise."
        )
        return
    # A training average is not comparable with an evaluation.
    if len({mode == NOT_EVALUATED for method in methods for mode in method.action_modes}) == 1:
        tests = [(pair.higher_return.value, pair.p_return) for pair in summary.pairs]
        yield _describe_tests(summary, "final return", tests)
    if any(method.reached for method in methods):
        tests = [(pair.fewer_steps.value, pair.p_steps) for pair in summary.pairs]
        yield _describe_tests(summary, f"steps to {summary.target:g}", tests)


def _describe_tests(
    summary: ComparisonSummary, quantity: str, tests: list[tuple[float, float]]
) -> str:
    """Return the significant differences. `tests` has each pair's win probability and p-value."""
    losers: dict[str, list[str]] = {}
    for pair, (win_probability, p_value) in zip(summary.pairs, tests, strict=True):
        if p_value < SIGNIFICANCE_LEVEL:
            winner, loser = (pair.a, pair.b) if win_probability > 0.5 else (pair.b, pair.a)
            losers.setdefault(summary.get_name(winner), []).append(summary.get_name(loser))
    if not losers:
        reference = f" from {summary.get_name(summary.baseline)}" if summary.baseline else ""
        return f"In {quantity}, no difference{reference} is statistically significant."
    wins = _join_names([f"{winner} beats {_join_names(names)}" for winner, names in losers.items()])
    has_others = sum(map(len, losers.values())) < len(tests)
    others = " No other difference is significant." if has_others else ""
    return f"In {quantity}, {wins} (p < {SIGNIFICANCE_LEVEL}).{others}"


def _describe_solvers(summary: ComparisonSummary, methods: list[MethodSummary]) -> Iterator[str]:
    methods = [method for method in methods if method.solver_ms > 0]
    if any((method.parameters or 0) > MAX_EXACT_PARAMETERS for method in methods):
        yield f"Solver accuracy is measured only up to P = {MAX_EXACT_PARAMETERS:,}."
    differences = summary.differences.keys()
    if len(methods) < 2 or not differences <= SOLVER_OPTIONS | STEP_RULE_OPTIONS:
        return

    # The reference differs from the slowest method in its solver, and if possible in nothing else.
    slowest = max(methods, key=lambda method: method.solver_ms)
    alternatives = [
        method
        for method in methods
        if any(method.options.get(name) != slowest.options.get(name) for name in SOLVER_OPTIONS)
    ]
    if not alternatives:
        return
    algorithm = slowest.options["algo"]
    fastest = min(
        alternatives, key=lambda other: (other.options["algo"] != algorithm, other.solver_ms)
    )
    if (ratio := slowest.solver_ms / fastest.solver_ms) > MIN_TIME_RATIO:
        slow_name, fast_name = summary.get_name(slowest.method), summary.get_name(fastest.method)
        yield (
            f"At P = {slowest.parameters:,}, the solver of {slow_name} takes "
            f"{format_number(ratio, 2)} times as long as that of {fast_name}."
        )
    for method in (slowest, fastest):
        if method.solver_angle >= 0.05:  # the table shows a smaller angle as 0.0°
            yield (
                f"The direction of {summary.get_name(method.method)} is {method.solver_angle:.1f}° "
                f"from the exact one, and has {method.solver_gain_fraction:.1%} of its predicted "
                "gain."
            )


def _describe_no_steps(summary: ComparisonSummary, methods: list[MethodSummary]) -> Iterator[str]:
    statuses = sum((Counter(method.statuses) for method in methods), Counter[str]())
    update_count = statuses.total()
    del statuses["accepted"]
    if statuses:
        yield f"{statuses.total():,} of the {update_count:,} updates took no step."
        for status, count in statuses.most_common():
            subject = "each" if len(statuses) == 1 else f"{count:,}"
            reason = NO_STEP_REASONS.get(status, f"the status was {status}")
            yield f"In {subject} of them, {reason}."


def _describe_kl(summary: ComparisonSummary, methods: list[MethodSummary]) -> Iterator[str]:
    violators = [method for method in methods if method.kl_violation_fraction > 0]
    compliant = [method for method in methods if method.kl_violation_fraction == 0]

    def join_methods(group: list[MethodSummary]) -> str:
        return _join_names([summary.get_name(method.method) for method in group])

    if violators:
        fractions = sorted(method.kl_violation_fraction for method in violators)
        extremes = dict.fromkeys(f"{value:.0%}" for value in (fractions[0], fractions[-1]))
        yield (
            f"The KL of {join_methods(violators)} exceeds δ in {' to '.join(extremes)} of the "
            "steps taken."
        )
    if compliant:
        yield f"The KL of {join_methods(compliant)} never exceeds δ."


def _join_names(names: Sequence[str]) -> str:
    if len(names) > MAX_LISTED_NAMES:
        names = [*names[: MAX_LISTED_NAMES - 1], f"{len(names) - MAX_LISTED_NAMES + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
