"""The test cases of each exercise, smallest first, since the grader shows the first failure.

Each case maps a description to its arguments. A list denotes an array, and a string is a Python
expression, so that every call can be printed as code that the student can run.
"""

import math
from typing import Any

import numpy as np

from npgrad.lab.answers import SHAPES

Arguments = tuple[Any, ...]


def format_argument(argument: Any) -> str:
    """Return the Python expression that creates `argument`."""
    return f"np.array({argument})" if isinstance(argument, list) else str(argument)


def evaluate_argument(argument: Any) -> Any:
    """Return a new copy of an argument's value."""
    return eval(format_argument(argument), {"np": np})


def _format_randn(seed: int, *shape: int) -> str:
    return f"np.random.default_rng({seed}).normal(size={shape})"


def _format_matvec(matrix: Any) -> str:
    return f"lambda v: {format_argument(matrix)} @ v"


def _build_search(gain: str, kl: str, shrink: float = 0.5, max_trials: int = 4) -> Arguments:
    """Return arguments of `line_search` whose trials have x[0] = 18, 14, 12, 11 by default."""
    return f"lambda x: {gain}", f"lambda x: {kl}", [10.0, 1.0], [8.0, -4.0], 0.3, shrink, max_trials


_P = sum(map(math.prod, SHAPES))
_ZEROS, _THETA, _V = f"np.zeros({_P})", f"0.5 * {_format_randn(0, _P)}", _format_randn(1, _P)
_ONE_STATE = [[1.0, 0.0, -1.0, 0.5]]
_TWO_STATES = [*_ONE_STATE, [0.0, 2.0, 1.0, -1.0]]
_UNIFORM, _NONUNIFORM = [0.0, 0.0], "np.log([[0.8, 0.2]])"
_ACTIONS = [2, 0, 0, 1, 2, 2, 0]
_H2, _H3 = [[2.0, 1.0], [1.0, 3.0]], [[4.0, 1.0, 0.0], [1.0, 3.0, 1.0], [0.0, 1.0, 1.0]]
_SIGMA_2 = "np.array([[1.0, np.log(2)]])"

