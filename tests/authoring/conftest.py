import sys
import tomllib

import pytest

from shieldbench import registry
from shieldbench.usercode.packages import entry_points


def forget_packages():
    entry_points.cache_clear()
    registry.catalogue.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Registers a project's entry points in this process, as `pip install -e` would. The tutorial's test uses pip."""
    before = set(sys.modules)

    def install(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        info = tmp_path / "site" / f"{project['name'].replace('-', '_')}-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
        points = (f"{name} = {module}\n" for name, module in project["entry-points"]["shieldbench"].items())
        (info / "entry_points.txt").write_text("".join(["[shieldbench]\n", *points]))
        monkeypatch.syspath_prepend(tmp_path / "site")
        monkeypatch.syspath_prepend(folder / "src")
        forget_packages()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield install
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(vars(sys.modules[name]).get("__file__")):
            del sys.modules[name]
    forget_packages()
