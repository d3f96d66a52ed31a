"""No file of the user's is overwritten or deleted."""

import json
import os

import pytest

from shieldbench.digests import digest
from shieldbench.reporting import folder as module
from shieldbench.reporting.folder import Folder

TABLE = b"cell,scenario,label,filter\na,main,a,backup\nb,main,b,backup\n"


def contents(path):
    files = [file for file in path.rglob("[!.]*") if file.is_file()]
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


def test_our_own_files_are_replaced_and_removed(tmp_path):
    Folder(tmp_path).write({"a.csv": b"1", "figures/b.png": b"2"})
    Folder(tmp_path).write({"a.csv": b"3"})
    Folder(tmp_path).remove(["figures/b.png"])
    assert contents(tmp_path) == {"a.csv": b"3"}


@pytest.mark.parametrize("edit", [None, b"mine", TABLE + b"# a note", TABLE[:-16], TABLE[:-1]])
def test_a_foreign_or_edited_file_stays_and_ours_goes_beside_it(tmp_path, caplog, edit):
    if edit:
        Folder(tmp_path).write({"summary.csv": TABLE})
    theirs = edit or b"foreign"
    (tmp_path / "summary.csv").write_bytes(theirs)
    for ours in (TABLE, b"later"):
        Folder(tmp_path).write({"summary.csv": ours})
        assert contents(tmp_path) == {"summary.csv": theirs, "summary.shieldbench.csv": ours}
    assert Folder(tmp_path).find("summary.csv") == tmp_path / "summary.shieldbench.csv"
    assert "summary.shieldbench.csv" in caplog.text
    Folder(tmp_path).remove(["summary.csv"])
    assert contents(tmp_path) == {"summary.csv": theirs}


def test_ours_returns_to_its_name_once_that_is_free_and_an_edited_stand_in_stays_too(tmp_path):
    (tmp_path / "a.md").write_bytes(b"first")
    Folder(tmp_path).write({"a.md": b"1"})
    (tmp_path / "a.shieldbench.md").write_bytes(b"second")
    Folder(tmp_path).write({"a.md": b"2"})
    assert contents(tmp_path) == {"a.md": b"first", "a.shieldbench.md": b"second", "a.shieldbench-2.md": b"2"}
    (tmp_path / "a.md").unlink()
    Folder(tmp_path).write({"a.md": b"3"})
    assert contents(tmp_path) == {"a.md": b"3", "a.shieldbench.md": b"second"}


def test_an_edit_that_equals_our_next_file_is_still_the_users(tmp_path):
    Folder(tmp_path).write({"suite.yaml": b"episodes: 4"})
    (tmp_path / "suite.yaml").write_bytes(b"episodes: 8")
    Folder(tmp_path).write({"suite.yaml": b"episodes: 8"})
    assert contents(tmp_path) == {"suite.yaml": b"episodes: 8"}
    Folder(tmp_path).write({"suite.yaml": b"episodes: 4"})
    assert contents(tmp_path) == {"suite.yaml": b"episodes: 8", "suite.shieldbench.yaml": b"episodes: 4"}


def test_a_folder_a_link_or_a_file_in_the_way_stays(tmp_path):
    (tmp_path / "report.html").mkdir()
    (tmp_path / "a.csv").symlink_to("nowhere")
    (tmp_path / "figures").write_bytes(b"mine")
    Folder(tmp_path).write({"report.html": b"1", "a.csv": b"2", "figures/b.png": b"3"})
    ours = {"report.shieldbench.html": b"1", "a.shieldbench.csv": b"2", "figures.shieldbench/b.png": b"3"}
    assert contents(tmp_path) == ours | {"figures": b"mine"}
    assert (tmp_path / "a.csv").is_symlink()


@pytest.mark.parametrize(("name", "content"), [("summary.csv", TABLE), ("manifest.json", b'{"plan":{"name":"a"}}')])
@pytest.mark.parametrize("lost", [8, 100])
def test_a_file_that_breaks_off_is_no_edit(tmp_path, name, content, lost):
    Folder(tmp_path).write({name: content})
    os.truncate(tmp_path / name, max(0, len(content) - lost))
    Folder(tmp_path).write({name: content})
    assert contents(tmp_path) == {name: content}


def test_an_interruption_leaves_none_of_our_files_unknown(tmp_path, monkeypatch):
    Folder(tmp_path).write({"a": b"1", "b": b"1"})
    write = module.write_atomically

    def until_b(path, content):
        if path.name == "b":
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(module, "write_atomically", until_b)
        Folder(tmp_path).write({"a": b"2", "b": b"2"})
    Folder(tmp_path).write({"a": b"3", "b": b"3"})
    assert contents(tmp_path) == {"a": b"3", "b": b"3"}


def test_the_files_of_version_0_1_are_known_as_ours(tmp_path):
    old = {"a.csv": b"1", "manifest.json": b'{"plan":{}}', "failures.log": b"x\nTraceback (most recent call last)"}
    for name, content in old.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / ".files.json").write_text(json.dumps({"inputs": "", "files": {"a.csv": digest(b"1")}}))
    folder = Folder(tmp_path)
    folder.remove(["failures.log", *folder.report_files()])
    folder.write({"manifest.json": b"new"})
    assert contents(tmp_path) == {"manifest.json": b"new"}
