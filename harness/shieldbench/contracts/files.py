"""Users' files as parameters. Their content counts, not their place, so they can travel."""

import functools
import pickle
import types
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationInfo, model_serializer, model_validator

from shieldbench.contracts.plugin import Parameters
from shieldbench.contracts.tags import stored_as
from shieldbench.errors import choices
from shieldbench.usercode import namespace


def locate(written: str | Path, folder: Path | None) -> Path:
    """A path is relative to the suite's folder, or else to the current one."""
    path = Path(written).expanduser()
    beside_suite = (folder or Path()) / path
    return (beside_suite if beside_suite.exists() else path).resolve()


def load_module(source: str, folder: Path | None = None) -> types.ModuleType:
    """A user's module.

    Args:
        source: A module's name, or `path/to/file.py`, which can import the files beside it.
        folder: The suite's.
    """
    try:
        if source.endswith(".py"):
            return namespace.current().load_file(locate(source, folder))
        return namespace.current().import_module(source)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {source}: {type(error).__name__}: {error}") from None


@stored_as("file")
class File(Parameters):
    """A file or folder, written as its path. Read it at `path`, which differs from machine to machine."""

    path: Path

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any, info: ValidationInfo) -> Any:
        written = given.get("path") if isinstance(given, dict) else given
        if not (isinstance(written, str | Path) and written):
            raise ValueError("expected a path")
        path = locate(written, info.context and info.context.folder)
        if not path.exists():
            raise ValueError(f"there is no file {path}")
        return {"path": path}

    @model_serializer
    def __str__(self) -> str:
        return str(self.path)

    def parts(self) -> list[Path]:
        """Every file that it consists of. They keep their relative places when they travel."""
        return sorted(part for part in self.path.rglob("*") if part.is_file()) if self.path.is_dir() else [self.path]


@stored_as("function")
class Function(Parameters):
    """A callable, written as `path/to/file.py:name` or `module:name`."""

    source: str
    name: str

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, dict):
            return given
        if not (isinstance(given, str) and ":" in given):
            raise ValueError("expected path/to/file.py:name or module:name")
        source, _, name = given.rpartition(":")
        folder = info.context and info.context.folder
        return {"source": str(locate(source, folder)) if source.endswith(".py") else source, "name": name}

    @model_validator(mode="after")
    def _exists(self) -> Self:
        offered = [name for name, member in vars(self.module).items() if callable(member)]
        if self.name not in offered:
            raise ValueError(f"{self.source} has no function '{self.name}'; {choices(self.name, offered)}")
        return self

    @model_serializer
    def __str__(self) -> str:
        return f"{self.source}:{self.name}"

    @functools.cached_property
    def module(self) -> types.ModuleType:
        return load_module(self.source)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).model_validate, (str(self),)

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self.module, self.name)(*arguments, **keywords)


@dataclass(frozen=True)
class Parcel:
    """Takes a value to another process on this machine, although its classes may come from plugin files."""

    value: Any

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        modules = namespace.current()
        modules.reinstate()
        content = pickle.dumps(self.value)
        return _unwrap, (modules.files_behind(content), content)


def _unwrap(files: list[Path], content: bytes) -> Parcel:
    for file in files:
        namespace.current().load_file(file)
    return Parcel(pickle.loads(content))
