"""The cache serves a result only while all that its job read is unchanged."""

import shutil

import numpy as np
import pytest
from jobs import Project
from safetensors.numpy import save_file

import shieldbench as sb
from shieldbench.cli import main
from shieldbench.execution.supplies import Supplies
from shieldbench.sources.reads import Read, Reads
from shieldbench.sources.shipping import Shipment

READER = """
import importlib, os
from pathlib import Path
from safetensors.numpy import load_file
from toys import Fixed
import pkg.inner

HERE = Path(__file__).parent
WAYS = {
    "beside": lambda self: float((HERE / "force.txt").read_text()),
    "text": lambda self: float(Path(self.text).read_text()),
    "path": lambda self: load_file(self.path)["force"][0],
    "dynamic": lambda self: importlib.import_module("dyn" + "amic").FORCE,
    "listed": lambda self: sum(float(part.read_text()) for part in (HERE / "parts").glob("*.txt")),
    "optional": lambda self: 0.2 if (HERE / "override").exists() else 0.1,
    "unseen": lambda self: float(os.popen(f"cat {HERE}/secret").read()),
    "package": lambda self: pkg.FORCE,
}

class Reader(sb.FilterPlugin):
    way: str
    text: str = ""
    path: Path = Path()

    def build(self) -> sb.Filter:
        with (HERE / "log.txt").open("a") as log:
            log.write("built")
        return Fixed(WAYS[self.way](self))
"""


@pytest.fixture
def project(tmp_path, cluster):
    project = Project(tmp_path / "first")
    project.plugin("mine.py", READER)
    project.write("pkg/inner.py", "")
    project.write("pkg/__init__.py", "FORCE = 0.1")
    return project


def forces(results):
    assert not results.failures
    return {cell: results.traces(cell)[0].actions[0, 0, 0] for cell in results.cells}


def test_each_edit_reruns_just_the_jobs_that_read_the_file(project, tmp_path):
    text, path = tmp_path / "elsewhere.txt", tmp_path / "weights"
    edits = {
        "beside": lambda force: project.write("force.txt", str(force)),
        "text": lambda force: text.write_text(str(force)),
        "path": lambda force: save_file({"force": np.array([force])}, path),
        "dynamic": lambda force: project.write("dynamic.py", f"FORCE = {force}"),
        "listed": lambda force: project.write(f"parts/{force}.txt", "0.1"),
        "optional": lambda force: force > 0.1 and project.write("override", ""),
    }
    named = {"text": f", text: {text}", "path": f", path: {path}"}
    entries = (f"{way}: {{type: 'mine.py:Reader', way: {way}{named.get(way, '')}}}" for way in edits)
    filters = f"filters={{{', '.join(entries)}}}"
    for edit in edits.values():
        edit(0.1)
    assert forces(project.run(filters)) == dict.fromkeys(edits, 0.1)
    assert not project.keys(filters).missing()
    for way, edit in edits.items():
        edit(0.2)
        results = project.run(filters)
        assert (results.ran, forces(results)[way]) == ([f"roll out {way} (seed 0)"], 0.2)
    edits["beside"](0.1)
    project.write("dynamic.py", "FORCE = 0.2  # only a comment is new")
    results = project.run(filters)
    assert (results.ran, forces(results)["beside"]) == ([], 0.1)


def test_a_moved_folder_stays_cached_until_its_own_files_change(project, tmp_path):
    project.write("force.txt", "0.1")
    mine = "filters={mine: {type: 'mine.py:Reader', way: beside}}"
    project.run(mine)
    moved = Project(shutil.move(project.folder, tmp_path / "second"))
    assert not moved.keys(mine).missing()
    moved.write("force.txt", "0.2")
    assert forces(moved.run(mine)) == {"mine": 0.2}


def test_a_packages_init_counts_in_a_second_run_of_one_process(project):
    mine = "filters={mine: {type: 'mine.py:Reader', way: package}}"
    assert forces(project.run(mine)) == {"mine": 0.1}
    project.write("pkg/__init__.py", "FORCE = 0.2")
    results = project.run(mine)
    assert forces(results) == {"mine": 0.2}
    assert results.filter("mine")([0, 0], [0]).action == 0.2


