"""The argument of a `train` callback, and the logging of the columns that it adds."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property

import numpy as np

from npgrad.algorithms.report import Report
from npgrad.base.errors import InputError
from npgrad.base.types import Array
from npgrad.estimation.batch import Batch
from npgrad.estimation.rollout import Rollout
from npgrad.policies.policy import Policy
from npgrad.training.run import Run
from npgrad.training.update import UpdateResult
from npgrad.training.update_record import Row, UpdateRecord

# The fields of a Run that hold arrays or containers.
_MUTABLE_FIELDS = (
    "theta",
    "random_state",
    "state",
    "heuristic_states",
    "options",
    "env_args",
    "observation_sample",
    "evaluation",
)


class Update:
    """The argument that a `train` callback receives after each update.

    Each attribute is a copy, made on first access, so a callback cannot change training.

    Attributes
    ----------
    row : dict
        This update's row of the history, by column. A number or string that the callback adds
        becomes a column. If it changes a built-in column NAME, its value goes to callback_NAME.
    """

    def __init__(self, run: Run, result: UpdateResult, row: Row) -> None:
        self._run, self._result, self.row = run, result, row

    @cached_property
    def run(self) -> Run:
        """The run after the update."""
        copied_fields = {name: deepcopy(getattr(self._run, name)) for name in _MUTABLE_FIELDS}
        return replace(self._run, policy=self.policy, **copied_fields)

    @cached_property
    def policy(self) -> Policy:
        """The run's policy."""
        return self._run.policy.with_normalizer(deepcopy(self._run.policy.normalizer))

    @cached_property
    def theta(self) -> Array:
        """The parameters (P,) that collected the rollout, for use with `policy`."""
        return self._result.theta.copy()

    @cached_property
    def theta_new(self) -> Array:
        """θ after the update, (P,)."""
        return self._run.theta.copy()

    @cached_property
    def rollout(self) -> Rollout:
        """The transitions that were collected."""
        return deepcopy(self._result.rollout)

    @cached_property
    def batch(self) -> Batch:
        """The samples that the update learned from."""
        return deepcopy(self._result.batch)

    @cached_property
    def report(self) -> Report:
        """The diagnostics of the update."""
        return deepcopy(self._result.report)


Callback = Callable[[Update], object]


def invoke_callback(
    callback: Callback, run: Run, result: UpdateResult, record: UpdateRecord
) -> bool:
    """Call the callback, log the columns that it added, and return whether it stops the run."""
    original_row = record.to_row()
    update = Update(run, result, dict(original_row))
    try:
        should_stop = callback(update)
    finally:  # the callback's columns are kept even if it raises
        changed = {
            f"callback_{name}" if name in original_row else name: value
            for name, value in update.row.items()
            if name not in original_row or value is not original_row[name]
        }
        _log_cells(run, changed)
    return should_stop is True or should_stop is np.True_


def _log_cells(run: Run, cells: Row) -> None:
    """Log the valid cells, and then raise InputError if there is an invalid one."""
    valid, errors = {}, []
    for name, value in cells.items():
        if getattr(value, "shape", None) == () and not isinstance(value, np.number):
            value = value.item()  # a 0-dimensional array or tensor
        if isinstance(name, str) and isinstance(value, int | float | str | np.number | None):
            valid[name] = math.nan if value is None else value
        else:
            errors.append(f"the column {name!r} takes one number or string, not {value!r}")
    run.history_log.add_callback_cells(valid)
    if errors:
        raise InputError(errors[0])
