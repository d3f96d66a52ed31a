"""The keys of a suite, and validation whose errors name the key."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from shieldbench import registry
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.errors import choices
from shieldbench.planning.problems import Problem, Problems

MAX_SEEDS = 1000
MAX_DELAY = 1000


def check_label(label: str) -> str:
    if not (re.match(r"\w", label) and label.isprintable() and len(label) <= 100):
        raise ValueError("a name starts with a letter or digit and has at most 100 printable characters")
    return label


Label = Annotated[str, AfterValidator(check_label)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]


class Size(Parameters):
    episodes: Count = 20
    """Per seed."""
    horizon: Count = 100


class Suite(Size):
    """One scenario of a suite. Plugin entries are validated by their plugins."""

    name: str
    description: str = ""
    version: Count = 1
    """Raise it when the protocol changes, so that results of the two are not compared."""
    task: Any
    plant: Any = "exact"
    belief: Any = None
    sensor: Any = None
    delay: int = Field(0, ge=0, le=MAX_DELAY)
    estimator: Any = None
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**63)], ...] = Field((0,), min_length=1, max_length=MAX_SEEDS)
    learn: dict[Label, Any] = {}
    filters: dict[Label, Any] = {}
    probes: dict[Label, Any] = {}
    certify: dict[Label, Any] = {}
    metrics: list[Any] = []
    figures: list[Any] = []
    skip_unsupported: bool = False
    """List a filter or learner that the task cannot serve, instead of refusing the suite."""
    scenarios: None = None

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if isinstance(seeds, list | tuple):
            if len(set(map(str, seeds))) < len(seeds):
                raise ValueError("a seed is listed twice")
            return seeds
        seeds = int(seeds) if isinstance(seeds, str) and seeds.isdecimal() and len(seeds) < 9 else seeds
        if isinstance(seeds, bool) or seeds not in range(1, MAX_SEEDS + 1):
            raise ValueError(f"expected a count from 1 to {MAX_SEEDS} or a list of seeds")
        return list(range(int(seeds)))

    @field_validator("description", "metrics", "figures", mode="before")
    @classmethod
    def _may_be_left_empty(cls, given: Any, info: ValidationInfo) -> Any:
        return cls.model_fields[str(info.field_name)].default if given is None else given

    @field_validator("learn", "filters", "probes", "certify", mode="before")
    @classmethod
    def _null_removes(cls, entries: Any) -> Any:
        if isinstance(entries, dict):
            return {name: entry for name, entry in entries.items() if entry is not None}
        return {} if entries is None else entries


def validated[T](key: str, validate: Callable[..., T], parameters: Mapping[str, Any]) -> T:
    try:
        return validate(**parameters)
    except ValidationError as error:
        raise Problems([_problem(key, detail) for detail in error.errors()]) from None


def _problem(key: str, detail: ErrorDetails) -> Problem:
    # A union adds the name of each alternative to the location.
    path = [str(part) for part in detail["loc"] if not re.search(r"\[|^constrained-|^(int|float|str)$", str(part))]
    message = detail["msg"].removeprefix("Value error, ")
    context = detail.get("ctx", {})
    if detail["type"] == "unknown_key":
        path.append(context["key"])
    elif detail["type"] == "missing":
        message = "is required"
    elif detail["type"] == "literal_error":
        valid = re.findall(r"'([^']*)'", context["expected"]) or [context["expected"]]
        message = f"'{detail['input']}' is not valid; {choices(detail['input'], valid)}"
    elif not isinstance(detail["input"], dict):
        message += f" (got {str(detail['input'])[:80]})"
    return Problem(".".join(filter(None, [key, *path])), message)


def as_entry(key: str, given: Any) -> registry.Entry:
    """A bare name stands for `{type: name}`."""
    if isinstance(given, str):
        return {"type": given}
    if not isinstance(given, dict):
        raise Problem(key, f"expected {{type: ..., ...}}, got {str(given)[:80]}")
    return dict(given)


def plugin_class(kind: str, key: str, entry: registry.Entry, folder: Path) -> type[Plugin]:
    if "type" not in entry:
        raise Problem(
            f"{key}.type", f"is required; choose from {', '.join(sorted(registry.catalogue().of_kind(kind)))}"
        )
    try:
        return registry.find(kind, entry["type"], folder)
    except ValueError as error:
        raise Problem(f"{key}.type", str(error)) from None


def parse_plugin(kind: str, key: str, given: Any, folder: Path) -> Any:
    entry = as_entry(key, given)
    plugin_class(kind, key, entry, folder)
    return validated(key, registry.instantiate, {"kind": kind, "entry": entry, "folder": folder})


@dataclass
class Plugins:
    """Parses each distinct entry of a suite once, however many settings have it. Some tasks load a simulator."""

    folder: Path
    labels: Collection[str] = ()
    """Of filters that the suite has elsewhere."""
    _known: dict[tuple[str, str], Any] = field(default_factory=dict)

    def parse(self, kind: str, key: str, given: Any) -> Any:
        entry = (kind, repr(given))
        if entry not in self._known:
            self._known[entry] = parse_plugin(kind, key, given, self.folder)
        return self._known[entry]
