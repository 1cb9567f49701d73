"""A run: the state of its training, its environment, its options and its results."""

import warnings
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import gymnasium
import numpy as np

from npgrad.base.errors import InputError
from npgrad.base.types import Array, Features, StrPath
from npgrad.base.version import __version__
from npgrad.envs import masks
from npgrad.envs.actions import create_decoder, select_action
from npgrad.envs.env_factory import Dynamics
from npgrad.envs.observations import Encoder, Space
from npgrad.estimation.critic import Critic
from npgrad.estimation.rollout import Episodes
from npgrad.nn.one_hot import Masked
from npgrad.policies.normalizer import Normalizer
from npgrad.policies.policy import Policy
from npgrad.storage.policy_probe import PROBE_ROW_COUNT, create_probe, verify_probe
from npgrad.storage.records import (
    FORMAT,
    VERBATIM_FIELDS,
    VERSION,
    Record,
    load_record,
    locate_run_file,
    save_record,
    select_flat_columns,
    translate_read_errors,
)
from npgrad.storage.run_directory import lock_directory
from npgrad.storage.serialization import (
    deserialize_policy,
    deserialize_space,
    serialize_policy,
    serialize_space,
)
from npgrad.training.diagnosis import diagnose_run
from npgrad.training.history import History
from npgrad.training.options import list_active_heuristics
from npgrad.training.state import ReturnSummary, StoppingState, TrainingState
from npgrad.training.state_values import compute_state_values

