"""Seeding of the random generators that `Env.reset(seed=...)` does not reach."""

import gc
import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import VectorEnv
from numpy.random.mtrand import get_bit_generator, set_bit_generator

# The global generators are process-wide, so only one thread at a time may replace their state.
_GLOBAL_GENERATOR_LOCK = threading.RLock()
# A `np.random.Generator` has no state of its own apart from its BitGenerator's.
_GENERATOR_TYPES = (np.random.BitGenerator, np.random.RandomState, random.Random)


class SeededGenerators:
    """Seeded states for the global generators and for the spaces and generators of `env`.

    The states are installed only within `activate`. Outside it, every generator has the state
    that the caller left it in. Each generator that `env` holds gets an independent stream, so
    sub-environments that were constructed from the same draws do not share their noise.
    """

    def __init__(self, seed: np.random.SeedSequence, env: Any = None) -> None:
        entropy = seed.generate_state(4)
        numpy_rng = np.random.RandomState(entropy)
        self._numpy_state: Any = numpy_rng._bit_generator, numpy_rng.get_state(False)
        self._python_state = random.Random(entropy.tobytes()).getstate()
        self._spaces, self._generators = _find_spaces_and_generators(env)
        self._space_rngs: list[Any] = [np.random.default_rng(entropy)] * len(self._spaces)
        self._states = list(map(_create_state, self._generators, seed.spawn(len(self._generators))))

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Install the seeded states for the block, and restore the caller's afterwards."""
        with _GLOBAL_GENERATOR_LOCK:
            self._swap_states()
            try:
                yield
            finally:
                self._swap_states()

    def _swap_states(self) -> None:
        # A state is valid only for its own type of BitGenerator, and the caller's may be any type.
        bit_generator, numpy_state = self._numpy_state
        self._numpy_state = get_bit_generator(), np.random.get_state(False)  # noqa: NPY002
        set_bit_generator(bit_generator)
        if numpy_state["has_gauss"]:  # a cached normal sample, which set_bit_generator discards
            np.random.set_state(numpy_state)  # noqa: NPY002
        python_state, self._python_state = self._python_state, random.getstate()
        random.setstate(python_state)
        for i, space in enumerate(self._spaces):  # `Space.seed` cannot restore an unseeded space
            self._space_rngs[i], space._np_random = space._np_random, self._space_rngs[i]
        self._states = list(map(_exchange_state, self._generators, self._states))


@contextmanager
def seed_constructor(seed: Any) -> Iterator[None]:
    """Make the draws of an environment's constructor, such as a random map, depend on `seed` only.

    This covers the global generators, and those that Gymnasium creates without a seed.
    """
    seed_rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[4, 0]))
    constructing_thread = os.getpid(), threading.get_ident()

    def create_generator(seed: int | None = None) -> tuple[np.random.Generator, int]:
        if seed is None and (os.getpid(), threading.get_ident()) == constructing_thread:
            seed = int(seed_rng.integers(2**63))
        return original(seed)

    with SeededGenerators(np.random.SeedSequence(seed, spawn_key=[4])).activate():
        original, seeding.np_random = seeding.np_random, create_generator
        try:
            yield
        finally:
            seeding.np_random = original


def _find_spaces_and_generators(env: Any) -> tuple[list[gymnasium.Space[Any]], list[Any]]:
    """Return the spaces and the non-global generators that are reachable from `env`.

    The search follows every reference: attributes, wrappers, containers and closures. It stops
    at classes and modules, whose generators are single objects that no sub-environment duplicates.
    """
    spaces, generators, stack = [], [], [env]
    # The methods' `__self__` are the global generators, which are swapped separately.
    global_methods: list[Any] = [np.random.get_state, random.getstate]
    excluded = [get_bit_generator(), *(method.__self__ for method in global_methods)]
    visited = {id(item): item for item in excluded}  # holding each item keeps its id unique
    while stack:
        item = stack.pop()
        item_type = type(item)
        is_module_namespace = item_type is dict and "__spec__" in item
        if id(item) in visited or is_module_namespace:
            continue
        visited[id(item)] = item
        if issubclass(item_type, (type, ModuleType, random.SystemRandom)):
            continue
        if issubclass(item_type, _GENERATOR_TYPES):
            generators.append(item)
        elif issubclass(item_type, gymnasium.Space):
            spaces.append(item)
            subspaces = getattr(item, "spaces", ())
            stack += subspaces.values() if isinstance(subspaces, dict) else subspaces
        else:
            stack += filter(gc.is_tracked, gc.get_referents(item))
            if issubclass(item_type, (gymnasium.Env, VectorEnv)):
                # The spaces may be class attributes, and `np_random` is created at first access.
                names = "observation_space", "action_space", "np_random"
                stack += [getattr(item, name, None) for name in names]
    return spaces, generators


def _create_state(generator: Any, seed: np.random.SeedSequence) -> Any:
    """Return a state for `generator` that is initialized from `seed`."""
    if isinstance(generator, random.Random):
        return random.Random(seed.generate_state(4).tobytes()).getstate()
    if isinstance(generator, np.random.RandomState):
        return np.random.RandomState(type(generator._bit_generator)(seed)).get_state(False)
    return type(generator)(seed).state


def _exchange_state(generator: Any, state: Any) -> Any:
    """Set the state of `generator`, and return its previous state."""
    previous: Any
    if isinstance(generator, random.Random):
        previous = generator.getstate()
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        previous = generator.get_state(False)
        generator.set_state(state)
    else:
        previous, generator.state = generator.state, state
    return previous
