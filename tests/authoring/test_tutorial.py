"""docs/tutorial.md as a new user follows it: from a wheel, outside the checkout."""

import os
import re
import site
import subprocess
import sys
from pathlib import Path

import pytest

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


@pytest.fixture
def shell(tmp_path):
    """Runs commands in a new virtual environment that has the wheel, and this one's libraries behind it."""
    venv, folder = tmp_path / "venv", tmp_path / "my study"
    folder.mkdir()
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    environment = os.environ | {"PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    environment["PIP_QUIET"] = "1"

    def shell(commands):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", "-ec", commands], cwd=folder, env=environment, text=True, **streams)
        print(commands, done.stdout)
        assert done.returncode == 0
        return done.stdout

    shell("pip install --no-deps ../*.whl")
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    assert shell("python -c 'import shieldbench; print(shieldbench.__file__)'").startswith(str(venv))
    shell.folder = folder
    return shell


@pytest.mark.slow
def test_the_tutorial_from_a_wheel(shell):
    for language, block in BLOCKS:
        if language == "sh":
            shown = shell(block)
        elif language == "text":
            assert set(block.splitlines()) <= set(shown.splitlines())
        else:
            save(block, shell.folder)
    assert "1 passed" in shell("cd handover && python -m pytest")
