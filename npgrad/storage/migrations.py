"""Migrating a run's record from an earlier format version to the current one."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from npgrad.base.types import Array
from npgrad.policies.normalizer import Normalizer
from npgrad.storage.values import is_same_value

# The columns that version 1 lacks, each with the value that means "not measured".
_VERSION_2_COLUMNS = {
    "test_return": np.nan,
    "test_episodes": 0,
    "test_steps": 0,
    "reached": "",
    **dict.fromkeys(["terminations", "lowest_reward", "highest_reward", "clipped_actions"], np.nan),
    **dict.fromkeys(["step_scale", "novelty_weight", "max_kl", "max_ratio"], np.nan),
}
_OPTION_COLUMNS = ("gae_lambda", "entropy_bonus", "learning_rate", "damping", "kl_limit", "clip")


def migrate_record(record: dict[str, Any]) -> None:
    """Migrate a record of any earlier format version to the current one, in place."""
    migrations = (_migrate_version_1, _migrate_version_2, _migrate_version_3)
    for version, migrate in enumerate(migrations, 1):
        if record["version"] == version:
            migrate(record)
            record["version"] = version + 1


def _migrate_version_1(record: dict[str, Any]) -> None:
    """Migrate in place. Options that version 1 lacks get the values that disable them."""
    options, state = record["options"], record["state"]
    normalizer = Normalizer(**record["normalizer"])
    if not normalizer.count:
        record["normalizer"] = None
    if options["algo"] == "ddpg" and state:  # DDPG's replay buffer held standardized observations
        for name in ("obs", "next_obs"):
            state["replay"][name] = normalizer.scale * state["replay"][name] + normalizer.mean

    added: dict[str, Any] = {"stop_at_target": True, "stagger": False}
    added |= {"entropy_bonus": 0.0, "log_barrier": 0.0} if "critic" in options else {}
    added |= {"throttle_kl": 0.0} if options["algo"] in ("ppo", "reinforce", "penalty") else {}
    if options.get("critic") == "linear":
        added["novelty"] = 0.0
        if state:
            critic = {
                name: state["critic"][name] for name in ("unit", "frequencies", "phases", "w")
            }
            state["critic"] = critic | {"reward_offset": 0.0}
    record["options"] = added | options

    option_values = {name: record["options"].get(name) for name in _OPTION_COLUMNS}
    fill_values = _VERSION_2_COLUMNS | {
        name: np.nan if value is None else value for name, value in option_values.items()
    }
    if record["updates"]:
        record["history"] |= {
            name: np.full(record["updates"], x) for name, x in fill_values.items()
        }


def _migrate_version_2(record: dict[str, Any]) -> None:
    """Migrate in place. The run keeps its options, except those of removed heuristics."""
    options, state = record["options"], record["state"]
    options.pop("optimism", None)
    added: dict[str, Any] = {
        "preset": "auto",
        "stagger": True,
        "action_mask": False,
        "info_keys": (),
    }
    added |= {"novelty": 0.0} if "critic" in options else {}
    if options.get("batch_steps", 0) is None:
        options["batch_steps"] = "1000..4000@48000"  # the schedule that None stood for
    record["options"] = added | options
    state.pop("step_scale", None)  # recovered from the history
    if options.get("critic") == "table" and state:
        critic = state["critic"]
        state["critic"] = {"counts": critic["counts"], "values": critic["real"]}
    if record["updates"]:
        for name in ("recent_error", "lowest_return", "staggered_episodes", "batch_steps"):
            record["history"][name] = np.full(record["updates"], np.nan)
        record["history"]["steps_under_way"] = np.zeros(record["updates"], int)
        record["history"]["needs_sampling"] = record["history"]["reached"] == "sampled"
    if not (record["updates"] and record["history"]["reached"][-1]):
        record["needs_sampling"] = None  # only a target test compared the action modes


def _migrate_version_3(record: dict[str, Any]) -> None:
    """Migrate in place. Version 3 stored every sequence as a list, and every key as a string."""
    history = record["history"]
    record["options"] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in record["options"].items()
    }
    for options in record["options"], record.get("request") or {}:
        add_missing_options(options)
    record |= {"env_args_lost_types": True, "observation_sample": None, "policy_probe": None}
    record["options"]["eval_episodes"], record["evaluation"] = None, None
    rows = [dict(zip(history, x, strict=True)) for x in zip(*history.values(), strict=True)]
    was_evaluated = record["status"] in ("finished", "target_reached", "stopped") and rows
    record.setdefault("needs_sampling", bool(rows[-1]["needs_sampling"]) if was_evaluated else None)
    record["steps_under_way"] = int(rows[-1]["steps_under_way"]) if rows else 0
    record["heuristic_states"] = _recover_heuristic_states(history) if rows else {}
    record["stopping_state"] = {
        "last_test_steps": 0,
        "failed_test_count": 0,
        "is_confirmed": record["status"] == "target_reached",
        "recent_returns": tuple(
            (int(row["steps"]), int(row["episodes"]), float(row["lowest_return"]))
            for row in rows
            if not np.isnan(row["lowest_return"])
        ),
    }


def add_missing_options(options: dict[str, Any]) -> None:
    """Add, in place, the options that version 3 lacked, with the values that it implied."""
    if "log_std" in options:
        added = {"distribution": "gaussian", "rescale_actions": True}
        # A comparison stores "-" for the architecture of a policy=.
        options |= dict.fromkeys(added, "-") if options["log_std"] == "-" else added
    if "critic_epochs" in options:
        options |= {"critic_target": "lambda_return", "critic_standardize": True}


def _recover_heuristic_states(history: dict[str, Array]) -> dict[str, Any]:
    """Return the states that version 3 recomputed from the history before every update."""
    is_informative = history["lowest_reward"] < history["highest_reward"]
    bonus_state = {
        "termination_count": int(np.nansum(history["terminations"])),
        "informative_steps": int(np.diff(history["steps"], prepend=0)[is_informative].sum()),
    }
    if not history["novelty_weight"][-1] > 0:  # a bonus that has ended never starts again
        bonus_state["informative_steps"] = 10**18
    last_scale = float(np.nan_to_num(history["step_scale"][-1], nan=1))
    step_size_state = {"last_scale": last_scale, "last_kl": float(history["kl"][-1])}
    return {"novelty": bonus_state, "throttle": step_size_state}


def list_ambiguous_env_args(env_args: Mapping[str, Any]) -> list[str]:
    """Return the names of the arguments whose types versions 1 to 3 may have changed."""
    return [name for name, value in env_args.items() if isinstance(value, list | dict)]


def is_same_untyped_value(stored: Any, value: Any) -> bool:
    """Return whether versions 1 to 3, which used plain JSON, would store `value` as `stored`."""
    try:
        return is_same_value(stored, json.loads(json.dumps(value, default=np.generic.item)))
    except (TypeError, ValueError):  # JSON cannot represent the value
        return False