CASES: dict[str, dict[str, Arguments]] = {
    "dense_backward": {
        "one row": ([[1.0, 2.0]], [[1.0, 2.0], [3.0, 4.0]], [[1.0, -3.0]]),
        "three rows, and one output": (
            [[1.0, 2.0], [3.0, 4.0], [5.0, 7.0]],
            [[2.0], [-1.0]],
            [[1.0], [2.0], [-5.0]],
        ),
        "sizes that all differ": (
            _format_randn(0, 7, 3),
            _format_randn(1, 3, 5),
            _format_randn(2, 7, 5),
        ),
    },
    "dense_tangent": {
        "a change in h alone": ([[2.0]], [[3.0]], [[0.1]], [[0.0]], [0.0]),
        "a change in W alone": ([[2.0]], [[3.0]], [[0.0]], [[0.1]], [0.0]),
        "a change in b alone": ([[2.0]], [[3.0]], [[0.0]], [[0.0]], [0.1]),
        "a change in all three": ([[2.0]], [[3.0]], [[0.1]], [[0.2]], [0.4]),
        "two rows, inputs and outputs": (
            [[1.0, 2.0], [3.0, 4.0]],
            [[1.0, 0.0], [2.0, -1.0]],
            [[0.1, 0.0], [0.2, 0.3]],
            [[0.0, 0.1], [0.3, 0.0]],
            [1.0, 2.0],
        ),
        "sizes that all differ": (
            *(_format_randn(0, 7, 3), _format_randn(1, 3, 5)),
            *(_format_randn(2, 7, 3), _format_randn(3, 3, 5), _format_randn(4, 5)),
        ),
    },
    "score": {
        "one row": ([_UNIFORM], [1]),
        "a batch in which the last action is never taken": ([_UNIFORM, _UNIFORM], [0, 0]),
        "two rows that differ": ("np.log([[0.8, 0.2], [0.4, 0.6]])", [1, 0]),
        "three actions, and the first is never taken": ([[0.0] * 3, [1.0, 2.0, 3.0]], [2, 1]),
        "more rows than actions": (_format_randn(0, 7, 3), _ACTIONS),
    },
    "gae": {
        "one step, ended by a termination": ([1.0], [2.0], [8.0], [True], [True], 0.5, 0.2),
        "one step, ended by a truncation": ([1.0], [2.0], [8.0], [False], [True], 0.5, 0.2),
        "one episode of two steps, with V = 0": (
            *([1.0, 10.0], [0.0] * 2, [0.0] * 2),
            *([False, True], [False, True], 0.5, 0.2),
        ),
        "one episode of three steps, with V = 0": (
            *([1.0, 10.0, 100.0], [0.0] * 3, [0.0] * 3),
            *([False, False, True], [False, False, True], 0.5, 0.2),
        ),
        "two episodes of one step, each ended by a termination": (
            *([1.0, 10.0], [2.0, 4.0], [8.0, 6.0]),
            *([True, True], [True, True], 0.5, 0.2),
        ),
        "two episodes of one step, each ended by a truncation": (
            *([1.0, 10.0], [2.0, 4.0], [8.0, 6.0]),
            *([False, False], [True, True], 0.5, 0.2),
        ),
        **{
            f"three episodes, at γ = {gamma} and λ_GAE = {gae_lambda}": (
                *([1.0, -2.0, 3.0, 0.5, 2.0, -1.5], [2.0, 4.0, -1.0, 3.0, 5.0, 1.0]),
                *([4.0, 7.0, 3.0, 5.0, 6.0, 2.0], [False, True, False, False, False, False]),
                *([False, True, False, False, True, True], gamma, gae_lambda),
            )
            for gamma, gae_lambda in ((0.9, 0.0), (1.0, 1.0), (0.9, 0.7))
        },
    },
    "policy_gradient": {
        "one row, at θ = 0, where only b2 has a gradient": (_ZEROS, _ONE_STATE, [1], [3.0]),
        "two rows, at θ = 0, where only b2 has a gradient": (
            *(_ZEROS, _TWO_STATES),
            *([0, 1], [3.0, -1.0]),
        ),
        "a batch in which action 1 is never taken": (_THETA, _TWO_STATES, [0, 0], [3.0, -1.0]),
        "more rows than actions": (
            _THETA,
            _format_randn(1, 5, 4),
            [1, 0, 0, 1, 1],
            _format_randn(2, 5),
        ),
    },
    "surrogate_gain": {
        "an unchanged policy": ([_UNIFORM], [_UNIFORM], [1], [2.0]),
        "one row": ([_UNIFORM], _NONUNIFORM, [0], [2.0]),
        "two rows with the same action": (
            *([_UNIFORM, _UNIFORM], "np.log([[0.8, 0.2], [0.4, 0.6]])"),
            *([0, 0], [2.0, -1.0]),
        ),
        "three actions": (
            _format_randn(0, 7, 3),
            _format_randn(1, 7, 3),
            _ACTIONS,
            _format_randn(2, 7),
        ),
    },
    "mean_kl": {
        "an unchanged policy": ([[1.0, 2.0]], [[1.0, 2.0]]),
        "one row": ([_UNIFORM], _NONUNIFORM),
        "two rows, of which one has changed": (
            [_UNIFORM, _UNIFORM],
            "np.log([[0.8, 0.2], [0.5, 0.5]])",
        ),
        "three actions": (f"2 * {_format_randn(0, 7, 3)}", f"2 * {_format_randn(1, 7, 3)}"),
    },
    "fisher_vector_product": {
        "one row, at θ = 0, where only b2 changes z": (_ZEROS, _ONE_STATE, f"np.eye({_P})[-1]"),
        "two rows, at θ = 0, where only b2 changes z": (_ZEROS, _TWO_STATES, f"np.eye({_P})[-1]"),
        "one row": (_THETA, _ONE_STATE, _V),
        "two rows": (_THETA, _TWO_STATES, _V),
        "more rows than actions": (_THETA, _format_randn(2, 5, 4), _V),
    },
    "conjugate_gradient": {
        "one iteration": (_format_matvec(_H2), [1.0, 2.0], 1),
        "two iterations, which solve a 2 × 2 system": (_format_matvec(_H2), [1.0, 2.0], 2),
        "two iterations on a 3 × 3 system": (_format_matvec(_H3), [1.0, -2.0, 3.0], 2),
        "three iterations, which solve a 3 × 3 system": (_format_matvec(_H3), [1.0, -2.0, 3.0], 3),
        "a residual that is 0 after one iteration": ("lambda v: 2 * v", [1.0, 2.0], 3),
        "a residual that is 0 from the start": (_format_matvec(_H2), [0.0, 0.0], 3),
        "a small g": (_format_matvec(_H2), [0.01, 0.02], 2),
        "six iterations on a larger system": (
            "lambda v: np.arange(1, 13) * v",
            _format_randn(0, 12),
            6,
        ),
    },
    "step_length": {
        "one parameter": ("lambda v: 4 * v", [3.0], 0.18),
        "two parameters": (_format_matvec(_H2), [1.0, -2.0], 0.03),
        "a step with β > 1": (_format_matvec(_H3), [0.1, 0.2, -0.1], 2.5),
    },
    "line_search": {
        "a full step that passes both tests": _build_search("1.0", "0.1"),
        "a KL that is too large until j = 2": _build_search(
            "1.0", "0.1 if 10 < x[0] < 13 else 0.9"
        ),
        "a negative gain until j = 1": _build_search("1.0 if 10 < x[0] < 15 else -1.0", "0.1"),
        "a gain of 0, and then a tiny one": _build_search("1e-9 if x[0] < 15 else 0.0", "0.1"),
        "a KL of exactly δ": _build_search("1.0", "0.3"),
        "a KL a little above δ": _build_search("1.0", "0.1 if x[0] < 15 else 0.31"),
        "a gain that is NaN at j = 0": _build_search("1.0 if x[0] < 15 else np.nan", "0.1"),
        "a KL that is NaN at j = 0": _build_search("1.0", "0.1 if x[0] < 15 else np.nan"),
        "a search whose last trial passes": _build_search("11.5 - x[0]", "0.1"),
        "a search in which no trial passes": _build_search("10.7 - x[0]", "0.1"),
        "another α, and more trials": _build_search("10.5 - x[0]", "0.1", 0.6, 9),
    },
    "fisher_matrix": {
        "one row, at θ = 0, where only b2 changes z": (_ZEROS, _ONE_STATE),
        "three rows": (_THETA, _format_randn(2, 3, 4)),
    },
    "inverse_direction": {
        "one parameter": ([[3.0]], [2.0], 1.0),
        "two parameters, and no damping": (_H2, [1.0, -2.0], 0.0),
        "a singular F": ([[1.0, -1.0], [-1.0, 1.0]], [1.0, 2.0], 0.5),
        "three parameters": (_H3, [1.0, -2.0, 3.0], 0.1),
    },
    **{
        name: {
            "one row, with μ = 0 and σ = 1": ([_UNIFORM], [3.0]),
            "one row, with μ = 1 and σ = 2": (_SIGMA_2, [7.0]),
            "two rows": ([[1.0, 0.0], [2.0, -1.0]], [0.5, 2.0]),
            "five rows": (_format_randn(0, 5, 2), _format_randn(1, 5)),
        }
        for name in ("gaussian_log_prob", "gaussian_score")
    },
    "gaussian_kl": {
        "an unchanged policy": (_SIGMA_2, _SIGMA_2),
        "a change in μ alone": ([_UNIFORM], [[3.0, 0.0]]),
        "a change in σ alone": ([[1.0, 0.0]], _SIGMA_2),
        "two rows, of which one has changed": ([_UNIFORM, _UNIFORM], [[3.0, 0.0], _UNIFORM]),
        "five rows": (_format_randn(0, 5, 2), _format_randn(1, 5, 2)),
    },
    "gaussian_fisher_product": {
        "one row, with σ = 1": ([_UNIFORM], [[1.0, 3.0]]),
        "one row, with σ = 2": (_SIGMA_2, [[1.0, 3.0]]),
        "five rows": (_format_randn(0, 5, 2), _format_randn(1, 5, 2)),
    },
}