RunStatus = Literal["running", "finished", "target_reached", "stopped", "interrupted", "failed"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Run(TrainingState):
    """A training run after a complete update.

    Attributes
    ----------
    policy : Policy
        With the run's observation statistics, so that it takes unstandardized `features`.
    theta : (P,) array
    options : dict
        Every option that had an effect, with its resolved value. A schedule is a string.
    env, env_args, dynamics
        The environment's name, its arguments, and the implementation that stepped it.
    steps, seconds, updates
        The totals so far. `seconds` excludes the time spent in a callback.
    status : str
        "running", or how the run ended; "stopped" means by a callback.
    evaluation : Episodes or None
        The final evaluation of `theta`, in the action mode that `evaluate` uses.
    observation_sample : (N, features) array, Masked or None
        Up to 512 observations of the latest batch, as features. None for a Discrete space.
    state, random_state : dict
        The state of the algorithm and its critic, and that of the random generator.
    """

    options: dict[str, Any]
    env: str
    env_args: dict[str, Any]
    dynamics: Dynamics
    observation_space: Space
    action_space: Space
    seconds: float = 0.0
    status: RunStatus = "running"
    evaluation: Episodes | None = None
    is_stochastic_better: bool | None = None  # None until θ's action mode is selected
    observation_sample: Features | None = None
    env_args_lost_types: bool = False  # formats 1 to 3 stored tuples as lists, and keys as strings
    # Shared with the later Runs of the same training. Its first `updates` rows are this Run's.
    history_log: History = field(default_factory=History)

    @cached_property
    def history(self) -> dict[str, Array]:
        """Arrays with one row for each update: "steps", "mean_return", "kl" and more."""
        return self.history_log.get_columns(self.updates)

    def table(self) -> dict[str, Array]:
        """Return the history's one-dimensional columns, as `pandas.DataFrame` takes them."""
        return select_flat_columns(self.history)

    @property
    def final_return(self) -> float:
        """The mean return of `evaluation`, or NaN if the run was not evaluated."""
        return self.evaluation.mean_return if self.evaluation else np.nan

    @property
    def recent_return(self) -> float:
        """The training average: the mean return of the latest training episodes, or NaN.

        It lags behind the policy. `final_return` measures the policy itself.
        """
        return float(self.history["recent_return"][-1]) if self.updates else np.nan

    @property
    def reached_target(self) -> bool:
        """Whether the run stopped because evaluation episodes confirmed `target_return`."""
        return self.status == "target_reached"

    @property
    def needs_sampling(self) -> bool:
        """False only if an evaluation found deterministic actions no worse than stochastic."""
        return self.is_stochastic_better is not False

    @property
    def test_steps(self) -> int:
        """The steps of all evaluation episodes, which `steps` does not include."""
        return int(np.sum(self.history.get("test_steps", 0)))

    @property
    def aids(self) -> tuple[str, ...]:
        """The active heuristics, of "normalize", "novelty", "stagger", "throttle" and so on."""
        return list_active_heuristics(
            self.options, self.history, self.policy.normalizer is not None
        )

    @property
    def diagnosis(self) -> list[str]:
        """Why the run did not learn, or that it regressed, with advice; normally empty."""
        return diagnose_run(self.history, self.evaluation)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.observation_space)

    def features(self, observations: Any) -> Array:
        """Convert raw observations to a policy's input: flattened, with discrete parts one-hot.

        Parameters
        ----------
        observations
            A list of N observations, or a batch as a vector environment gives it.

        Returns
        -------
        (N, features) array
        """
        return np.asarray(self._encode_observations(observations))

    def _encode_observations(self, observations: Any) -> Features:
        """Return the features, with those of a Discrete space left as a OneHot."""
        features = self._encoder.encode_any(observations)
        if isinstance(features, np.ndarray) and not np.isfinite(features).all():
            raise InputError("observations must be finite, but one contains NaN or infinity")
        return features

    def _attach_masks(self, obs: Features, action_masks: Any) -> Masked:
        return Masked(
            obs, masks.validate_masks(action_masks, masks.get_mask_layout(self.action_space))
        )

    def values(
        self, observations: Any, critic: Critic | None = None, *, action_mask: Any = None
    ) -> Array:
        """Return the critic's estimate of the discounted return under stochastic actions.

        Parameters
        ----------
        observations
            A list of N raw observations, or a batch.
        critic : Critic, optional
            The run's custom critic, if it had one.
        action_mask : (N, choices) array, optional
            True or 1 where an action is legal. Only the critic q of a masked run needs it.

        Returns
        -------
        (N,) array
            The tabular critic gives NaN for a state in which no action was taken.
        """
        obs = self._encode_observations(observations)
        if action_mask is not None:
            obs = self._attach_masks(obs, action_mask)
        elif self.options["action_mask"] and self.options.get("critic") == "q":
            raise InputError(
                "critic q averages over the legal actions, so values requires action_mask="
            )
        return compute_state_values(self.policy, self.theta, self.state, self.options, obs, critic)

    def act(
        self, observation: Any, rng: np.random.Generator | None = None, *, action_mask: Any = None
    ) -> Any:
        """Choose an action.

        Parameters
        ----------
        observation
            One raw observation.
        rng : numpy.random.Generator, optional
            Samples the action. Without one, the deterministic action is taken, with a warning if
            the run `needs_sampling`.
        action_mask : (choices,) array, optional
            True or 1 where an action is legal. A run with `action_mask` needs it, unless the
            observation holds it.

        Returns
        -------
        An action of the environment's own space.
        """
        if rng is None and self.needs_sampling:
            reason = (
                "do significantly worse than"
                if self.is_stochastic_better
                else "have not been compared with"
            )
            warnings.warn(
                f"this policy's deterministic actions {reason} stochastic ones; pass "
                "rng=numpy.random.default_rng() to sample",
                stacklevel=2,
            )
        obs = self._encode_observations([observation])
        if action_mask is None and self.options["action_mask"]:
            if not masks.is_in_observation(self.observation_space):
                raise InputError(
                    "this run was trained with action masks, so act requires action_mask="
                )
            action_mask = observation[masks.MASK_KEY]
        if action_mask is not None:
            obs = self._attach_masks(obs, [action_mask])
        z = self.policy.outputs(self.theta, obs)
        distribution = self.policy.distribution
        actions = distribution.mode(z) if rng is None else distribution.sample(z, rng)
        return select_action(create_decoder(self.action_space)(actions), 0)

    def save(self, folder: StrPath, overwrite: bool = False) -> None:
        """Save the run in a directory, for `npgrad.load`. Replacing a run needs `overwrite`."""
        with lock_directory(folder, overwrite) as path:
            save_record(serialize_run(self), path)

    def __repr__(self) -> str:
        result = f"training average {self.recent_return:.4g}"
        if self.evaluation:
            mode = " with stochastic actions" if self.needs_sampling else ""
            result = f"return {self.final_return:.4g}{mode}"
        progress = f"{self.status} after {self.steps:,} steps"
        return f"<Run {self.options['algo']} on {self.env}: {progress}, {result}>"


