"""The result of `inspect_update`, and its text format."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from npgrad.algorithms.report import Report
from npgrad.base.text_tables import format_cell, format_table
from npgrad.inspection.convergence import Convergence
from npgrad.inspection.damping import DampingSweep
from npgrad.inspection.fisher_estimates import FisherEstimates
from npgrad.inspection.fisher_spectrum import FisherSummary
from npgrad.inspection.geometry import Geometry
from npgrad.inspection.given_step.diagnosis import GivenStep
from npgrad.inspection.line_search import LineSearch, StepPath
from npgrad.inspection.linear_system import NO_EXACT_SOLUTION, NO_STEP_REASONS
from npgrad.inspection.solvers import SolverRow
from npgrad.training.options import describe_method

LARGE_FIELDS = ("dense", "heat")  # the fields that `Inspection.record` omits


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    """The analysis of one update, as `inspect_update` returns it. Print it for the tables.

    Each of the seven sections, from `solvers` to `geometry`, is None if it was not requested or
    could not be computed. `plot_inspection` draws them.

    Attributes
    ----------
    title : str
        Which update this is.
    parameters, states : int
        The size P of θ, and the size N of the batch.
    dtype : str
        The dtype of θ.
    options : dict
        The options of the update.
    aids : tuple of str
        The names of the training heuristics that have been active in the run so far.
    report : Report
        The update's report.
    damping, kl_limit, cg_iterations : float, float, int
        The λ, δ and number of CG iterations that the sections use.
    left_out : dict of str to str
        The reason for each section, row or figure that could not be computed.
    angle, gain_fraction : float
        The angle in degrees between the update's direction and the exact (F + λI)⁻¹g, and its
        predicted gain as a fraction of the exact direction's within the same trust region. Both
        are NaN if the update solved no linear system, or if the exact direction is unavailable.
    solvers : tuple of SolverRow
        Each solver's cost and accuracy on (F + λI)x = g, and the step that it would take.
    cg : tuple of Convergence
        Conjugate gradient and steepest descent, iteration by iteration, at three dampings.
    fisher : FisherSummary
        F itself (P, P), its blocks and its eigenvalues (P,).
    sampling : tuple of FisherEstimates
        The error of F when it is estimated from sampled actions, or from a subsample of states.
    line_search : LineSearch
        The trials, and the surrogate and the KL along the step.
    turning : DampingSweep
        The direction as a function of λ, from the natural gradient to the plain gradient.
    geometry : Geometry
        The trust region and the steps, in the plane of g and x.
    given_step : GivenStep or None
        The diagnosis of the step to `theta_new`, if given. The rest describes npgrad's step.

    Examples
    --------
    >>> import npgrad
    >>> inspection = npgrad.inspect_update("CartPole-v1", update=1, hidden=(), sections="fisher")
    >>> inspection.fisher.dense.shape == (inspection.parameters, inspection.parameters)
    True
    >>> inspection.solvers is None
    True
    """

    title: str
    parameters: int
    states: int
    dtype: str
    options: dict[str, Any]
    aids: tuple[str, ...]
    report: Report
    damping: float
    kl_limit: float
    cg_iterations: int
    left_out: dict[str, str]
    angle: float = math.nan
    gain_fraction: float = math.nan
    solvers: tuple[SolverRow, ...] | None = None
    cg: tuple[Convergence, ...] | None = None
    fisher: FisherSummary | None = None
    sampling: tuple[FisherEstimates, ...] | None = None
    line_search: LineSearch | None = None
    turning: DampingSweep | None = None
    geometry: Geometry | None = None
    given_step: GivenStep | None = None

    def record(self) -> dict[str, Any]:
        """Return the inspection as built-in containers and arrays.

        Returns
        -------
        dict
            Every attribute, as dicts, lists and arrays, apart from the dense F and its heat map.
        """
        return dict(_serialize_value(self))

    def __str__(self) -> str:
        return _format_inspection(self)

    def __repr__(self) -> str:
        return f"<Inspection of {self.title}: {self.report.status}>"


def _serialize_value(value: Any) -> Any:
    if is_dataclass(value):
        names = [field.name for field in fields(value) if field.name not in LARGE_FIELDS]
        return {name: _serialize_value(getattr(value, name)) for name in names}
    return [_serialize_value(item) for item in value] if isinstance(value, tuple) else value


def _format_inspection(result: Inspection) -> str:
    """Return the outcome, each section's tables, and the reasons for any omissions."""
    sizes = f"{result.parameters:,} parameters, {result.states:,} states"
    heading = f"{result.title}: {sizes}, {result.dtype}"
    method = [describe_method(result.options, result.aids)] if "preset" in result.options else []
    parts = ["\n".join([heading, *method, *map(_wrap_text, _format_outcome(result))])]
    if result.given_step is not None:
        parts.append(str(result.given_step))
    for format_section in (
        _format_solvers,
        _format_cg,
        _format_fisher,
        _format_sampling,
        _format_line_search,
        _format_damping_sweep,
        _format_geometry,
    ):
        parts += format_section(result)
    if result.left_out:
        lines = (_wrap_text(f"{name}: {reason}", "  ") for name, reason in result.left_out.items())
        parts.append("\n".join(["Skipped", *lines]))
    return "\n\n".join(parts)


