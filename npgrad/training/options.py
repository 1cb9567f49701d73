"""What a user can choose for a run: the algorithms, the heuristics and the training options."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from npgrad.algorithms.algorithm import Algorithm
from npgrad.algorithms.ddpg import DDPG
from npgrad.algorithms.npg import NPG
from npgrad.algorithms.penalty import Penalty
from npgrad.algorithms.ppo import PPO
from npgrad.algorithms.reinforce import Reinforce
from npgrad.algorithms.trpo import TRPO
from npgrad.base.kinds import NON_NEGATIVE, Choice, Flag, Integer, Names, Real
from npgrad.base.options import Options, defer_option, get_declarations, option
from npgrad.base.schedules import Scheduled
from npgrad.base.types import Array
from npgrad.envs.collector import DEFAULT_EPISODE_CAP
from npgrad.envs.env_factory import DEFAULT_NUM_ENVS
from npgrad.training.heuristics.adaptive_step_size import AdaptiveStepSize
from npgrad.training.heuristics.exploration_bonus import ExplorationBonus
from npgrad.training.heuristics.external import LogBarrier, Staggering
from npgrad.training.heuristics.heuristic import Heuristic
from npgrad.training.heuristics.normalization import Normalization
from npgrad.training.presets import PRESETS

ALGORITHMS: dict[str, type[Algorithm]] = {
    cls.name: cls for cls in (Reinforce, NPG, TRPO, Penalty, PPO, DDPG)
}
# In the order in which they are applied.
HEURISTICS = (Normalization, ExplorationBonus, Staggering, AdaptiveStepSize, LogBarrier)
SCHEDULED_OPTIONS = tuple(
    dict.fromkeys(
        name
        for cls in ALGORITHMS.values()
        for name, declaration in get_declarations(cls).items()
        if isinstance(declaration.kind, Scheduled)
    )
)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Options):
    """The options of `train` that belong to neither the algorithm nor the policy."""

    preset: str = option("auto", Choice(PRESETS), "the values of the options that are not passed")
    steps: int = option(100_000, Integer(1), "stop after the update that reaches this many steps")
    target_return: float | None = option(
        None, Real(), "a mean return to confirm on evaluation episodes"
    )
    stop_at_target: bool = option(True, Flag(), "stop once target_return is confirmed")
    eval_episodes: int | None = option(
        None,
        Integer(0, 10**7),
        "episodes of the final evaluation; 0 skips it, and none follows the step budget",
    )
    seed: int = option(0, Integer(0), "the seed of all random generators")
    num_envs: int = defer_option(
        DEFAULT_NUM_ENVS, Integer(1, 4096), "the number of sub-environments"
    )
    batched: bool = option(True, Flag(), "use batched dynamics for an id that has them")
    action_mask: bool = option(False, Flag(), "take only the actions that the environment allows")
    info_keys: tuple[str, ...] = option((), Names(), "numbers to record from each step's info")
    episode_cap: int = option(
        DEFAULT_EPISODE_CAP, Integer(1), "the steps after which a complete episode is truncated"
    )
    normalize: str = defer_option(
        "running",
        Choice(["running", "frozen", "off"]),
        "a heuristic: standardize Box observations by all steps so far, by the warm-up's, or not "
        "at all",
    )
    warmup_steps: int = option(1000, Integer(1, 10**7), "steps that set the initial statistics")
    stagger: bool = option(
        True, Flag(), "a heuristic: truncate episodes once, to desynchronize the sub-environments"
    )
    dtype: str = defer_option("float64", Choice(["float64", "float32"]), "the precision of θ")
    save_every: float = option(30.0, NON_NEGATIVE, "seconds between saves to the output directory")

    def get_inactive_options(self) -> dict[str, str]:
        inactive = {}
        if self.normalize == "off":
            inactive["warmup_steps"] = "with normalize=off"
        if self.target_return is None:
            inactive["stop_at_target"] = "without a target_return"
        return inactive


def create_heuristics(options: Mapping[str, Any]) -> tuple[Heuristic, ...]:
    """Return every heuristic, each with the value that its switch has in `options`."""
    return tuple(cls(options.get(cls.option_name, cls.off_value)) for cls in HEURISTICS)


def list_active_heuristics(
    options: Mapping[str, Any], history: Mapping[str, Array], has_normalizer: bool
) -> tuple[str, ...]:
    """Return the names of the heuristics that affected a run with these options and history."""
    heuristics = create_heuristics(options)
    return tuple(x.name for x in heuristics if x.has_acted(history, has_normalizer))


def describe_method(options: Mapping[str, Any], aids: Iterable[str]) -> str:
    """Return the preset, the critic and the active heuristics in one line."""
    # DDPG, the algorithm with target networks, has a Q network and no option `critic`.
    critic = options.get("critic", "q" if "target_rate" in options else "none")
    preset = options.get("preset", "auto")
    return f"preset {preset}; critic {critic}; heuristics: {', '.join(aids) or 'none'}"
