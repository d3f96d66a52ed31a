"""Each plugin gets the modules beside it, as they are on disk."""

import pickle
import sys

import pytest

from shieldbench.usercode import namespace
from shieldbench.usercode.namespace import Namespace

PLUGIN = """
import importlib
import utils
from pkg.inner import NAME

def names():
    import utils as late
    from pkg import sibling
    return utils.NAME, NAME, late.NAME, importlib.import_module("dynamic").NAME, sibling.relative()
"""


def project(folder, name):
    (folder / "pkg").mkdir(parents=True)
    (folder / "plugin.py").write_text(PLUGIN)
    (folder / "pkg/__init__.py").touch()
    (folder / "pkg/sibling.py").write_text("def relative():\n    from .inner import NAME\n    return NAME\n")
    for module in ("utils", "dynamic", "pkg/inner"):
        (folder / f"{module}.py").write_text(f"NAME = {name!r}\nclass Thing: pass\n")
    return folder / "plugin.py"


@pytest.fixture(autouse=True)
def afresh():
    yield
    namespace.start_afresh()


def test_two_folders_each_get_their_own_modules_however_they_import_them(tmp_path):
    first, second = (Namespace().load_file(project(tmp_path / name, name)) for name in "ab")
    together = Namespace()
    third, fourth = (together.load_file(tmp_path / name / "plugin.py") for name in "ab")
    for _ in range(2):
        assert [set(one.names()) for one in (first, second, third, fourth)] == [{"a"}, {"b"}, {"a"}, {"b"}]


def test_a_folder_does_not_get_another_folders_module(tmp_path):
    modules = Namespace()
    modules.load_file(project(tmp_path / "a", "a"))
    (tmp_path / "lonely.py").write_text("import utils")
    with pytest.raises(ModuleNotFoundError, match="utils"):
        modules.load_file(tmp_path / "lonely.py")


def test_files_of_one_folder_share_a_helper_but_namespaces_do_not(tmp_path):
    plugin = project(tmp_path, "a")
    (tmp_path / "other.py").write_text("import utils")
    modules = Namespace()
    helper = modules.load_file(plugin).utils
    assert Namespace(private=True).load_file(plugin).utils is not helper
    assert modules.load_file(tmp_path / "other.py").utils is helper


def test_an_edit_within_the_same_second_counts(tmp_path):
    plugin = project(tmp_path, "a")
    assert namespace.current().load_file(plugin).utils.NAME == "a"
    (tmp_path / "utils.py").write_text((tmp_path / "utils.py").read_text().replace("'a'", "'b'"))
    namespace.start_afresh()
    assert namespace.current().load_file(plugin).utils.NAME == "b"


def test_the_program_keeps_its_own_module_of_the_same_name(tmp_path, monkeypatch):
    own = type(sys)("utils")
    monkeypatch.setitem(sys.modules, "utils", own)
    assert set(Namespace().load_file(project(tmp_path, "a")).names()) == {"a"}
    assert sys.modules["utils"] is own


def test_a_file_does_not_hide_a_library(tmp_path):
    (tmp_path / "plugin.py").write_text("import numpy, random")
    for library in ("numpy", "random"):
        (tmp_path / f"{library}.py").write_text("raise SystemExit")
    module = Namespace().load_file(tmp_path / "plugin.py")
    assert (module.numpy, module.random) == (sys.modules["numpy"], sys.modules["random"])


def test_pickle_finds_a_helper_that_the_plugin_has_not_imported(tmp_path):
    namespace.current().load_file(project(tmp_path, "a"))
    assert pickle.loads(b"cdynamic\nNAME\n.") == "a"
