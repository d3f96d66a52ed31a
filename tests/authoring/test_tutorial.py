"""docs/tutorial.md as a new user follows it: from a wheel, outside the checkout."""

import re
from pathlib import Path

import pytest
from installed import Installation

import shieldbench as sb

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL | re.MULTILINE)


def save(block, folder):
    path = folder / re.match(r"(?:#|<!--) (\S+)", block)[1]
    path.write_text(block)
    return path


def test_the_tutorials_suites_plan(tmp_path):
    files = [save(block, tmp_path) for language, block in BLOCKS if language not in ("sh", "text")]
    assert [len(sb.plan(file).plan.cells) for file in files if file.suffix == ".yaml"] == [2, 2, 2]


@pytest.mark.slow
def test_the_tutorial_from_a_wheel(tmp_path):
    user = Installation(tmp_path)
    for language, block in BLOCKS:
        if language == "sh":
            shown = user.shell(block)
        elif language == "text":
            assert set(block.splitlines()) <= set(shown.splitlines())
        else:
            save(block, user.folder)
    assert "1 passed" in user.shell("cd handover && python -m pytest")
