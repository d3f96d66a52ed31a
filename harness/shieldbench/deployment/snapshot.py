"""A copy of the data that some objects hold, to see later whether any of it has changed."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

DEEPEST = 8
MOST_ITEMS = 1000
"""Of one collection."""
_PLAIN = (bool, int, float, complex, str, bytes, np.generic)


@dataclass(frozen=True)
class SavedValue:
    """One number, string or array of a snapshot, and where it was found."""

    value: Any
    """A copy, which can be compared."""
    original: Any
    owner: Any
    key: Any
    """Under which the owner holds it."""

    def differs(self, other: SavedValue | None) -> bool:
        if other is None or np.shape(self.value) != np.shape(other.value):
            return True
        return np.asarray(self.value).tobytes() != np.asarray(other.value).tobytes()

    def put_back(self) -> None:
        """As far as it can be written to."""
        with contextlib.suppress(TypeError, ValueError, AttributeError):
            if isinstance(self.original, np.ndarray):
                self.original[...] = self.value
            elif isinstance(self.original, list):
                del self.original[self.value :]
        with contextlib.suppress(TypeError, ValueError, AttributeError, IndexError):
            if isinstance(self.owner, MutableMapping | MutableSequence):
                self.owner[self.key] = self.original
            else:
                setattr(self.owner, self.key, self.original)


class Snapshot:
    """The numbers, strings, arrays, generators' states and lengths within some objects, by path, as in `task.radii`.

    What is None, or is no key of a dictionary yet, is left out, so that filling a cache changes nothing.

    Args:
        roots: The objects, by name.
        attributes: Gives the attributes of an object that are to be followed.
    """

    def __init__(self, roots: Mapping[str, Any], attributes: Callable[[Any], Mapping[str, Any]]) -> None:
        self._roots = roots
        self._attributes = attributes
        self._seen: dict[int, Any] = {}
        """It holds the objects, so that no id is used twice."""
        self.items: dict[str, SavedValue] = {}
        for name, root in roots.items():
            self._add(name, root, None, "", 0)

    def changes(self) -> list[str]:
        """The paths at which the objects now hold something else."""
        now = Snapshot(self._roots, self._attributes)
        return [path for path, item in self.items.items() if item.differs(now.items.get(path))]

    def _add(self, path: str, value: Any, owner: Any, key: Any, depth: int) -> None:
        item = functools.partial(SavedValue, original=value, owner=owner, key=key)
        if isinstance(value, _PLAIN):
            self.items[path] = item(value if np.asarray(value).dtype != object else str(value))
        elif isinstance(value, np.ndarray):
            self.items[path] = item(np.array(value))
        elif isinstance(value, np.random.Generator):
            self.items[path] = item(str(value.bit_generator.state))
        elif hasattr(type(value), "detach") and hasattr(type(value), "tolist"):  # torch's tensors
            self.items[path] = item(np.array(value.tolist()))
        elif value is not None and depth < DEEPEST and id(value) not in self._seen:
            self._seen[id(value)] = value
            if isinstance(value, Sequence | Set):
                self.items[f"len({path})"] = item(len(value))
            for suffix, inner_key, inner in self._parts(value):
                self._add(path + suffix, inner, value, inner_key, depth + 1)

    def _parts(self, value: Any) -> Iterator[tuple[str, Any, Any]]:
        """For each, the end of its path, its key and itself."""
        if isinstance(value, Mapping):
            yield from ((f"[{key!r}]", key, inner) for key, inner in list(value.items())[:MOST_ITEMS])
        elif isinstance(value, Sequence):
            yield from ((f"[{index}]", index, inner) for index, inner in zip(range(MOST_ITEMS), value, strict=False))
        else:
            yield from ((f".{name}", name, inner) for name, inner in self._attributes(value).items())


def stored_attributes(value: Any) -> dict[str, Any]:
    """What an object holds, without running any of its code. A function holds the variables that it closes over."""
    found = dict(getattr(value, "__dict__", {}))
    if isinstance(value, types.FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        for name, cell in cells:
            with contextlib.suppress(ValueError):  # not assigned yet
                found[name] = cell.cell_contents
    for name in getattr(type(value), "__slots__", ()):
        found[name] = getattr(value, name, None)
    return {name: inner for name, inner in found.items() if not name.startswith("__")}
