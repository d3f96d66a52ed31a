"""A filter's memory belongs to one episode: copies of a filter that share none of it."""

import copy
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from shieldbench.contracts.model import Model, Sample
from shieldbench.contracts.plugin import Parameters
from shieldbench.contracts.products import Product

LARGEST_COPIED_BYTES = 65_536
"""A larger array or collection is taken for a table, and shared."""
BYTES_PER_OBJECT = 32
_SHARED = (Parameters, Product, Model, Sample, type, types.ModuleType, types.FunctionType)


class Copier[T]:
    """Makes a deep copy for each episode, with random numbers of that episode's own.

    The copies share what `build` was given, large tables, and what cannot be copied, such as a solver's handle.
    """

    def __init__(self, original: T) -> None:
        self.original = original
        self._shared: dict[int, Any] = {}
        self._seeds: dict[int, int] = {}
        """For each generator in the original."""
        self._survey(original, set())

    def for_episode(self, episode: int) -> T:
        generators = {name: np.random.default_rng([seed, episode]) for name, seed in self._seeds.items()}
        return copy.deepcopy(self.original, self._shared | generators)

    def _survey(self, value: Any, seen: set[int]) -> int:
        """Notes what is shared, and returns about how many bytes a copy of the value takes."""
        if id(value) in seen or isinstance(value, str | int | float | None):
            return BYTES_PER_OBJECT
        seen.add(id(value))
        if isinstance(value, np.random.Generator):
            self._seeds[id(value)] = int(copy.deepcopy(value).integers(2**63))
            return BYTES_PER_OBJECT
        if not isinstance(value, _SHARED):
            size = _size(value) + sum(self._survey(part, seen) for part in _parts(value))
            if value is self.original or (size <= LARGEST_COPIED_BYTES and self._can_be_copied(value)):
                return size + BYTES_PER_OBJECT
        self._shared[id(value)] = value
        return BYTES_PER_OBJECT

    def _can_be_copied(self, value: Any) -> bool:
        try:
            copy.deepcopy(value, dict(self._shared))
        except Exception:  # each library refuses in its own way
            return False
        return True


def _size(value: Any) -> int:
    size = getattr(value, "nbytes", 0)  # NumPy, torch and JAX
    return size if isinstance(size, int) else 0


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value.values()
    elif isinstance(value, list | tuple | set):
        yield from value
    elif isinstance(value, types.MethodType):
        yield value.__self__
    elif not hasattr(type(value), "__deepcopy__"):  # such a class decides for itself what is copied
        yield from getattr(value, "__dict__", {}).values()
        yield from (getattr(value, name, None) for name in getattr(value, "__slots__", ()))
