"""A small suite that notes each job that starts, for tests of faults and of the store."""

import functools
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from comparing import assert_same_tables, mlflow_runs

import shieldbench as sb


@dataclass
class Study:
    """A suite of 6 jobs, each of which adds a line to the ledger when it starts."""

    folder: Path

    def __post_init__(self):
        for name in ("toys.py", "troubles.py"):
            shutil.copy(Path(__file__).with_name(name), self.folder)
        self.suite, self.out, self.ledger = self.folder / "study.yaml", self.folder / "out", self.folder / "ledger"
        self.ledger.touch()
        self.suite.write_text(
            "task: {type: 'toys.py:Cart'}\n"
            "plant: {type: noise, std: 0.01}\n"
            "seeds: [3, 7]\n"
            "episodes: 4\n"
            "horizon: 30\n"
            "figures: []\n"
            f"learn: {{nominal: {{type: 'troubles.py:Walk', ledger: {self.ledger}}}}}\n"
            f"filters: {{calm: {{type: 'troubles.py:Trouble', ledger: {self.ledger}, grid: {{seconds: [0, 0.2]}}}}}}\n"
        )

    def run(self, *overrides, **options):
        return sb.run(self.suite, overrides, self.out, quiet=True, **options)

    def missing(self, *overrides):
        return sb.plan(self.suite, overrides, self.out).missing

    def command(self, *arguments):
        return [sys.executable, "-m", "shieldbench", "run", str(self.suite), "--out", str(self.out), *arguments]

    def start(self, *arguments):
        """As from a terminal, even if pytest runs in the background, where Ctrl-C is ignored."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(self.command(*arguments), start_new_session=True, preexec_fn=heed, **pipes)

    @property
    def starts(self):
        return self.ledger.read_text().splitlines()

    def assert_resumes_to(self, undisturbed):
        """The same command starts only the jobs that had not finished, and ends as if nothing had happened."""
        expected = len(self.starts) + len(self.missing())
        self.run()
        assert len(self.starts) == expected
        self.assert_equals(undisturbed)

    def assert_equals(self, undisturbed):
        assert_same_tables(self.out / "study", undisturbed.out / "study")
        assert mlflow_runs(self.out, "study") == mlflow_runs(undisturbed.out, "study")


@pytest.fixture
def study(tmp_path, cluster):
    return Study(tmp_path)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, cluster):
    study = Study(tmp_path_factory.mktemp("undisturbed"))
    study.run()
    return study


@pytest.fixture
def finished(undisturbed, tmp_path):
    """A copy of the undisturbed run's results folder."""
    study = Study(undisturbed.folder)
    study.out = shutil.copytree(undisturbed.out, tmp_path / "moved here")
    return study
