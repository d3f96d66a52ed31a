"""A filter's own random numbers as latents, where it draws them from a generator that it keeps."""

import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shieldbench import Array, Filter, Model, Parameters, Product, Sample
from shieldbench_plugins.evaluation.rare.generator import Cursor, LatentGenerator

_NOT_SEARCHED = (Parameters, Product, Model, Sample, type, types.ModuleType, types.FunctionType)


class FilterNoise:
    """Feeds the generators of filters from latents, until `release`.

    What a filter draws for all episodes of a batch in common, or from elsewhere, stays as random as it was.

    Args:
        deciders: One filter for the whole batch, or one for each row.
    """

    def __init__(self, deciders: Sequence[Filter]) -> None:
        self._cursors = [Cursor(np.empty((1, 0))) for _ in deciders]
        self._replaced: list[tuple[dict[str, Any], str, np.random.Generator]] = []
        for decider, cursor in zip(deciders, self._cursors, strict=True):
            for attributes, name in list(_generators(decider, set())):
                original = attributes[name]
                self._replaced.append((attributes, name, original))
                attributes[name] = LatentGenerator(cursor, original.bit_generator)

    def __bool__(self) -> bool:
        return bool(self._replaced)

    @property
    def used(self) -> int:
        """The most latents that a row has taken since `load`."""
        return max(cursor.used for cursor in self._cursors)

    def load(self, latents: Array) -> None:
        """Supply the next decision's latents, (n, width)."""
        shares = latents.reshape(len(self._cursors), -1, latents.shape[1])
        for cursor, share in zip(self._cursors, shares, strict=True):
            cursor.load(share)

    def release(self) -> None:
        for attributes, name, original in self._replaced:
            if isinstance(attributes.get(name), LatentGenerator):
                attributes[name] = original


def _generators(holder: Any, seen: set[int]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each attribute that is a generator, however deep, as its object's attributes and its name."""
    if id(holder) in seen or isinstance(holder, _NOT_SEARCHED):
        return
    seen.add(id(holder))
    attributes = getattr(holder, "__dict__", {})
    for name, value in attributes.items():
        if type(value) is np.random.Generator:
            yield attributes, name
        else:
            yield from _generators(value, seen)
