"""docs/tutorial.md as a new user follows it: from a wheel, outside the checkout."""

import re
import runpy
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
    assert [len(sb.plan(file).plan.cells) for file in files if file.suffix == ".yaml"] == [2, 2, 2, 3]


@pytest.mark.slow
def test_your_arm_in_20_lines(tmp_path, monkeypatch, capsys, cluster):
    (_, scene), (_, suite), (_, script), _, (_, shown) = BLOCKS[-5:]
    save(scene, tmp_path)
    assert len(save(suite, tmp_path).read_text().splitlines()[1:]) <= 20
    monkeypatch.chdir(tmp_path)
    runpy.run_path(save(script, tmp_path))
    assert shown in capsys.readouterr().out
    assert len(list(tmp_path.glob("results/arm/figures/paths-from-*.png"))) == 2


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
