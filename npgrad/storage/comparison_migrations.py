"""Migrating a stored comparison from an earlier format version to the current one."""

import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from npgrad.storage.migrations import add_missing_options
from npgrad.storage.values import encode_env_args


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return the content of comparison.json in the current version."""
    if manifest["version"] > 1:
        return manifest
    for options in manifest["options"].values():
        add_missing_options(options)
    cells = manifest.get("cells", {})
    return manifest | {
        "version": 2,
        "env_args": encode_env_args(manifest["env_args"]),
        "cells": cells,
        "names": {
            label: _infer_name(cells.get(label, {}).get("method", label), options)
            for label, options in manifest["options"].items()
        },
        "directories": {label: _get_version_1_directory(label) for label in manifest["options"]},
    }


def migrate_run(record: dict[str, Any], request: Mapping[str, Any]) -> None:
    """Fill in, in place, the "reached" column of a comparison's run of run format version 1."""
    is_version_1 = request.get("target_return") is not None and "stop_at_target" not in request
    history = record["history"]
    if is_version_1 and not (history["reached"] != "").any():
        is_above_target = history["recent_return"] >= request["target_return"]
        history["reached"] = np.where(history["recent_is_full"] & is_above_target, "training", "")


def _infer_name(label: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parts of `label` if it is a SPEC of `options`. Version 1 stored only the label."""
    parts = label.split(":")
    algorithm = "" if "=" in parts[0] else parts.pop(0)
    settings = [part.split("=", 1) for part in parts]
    is_spec = algorithm.lower() in ("", options["algo"].lower()) and all(
        len(setting) == 2 and setting[0].strip().lower().replace("-", "_") in options
        for setting in settings
    )
    if label and is_spec:
        return {"base": algorithm, "settings": settings, "is_custom": False}
    return {"base": label, "settings": [], "is_custom": True}


def _get_version_1_directory(label: str) -> str:
    name = re.sub(r"[^a-z0-9_.]+", "-", label.lower()).strip("-.")[:60]
    return name if name == label != "" else f"{name or 'method'}-{zlib.crc32(label.encode()):08x}"