def _wrap_text(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, subsequent_indent=indent)


def _format_outcome(result: Inspection) -> Iterator[str]:
    report, trials = result.report, result.report.trials
    if report.status in NO_STEP_REASONS:
        yield f"No step: {NO_STEP_REASONS[report.status]}."
        return
    if not report.accepted:
        yield f"Rejected ({report.status}): θ is unchanged."
    else:
        outcome = "Taken with no line search"
        if trials:
            outcome = f"Accepted at trial {len(trials)}, {trials[-1].fraction:.3g} × the step"
        yield f"{outcome}: KL {report.kl:.4g}, surrogate gain {report.gain:.4g}."
    verdicts = [trial.verdict for trial in trials if trial.verdict != "accepted"]
    if verdicts:
        counts = (f"{count} {verdict}" for verdict, count in Counter(verdicts).items())
        yield f"Rejected trials: {', '.join(counts)}."
    if trials and not report.accepted and "max_trials" in result.options:
        yield (
            f"The shortest was {trials[-1].fraction:.3g} × the step; more max_trials, a lower "
            "shrink or more damping would try shorter ones."
        )
    if report.solver_status:
        yield _format_solver_accuracy(result)


def _format_solver_accuracy(result: Inspection) -> str:
    report = result.report
    status = f"stopped with status {report.solver_status}"
    if report.solver_status == "max_iterations":
        status = f"ran all {report.iterations} iterations"
    elif report.solver_status == "converged":
        status = "converged" + (f" in {report.iterations} iterations" if report.iterations else "")
    summary = f"Solver {result.options.get('solver')} {status}; residual {report.residual:.2g}."
    if math.isnan(result.angle):
        return f"{summary} Its accuracy is not measured: {NO_EXACT_SOLUTION}."
    return (
        f"{summary} Its direction is {result.angle:.1f}° from the exact (F + λI)⁻¹g, and has "
        f"{result.gain_fraction:.1%} of the exact step's predicted gain."
    )


def _format_solvers(result: Inspection) -> Iterator[str]:
    if result.solvers:
        header = "solver,ms,peak MB,residual,angle °,model KL,true KL,model gain,true gain"
        rows = [
            (name, 1e3 * seconds, peak / 1e6, *rest)
            for name, seconds, peak, *rest in (vars(row).values() for row in result.solvers)
        ]
        yield (
            f"1. Solvers of (F + λI)x = g at λ = {result.damping:g}, and their steps for "
            f"δ = {result.kl_limit:g}\n{format_table(header.split(','), rows)}\n"
            "Angles are to the exact x at this λ. The peak memory excludes LAPACK's workspace."
        )


def _format_cg(result: Inspection) -> Iterator[str]:
    if result.cg:
        header = "damping,condition,iterations,CG error,bound,CG residual,descent error"
        rows = [
            (c.damping, c.condition, k, c.error[k], c.bound[k], c.residual[k], c.descent_error[k])
            for c in result.cg
            for k in np.unique(np.minimum([2, result.cg_iterations, 20, 50], len(c.error) - 1))
        ]
        table = format_table(header.split(","), rows)
        yield f"2. Conjugate gradient and steepest descent, errors in the norm of F + λI\n{table}"


