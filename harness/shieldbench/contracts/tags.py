"""Tags: the names under which classes are stored. A tagged class can be moved or renamed freely."""

from collections.abc import Callable

from shieldbench.usercode.packages import is_built_in

_classes: dict[str, type] = {}


def stored_as[Class: type](tag: str) -> Callable[[Class], Class]:
    """Store a dataclass or `Parameters` under `tag` instead of under its module and name.

    Args:
        tag: Unique among all plugins, and never changed. The names of the class's fields must stay too.
    """

    def mark(cls: Class) -> Class:
        holder = _classes.get(tag)
        if holder and is_built_in(holder) and not is_built_in(cls):
            raise ValueError(f"the tag '{tag}' belongs to the built-in {holder.__name__}; choose another")
        cls.__stored_as__ = tag  # type: ignore[attr-defined]
        _classes[tag] = cls
        return cls

    return mark


def tag_of(cls: type) -> str | None:
    """A subclass does not inherit its parent's tag."""
    tag: str | None = vars(cls).get("__stored_as__")
    return tag


def class_with(tag: str) -> type | None:
    """Among the classes that have been imported."""
    return _classes.get(tag)
