"""The heuristics that act outside `run_update`. These classes only name their switches."""

from collections.abc import Mapping

import numpy as np

from npgrad.base.types import Array
from npgrad.training.heuristics.heuristic import Heuristic


class Staggering(Heuristic):
    """The collector truncates some episodes once, to desynchronize the sub-environments."""

    name = option_name = "stagger"
    off_value = False

    def has_acted(self, history: Mapping[str, Array], has_normalizer: bool) -> bool:
        return bool(np.any(history.get("staggered_episodes", 0) > 0))


class LogBarrier(Heuristic):
    """The surrogate's regularizer subtracts a multiple of KL(uniform ‖ π)."""

    name = option_name = "log_barrier"