def _format_fisher(result: Inspection) -> Iterator[str]:
    matrix = result.fisher
    if matrix is None:
        return
    total = sum(block.trace for block in matrix.blocks) or math.nan
    blocks = [(block.name, block.size, 100 * block.trace / total) for block in matrix.blocks]
    yield "3. The Fisher matrix\n" + format_table(["block", "size", "% of the trace"], blocks)
    if matrix.eigenvalues is not None:
        spectrum = {
            "rank": f"{matrix.rank:,} of {result.parameters:,}",
            "largest eigenvalue": matrix.eigenvalues[0],
            "above λ": int((matrix.eigenvalues > result.damping).sum()),
            "condition": matrix.condition,
            "without null space": matrix.range_condition,
            "of F + λI": matrix.damped_condition,
        }
        yield format_table(list(spectrum), [list(spectrum.values())])
    header = ["definition", "method", "relative difference from DᵀMD"]
    yield format_table(
        header, [list(vars(definition).values()) for definition in matrix.definitions]
    )


def _format_sampling(result: Inspection) -> Iterator[str]:
    if result.sampling:
        rows = [
            (estimate.kind, *row)
            for estimate in result.sampling
            for row in zip(estimate.samples, estimate.error, estimate.angle, strict=True)
        ]
        table = format_table(["estimate", "samples", "relative error", "direction's angle °"], rows)
        yield f"4. Estimates of F against the exact one\n{table}"


def _format_line_search(result: Inspection) -> Iterator[str]:
    search = result.line_search
    if search is None:
        return
    limit = "" if search.kl_limit is None else f", δ = {search.kl_limit:g}"
    lines = [f"5. The line search{limit}" if search.trials else f"5. The step{limit}"]
    if search.trials:
        numbered = enumerate(zip(search.trials, search.reasons, strict=True), 1)
        rows = [(number, *vars(trial).values(), reason) for number, (trial, reason) in numbered]
        lines.append(format_table(["trial", "fraction", "gain", "KL", "verdict", "reason"], rows))
    lines.append(_wrap_text(" ".join(_format_model_errors(search.path))))
    yield "\n".join(lines)


def _format_model_errors(path: StepPath) -> Iterator[str]:
    """Yield the clauses that compare the full step's true KL and gain with their models."""
    full_index = int(np.searchsorted(path.fractions, 1.0))
    kl, model_kl, gain, model_gain = (
        format_cell(curve[full_index])
        for curve in (path.kl, path.quadratic_kl, path.gain, path.linear_gain)
    )
    yield f"At the full step the KL is {kl} where the quadratic model predicts {model_kl},"
    yield f"and the gain is {gain} where the linear model predicts {model_gain}."
    if 0 < path.kl[full_index] < math.inf:
        largest_kls = np.sort(path.state_kls)[-math.ceil(len(path.state_kls) / 20) :]
        yield f"The top {len(largest_kls)} of {len(path.state_kls):,} states contribute"
        yield f"{largest_kls.sum() / path.kl[full_index]:.0%} of that KL."
    if not math.isnan(path.angle):
        yield f"The step is {path.angle:.3g}° from the exact (F + λI)⁻¹g."


def _format_damping_sweep(result: Inspection) -> Iterator[str]:
    turning = result.turning
    if turning is None:
        return
    columns = np.array(list(vars(turning).values()), object).T
    damping_index = int(np.abs(turning.dampings - result.damping).argmin())
    rows = columns[damping_index % 8 :: 8]  # every second decade, including the update's λ
    header = ["damping", "° to F⁺g", "° to g", "eigenvalues above", "fraction of F⁺g's gain"]
    note = "The update's x is undamped."
    if result.damping:
        note = (
            f"The update's x is the damped direction. Of F's {result.parameters:,} eigenvalues, "
            f"{turning.above[damping_index]:,} are above λ = {result.damping:.3g}, and along the "
            "other eigenvectors x follows the plain gradient."
        )
    title = "6. From the natural to the plain gradient as the damping grows"
    yield "\n".join([title, format_table(header, rows), _wrap_text(note)])


def _format_geometry(result: Inspection) -> Iterator[str]:
    if plane := result.geometry:
        yield "7. The plane of g and x\n" + _wrap_text(
            f"They are {plane.angle:.3g}° apart. Within the same trust region, the step along x "
            f"gains {plane.natural_gain:.4g}, and the one along g gains {plane.plain_gain:.4g}."
        )
