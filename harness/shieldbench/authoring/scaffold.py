"""Writes a working plugin package. The templates are plain plugins whose names are replaced."""

import importlib.util
import keyword
import re
from pathlib import Path

from shieldbench import registry
from shieldbench.errors import BadInput, choices
from shieldbench.planning.document import read_value

RUNS = {
    "filter": "vehicle filters.mine={name}",
    "learner": "vehicle learn.nominal={name}",
    "metric": "vehicle 'metrics=[{name}]'",
    "task": "quickstart task={name}",
    "uncertainty": "vehicle plant={name}",
}
"""By kind, a shipped suite and the override that brings the new plugin into it."""

_PROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "0.1.0"
requires-python = ">=3.14"
dependencies = ["shieldbench"]
optional-dependencies.test = ["pytest"]

[project.entry-points.shieldbench]
{module} = "{module}"

[tool.hatch.build.targets.wheel]
packages = ["src/{module}"]

[tool.pytest.ini_options]
pythonpath = ["src"]
"""
_TEST = """\
import shieldbench as sb
from {module} import {cls}


def test_{module}_keeps_the_contract():
    assert sb.check({cls}).faults == []
"""
_README = """\
# {name}

A {kind} plugin for shieldbench. Its code is in `src/{module}/__init__.py`; plugins in further modules of
that package are found too.

```
pip install -e '.[test]'
pytest
shieldbench check {name}
shieldbench run {run}
```
"""


def create(kind: str, name: str, parent: Path = Path()) -> list[Path]:
    """Write a package of this `kind` to the new folder `parent / name`, and return its files."""
    if kind not in RUNS:
        raise BadInput(f"cannot write a '{kind}'; {choices(kind, RUNS)}")
    folder = parent / name
    module = name.lower().replace("-", "_")
    cls = "".join(word[:1].upper() + word[1:] for word in re.split("[-_]", name))
    if not re.fullmatch(r"[A-Za-z]([-_]?[A-Za-z0-9]){0,49}", name):
        raise BadInput(
            f"'{name}' cannot name a package: start with a letter, then use up to 49 letters and digits (ASCII), "
            "with single '-' or '_' between them, as in my-filter"
        )
    if folder.exists() or folder.is_symlink():
        raise BadInput(f"{folder} exists already, and stays as it is; choose another name")
    owner = _owner(kind, name, module, cls)
    if owner:
        raise BadInput(f"'{name}' is {owner}; choose another name, such as my-{name}")

    names = {"MyPlugin": cls, "my-plugin": name, "my_plugin": module}
    template = (Path(__file__).parent / "templates" / f"{kind}.py").read_text()
    fields = {"kind": kind, "name": name, "module": module, "cls": cls, "run": RUNS[kind].format(name=name)}
    files = {
        folder / "src" / module / "__init__.py": re.sub("|".join(names), lambda found: names[found[0]], template),
        folder / "tests" / f"test_{module}.py": _TEST.format(**fields),
        folder / "pyproject.toml": _PROJECT.format(**fields),
        folder / "README.md": _README.format(**fields),
    }
    try:
        folder.mkdir()
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    except OSError as error:
        raise BadInput(f"cannot write {folder}: {error.strerror}") from None
    return list(files)


def _owner(kind: str, name: str, module: str, cls: str) -> str | None:
    """What has the name already."""
    if name in registry.catalogue().of_kind(kind):
        return f"the name of an installed {kind}"
    if keyword.iskeyword(module) or keyword.iskeyword(cls) or read_value(name) != name:
        return "a word of Python or YAML"
    spec = importlib.util.find_spec(module)
    if spec and spec.origin:
        return "the name of an installed Python module"
    return None
