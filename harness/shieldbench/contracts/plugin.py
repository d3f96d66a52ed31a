"""The base of every plugin: frozen, validated parameters."""

import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticCustomError

from shieldbench.errors import choices


@dataclass(frozen=True)
class Context:
    """What validation needs to read the entries of a suite."""

    find: Callable[[str, object, Path | None], type[Plugin]]
    folder: Path | None


@dataclass(frozen=True)
class Resources:
    """What a job reserves, all at once and on one machine. Further cores are for Ray actors that it starts."""

    cores: int = 1
    gpus: float = 0.0


@dataclass(frozen=True)
class SearchRange:
    """Where a parameter's best value is to be sought: `margin: Annotated[float, SearchRange(0, 0.6)] = 0.1`."""

    low: float
    high: float
    log: bool = False
    """Whether ratios matter, and not differences."""

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError(f"a search range needs low < high, and 0 < low if log: not {self}")


@dataclass(frozen=True)
class SearchChoices:
    """The values to try for a parameter: `value: Annotated[str, SearchChoices(("peak", "cost"))]`."""

    values: tuple[Any, ...]


class Parameters(BaseModel):
    """Frozen settings that refuse unknown keys, non-finite numbers and booleans given for numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            for key in given:
                if key not in cls.model_fields:
                    context = {"key": str(key), "hint": choices(key, cls.model_fields)}
                    raise PydanticCustomError("unknown_key", "unknown key; {hint}", context)
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_booleans_apart(cls, given: Any, parse: Any) -> Any:
        parsed = parse(given)
        both_lists = isinstance(given, list) and isinstance(parsed, list | tuple)
        pairs = zip(given, parsed, strict=False) if both_lists else [(given, parsed)]
        if any(isinstance(before, bool) and not isinstance(after, bool) for before, after in pairs):
            raise ValueError("expected a number, but YAML reads true, false, yes, no, on and off as booleans")
        return parsed

    def as_dict(self) -> dict[str, Any]:
        """Unlike `dict(self)`, without what cached properties have computed."""
        return {name: getattr(self, name) for name in type(self).model_fields} | (self.model_extra or {})


class Plugin(Parameters):
    """Parameters, and a `build` method whose annotated arguments say what it needs.

    `class Mine(FilterPlugin, name="mine")` sets the name that suites give as `type`. A field that is
    annotated with a kind of plugin takes `{type: ..., ...}` or a bare name.
    """

    kind: ClassVar[str]
    """The family that the plugin belongs to; names are unique within it."""
    plugin_name: ClassVar[str | None] = None
    stored: ClassVar[bool] = False
    """Whether `build` runs as a job of its own, with its result cached in the store."""
    fallbacks: ClassVar[Mapping[str, str]] = {}
    """By parameter, the product to take if the one that its default names is missing or of another type."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        cls.plugin_name = name

    @model_validator(mode="wrap")
    @classmethod
    def _from_entry(cls, given: Any, parse: ModelWrapValidatorHandler[Any], info: ValidationInfo) -> Any:
        entry = {"type": given} if isinstance(given, str) else given
        if not (isinstance(entry, dict) and info.context and "kind" in vars(cls) and not hasattr(cls, "build")):
            return parse(given)
        if "type" not in entry:
            raise ValueError(f"needs a type; see `shieldbench list {cls.kind}`")
        chosen: type[Plugin] = info.context.find(cls.kind, entry["type"], info.context.folder)
        parameters = {key: value for key, value in entry.items() if key != "type"}
        return chosen.model_validate(parameters, context=info.context)

    @property
    def resources(self) -> Resources:
        """What each job that builds this plugin reserves."""
        return Resources()

    def named_modules(self) -> tuple[str, ...]:
        """The modules that it imports because a parameter names them. Their code counts in the keys of its jobs."""
        return ()

    @classmethod
    def search_space(cls) -> dict[str, SearchRange | SearchChoices]:
        """What its fields declare, by name."""
        return {
            name: declared
            for name, field in cls.model_fields.items()
            for declared in field.metadata
            if isinstance(declared, SearchRange | SearchChoices)
        }

    def check(self, task: Any) -> None:
        """Raise `Unsupported` if the task does not suit. Runs before any job; types need no check here."""

    def check_belief(self, belief: Any) -> None:
        """Likewise for the `belief` that `build` asks for, unless that has yet to be fitted."""

    @classmethod
    def signature(cls) -> tuple[dict[str, Any], Any]:
        """The types that `build` needs, by argument name, and the type that it returns."""
        build = getattr(cls, "build", None)
        if build is None:
            return {}, cls
        needs = typing.get_type_hints(build)
        return needs, needs.pop("return", None)
