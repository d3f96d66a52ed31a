"""Filters that ea67cf0 exported load, and decide as they did then."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from released.expected import FOLDER, assert_same, recorded

INPUTS, FILTERS, EXPORTS = map(recorded, ("inputs", "filters", "exports"))

DECIDE = """
import json, runpy, sys
import shieldbench

decisions = runpy.run_path(sys.argv[1])["decisions"]
print(json.dumps(decisions(shieldbench.load_filter("filter"), **json.load(sys.stdin))))
"""


@pytest.mark.parametrize("name", EXPORTS)
def test_an_exported_filter_makes_the_same_decisions(name, tmp_path):
    """In a new process, where the folder alone can supply the user's files."""
    shutil.copytree(FOLDER.parent / "exports" / name, tmp_path / "filter")
    command = [sys.executable, "-c", DECIDE, Path(__file__).with_name("readings.py")]
    cell = EXPORTS[name]
    given = json.dumps(INPUTS[cell.split("/")[0]])
    printed = subprocess.check_output(command, input=given, text=True, cwd=tmp_path)
    assert_same(json.loads(printed), FILTERS[cell])