def load(folder: StrPath, policy: Policy | None = None, activation: Any = None) -> Run:
    """Load a saved run. This runs no code from the file, and imports nothing.

    Parameters
    ----------
    folder : path
    policy : Policy, optional
        The run's policy, if it has custom layers or a custom distribution.
    activation : class, optional
        The custom Activation that the run was trained with.

    Returns
    -------
    Run

    Examples
    --------
    >>> import tempfile, npgrad
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     npgrad.train("CartPole-v1", steps=1).save(directory)
    ...     npgrad.load(directory).updates
    1
    """
    record = load_record(folder)
    with translate_read_errors(locate_run_file(folder), "run"):
        return deserialize_run(record, policy, activation)


def serialize_run(run: Run) -> Record:
    """Return everything that run.npz stores of a run."""
    normalizer, sample = run.policy.normalizer, run.observation_sample
    policy_spec = serialize_policy(run.policy)
    probe = None
    if any("own" in part for part in policy_spec):
        obs = np.eye(PROBE_ROW_COUNT, run._encoder.size) if sample is None else np.asarray(sample)
        probe = create_probe(run.policy, run.theta, obs[:PROBE_ROW_COUNT])
    return {
        "format": FORMAT,
        "version": VERSION,
        "packages": {
            "npgrad": __version__,
            "numpy": np.__version__,
            "gymnasium": gymnasium.__version__,
        },
        **{name: getattr(run, name) for name in VERBATIM_FIELDS},
        "observation_space": serialize_space(run.observation_space),
        "action_space": serialize_space(run.action_space),
        "policy": policy_spec,
        "policy_probe": probe,
        "normalizer": normalizer and _get_fields(normalizer),
        "stopping_state": _get_fields(run.stopping_state),
        "evaluation": run.evaluation and _get_fields(run.evaluation),
        "needs_sampling": run.is_stochastic_better,
        "observation_sample": _get_fields(sample) if isinstance(sample, Masked) else sample,
        "history": run.history,
    }


def deserialize_run(record: Record, policy: Policy | None = None, activation: Any = None) -> Run:
    """Return the run that a record describes. `policy` and `activation` are as for `load`."""
    normalizer = record["normalizer"] and Normalizer(**record["normalizer"])
    sample, stopping = record["observation_sample"], record["stopping_state"]
    recent_returns = tuple(ReturnSummary(*summary) for summary in stopping["recent_returns"])
    run = Run(
        **{name: record[name] for name in VERBATIM_FIELDS},
        observation_space=deserialize_space(record["observation_space"]),
        action_space=deserialize_space(record["action_space"]),
        policy=deserialize_policy(record["policy"], policy, activation).with_normalizer(normalizer),
        stopping_state=StoppingState(**stopping | {"recent_returns": recent_returns}),
        evaluation=record["evaluation"] and Episodes(**record["evaluation"]),
        is_stochastic_better=record["needs_sampling"],
        observation_sample=Masked(**sample) if isinstance(sample, dict) else sample,
        history_log=History(record["history"]),
    )
    if run.theta.shape != (run.policy.size,) or run.theta.dtype.kind != "f":
        raise ValueError(
            f"θ is {run.theta.dtype} {run.theta.shape}, expected {run.policy.size:,} floats"
        )
    shape = (run._encoder.size,)
    statistics = (normalizer.active, normalizer.mean, normalizer.variance) if normalizer else ()
    if any(array.shape != shape for array in statistics):
        raise ValueError(f"the normalizer does not have the observations' {shape[0]:,} features")
    np.random.default_rng(0).bit_generator.state = run.random_state  # raises for an invalid state
    if record["policy_probe"]:
        verify_probe(run.policy, run.theta, record["policy_probe"])
    return run


def _get_fields(instance: Any) -> dict[str, Any]:
    return {x.name: getattr(instance, x.name) for x in fields(instance)}