def test_an_edit_to_a_products_method_reruns_what_uses_the_product(project):
    source = """
        from dataclasses import dataclass
        @dataclass
        class Steady(sb.Policy):
            def __call__(self, x):
                return np.full((len(x), 1), FORCE)
        class Mine(sb.Learner):
            def build(self) -> sb.Policy:
                return Steady()
        """
    for force in (0.1, 0.2):
        project.plugin("policy.py", source.replace("FORCE", str(force)))
        assert forces(project.run("learn.nominal=policy.py:Mine")) == {"unfiltered": force}


def test_a_policy_takes_the_weights_beside_its_file_along(project):
    project.plugin(
        "policy.py",
        """
        from pathlib import Path
        def act(observation):
            return np.load(Path(__file__).parent / "weights" / ("last" + ".npy"))
        """,
    )
    (project.folder / "weights").mkdir()
    for force in (0.1, 0.2):
        np.save(project.folder / "weights/last.npy", [force])
        results = project.run("learn.nominal={type: python, function: 'policy.py:act'}")
        assert forces(results) == {"unfiltered": force}
    shutil.rmtree(project.folder / "weights")
    assert results.product("nominal")(np.zeros((1, 2))) == 0.2


def test_a_librarys_function_is_a_policy_too(project):
    results = project.run("task=toys.py:Cart", "learn.nominal={type: python, function: 'numpy:ptp', output: clip}")
    (trace,) = results.traces("unfiltered")
    np.testing.assert_allclose(trace.actions[:, 0, 0], np.ptp(trace.states[:, 0], axis=1))


def test_rerun_is_for_what_no_record_can_see_and_keeps_the_earlier_run(project, capsys):
    mine = "filters.mine={type: 'mine.py:Reader', way: unseen}"
    project.write("secret", "0.1")
    before = sb.run(project.suite, [mine], project.out, quiet=True)
    project.write("secret", "0.2")
    assert sb.plan(project.suite, [mine], project.out).missing == []
    assert main(["plan", str(project.suite), mine, "--rerun", "mine", "--out", str(project.out)]) == 0
    assert "to run   roll out mine (seed 0)\nstudy: 2 cells, 1 jobs to run" in capsys.readouterr().out
    assert len(sb.plan(project.suite, [mine], project.out, rerun=["learn.nominal"]).missing) == 3
    assert forces(sb.run(project.suite, [mine], project.out, rerun=["mine"], quiet=True))["mine"] == 0.2
    assert forces(project.run(mine))["mine"] == 0.2
    assert forces(sb.load("study", project.out, run=before.manifest.id))["mine"] == 0.1
    with pytest.raises(sb.BadInput, match="--rerun: the suite has no 'mien'; nearest valid choice: 'mine'"):
        sb.plan(project.suite, [mine], project.out, rerun=["mien"])


def test_another_machine_is_sent_what_it_opens_and_only_the_names_of_what_it_lists(tmp_path):
    folder = tmp_path / "project"
    (folder / "data").mkdir(parents=True)
    for name in ("data/a.txt", "data/b.txt", ".env"):
        (folder / name).write_text(name)
    supplies = Supplies()

    def ask(aspect, name):
        reads = Reads(paths=[Read(aspect=aspect, path=folder / name, found=None)], folders=[folder])
        return supplies.add_lacking(reads, Shipment(files=dict(supplies.files)))

    asked = [("listing", "data"), ("content", "data/a.txt"), ("content", "data/a.txt"), ("content", ".env")]
    assert [ask(*one) for one in asked] == [True, True, False, False]
    sent = {name.removeprefix(f"{folder}/"): content for name, content in supplies.files.items()}
    assert sent == {"data/.keep": b"", "data/a.txt": b"data/a.txt", "data/b.txt": b""}
