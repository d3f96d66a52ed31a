"""An export carries all that its jobs read, and shares no module with another."""

import contextlib
import shutil
from pathlib import Path

import pytest

import shieldbench as sb

# File names are put together at run time, so that only a record of the job's reads can find them.
PLUGINS = """\
import importlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import utils

import shieldbench as sb

HERE = Path(__file__).parent

@dataclass(frozen=True)
class Table(sb.Policy):
    def __call__(self, x):
        return np.full((len(x), 1), float(next(HERE.glob("tables/*")).read_text()))

class Reader(sb.Learner):
    def build(self) -> sb.Policy:
        Table()(np.zeros((1, 2)))
        (HERE / ".token").read_text()
        return Table()

@dataclass
class Sum(sb.Filter):
    total: float
    backup: sb.Policy

    def decide(self, x, u):
        import utils
        late = importlib.import_module("la" + "te")
        return sb.Decision.of(u, self.backup(x) + self.total + utils.OFFSET + late.OFFSET)

    def helper(self):
        return utils

class Mine(sb.FilterPlugin):
    table: str

    def build(self, backup: sb.Policy) -> sb.Filter:
        files = [HERE / ("be" + "side.txt"), Path("rela" + "tive.txt"), Path(self.table)]
        return Sum(sum(float(file.read_text()) for file in files), backup)
"""
SUITE = """\
task: toys.py:Cart
episodes: 1
horizon: 3
figures: []
learn: {nominal: 'toys.py:Push', backup: 'mine.py:Reader'}
filters: {mine: {type: 'mine.py:Mine', table: TABLE}}
"""
FILES = {
    "mine.py": PLUGINS,
    "utils.py": "OFFSET = 1 / 2",
    "late.py": "OFFSET = 1 / 4",
    "beside.txt": str(1 / 8),
    "tables/force.txt": str(1 / 16),
    "unread.txt": "",
    ".token": "",
}
TOTAL = 1 - 1 / 64


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def exports(tmp_path_factory, cluster):
    """Of a study, of the same after a move, and after an edit to utils.py. The study is gone."""
    root = tmp_path_factory.mktemp("originals")
    made = tmp_path_factory.mktemp("exports")
    study = root / "project/first"
    write(root, {"far/away.txt": str(1 / 32), "current/relative.txt": str(1 / 64)})
    write(study, FILES | {"study.yaml": SUITE.replace("TABLE", str(root / "far/away.txt"))})
    shutil.copy(Path(__file__).parents[1] / "toys.py", study)

    def export(name):
        results = sb.run(study / "study.yaml", out=root / "out", quiet=True)
        sb.export_filter(results, "mine", made / name)
        return results.traces("mine")[0].actions

    with contextlib.chdir(root / "current"):
        assert (export("first") == TOTAL).all()
        study = study.rename(root / "project/second")
        export("moved")
        write(study, {"utils.py": "OFFSET = 0"})
        assert (export("edited") == TOTAL - 1 / 2).all()
    shutil.rmtree(root)
    return made


def action(shield):
    return shield([0, 0], [1]).action.item()


@pytest.mark.parametrize("name", ["first", "moved"])
def test_the_files_that_the_jobs_read_come_along_and_no_others(exports, name):
    here = Path.cwd()
    assert action(sb.load_filter(exports / name)) == TOTAL
    assert Path.cwd() == here
    carried = {file.name for file in (exports / name / "files").rglob("*.*")}
    code = {"mine.py", "toys.py", "utils.py", "late.py"}
    assert carried == code | {"beside.txt", "force.txt", "relative.txt", "away.txt"}


def test_two_exports_keep_their_own_helpers_of_one_name(exports):
    first = sb.load_filter(exports / "first")
    edited = sb.load_filter(exports / "edited")
    assert [action(shield) for shield in (first, edited, first)] == [TOTAL, TOTAL - 1 / 2, TOTAL]


def test_two_filters_from_one_folder_share_no_module(exports):
    one = sb.load_filter(exports / "first")
    other = sb.load_filter(exports / "first")
    one.inner.helper().OFFSET = 0
    assert (action(one), action(other)) == (TOTAL - 1 / 2, TOTAL)
    assert type(one.task) is not type(other.task)


def test_a_filter_and_its_checks_have_tasks_from_different_modules(export):
    shield = sb.load_filter(export("cart"))
    assert type(shield.task) is not type(shield.inner.lookahead.task)
