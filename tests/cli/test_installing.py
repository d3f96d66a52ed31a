"""What pip may install is what was tested, and a machine without a GPU is spared CUDA."""

import shutil
import subprocess
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PINS = {
    canonicalize_name(name): pin
    for name, pin in (line.split("==") for line in (ROOT / "constraints.txt").read_text().split())
}
TORCH = f"torch=={PINS['torch']}"


def test_each_lower_bound_is_the_pinned_version():
    extras = PROJECT["optional-dependencies"]
    bounds = {}
    for requirement in map(Requirement, PROJECT["dependencies"] + extras["s3"] + extras["cluster"]):
        name = canonicalize_name(requirement.name)
        assert PINS[name] in requirement.specifier
        bounds.setdefault(name, set()).update(one.version for one in requirement.specifier if "<" not in one.operator)
    assert bounds == {name: {PINS[name]} for name in bounds}


def test_the_tests_run_on_the_pinned_versions():
    names = [canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]]
    assert {name: version(name).partition("+")[0] for name in names} == {name: PINS[name] for name in names}


def write_programs(folder, programs):
    for name, text in programs.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def create_venv(folder, versions, **variables):
    """Runs the Makefile's first step with stand-ins for Python, which print how they are asked for an environment."""
    stand_in = '#!/bin/sh\nif [ "$1" = -c ]; then echo {}; else echo "${{0##*/}} $*"; fi'
    write_programs(folder, {name: stand_in.format(number) for name, number in versions.items()})
    command = [ROOT / "scripts/create-venv", ".venv"]
    return subprocess.run(command, cwd=folder, env={"PATH": str(folder)} | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("versions", "variables", "expected"),
    [
        ({"python3": "3.15", "python3.14": "3.14"}, {}, "python3.14 -m venv .venv\n"),
        ({"python3": "3.14"}, {}, "python3 -m venv .venv\n"),
        ({"python3.14": "3.14", "mine": "3.14"}, {"PYTHON": "mine"}, "mine -m venv .venv\n"),
        ({"python3": "3.15", ".venv/bin/python": "3.14"}, {}, ""),
    ],
)
def test_make_finds_the_right_python(tmp_path, versions, variables, expected):
    done = create_venv(tmp_path, versions, **variables)
    assert (done.returncode, done.stdout) == (0, expected)


def test_an_environment_of_an_older_python_is_made_anew(tmp_path):
    write_programs(tmp_path, {".venv/pyvenv.cfg": ""})
    done = create_venv(tmp_path, {"python3.14": "3.14", ".venv/bin/python": "3.11"})
    assert done.stdout.endswith("python3.14 -m venv --clear .venv\n")


def test_without_the_right_python_make_says_what_to_do(tmp_path):
    done = create_venv(tmp_path, {"python3": "3.15"})
    assert (done.returncode, done.stdout) == (1, "")
    assert "needs Python 3.14" in done.stderr
    assert "python3 is 3.15" in done.stderr


PYTHON = r"""#!/bin/sh
echo "$*" >> "$CALLS"
case "$*" in
    *freeze) echo "$INSTALLED" ;;
    *+cpu) [ "$SOURCE" = pip ] ;;
    *" uv") eval "target=\${$(($# - 1))}"; mkdir "$target/bin"; cp "$(dirname "$0")/uv" "$target/bin" ;;
esac
"""
UV = """#!/bin/sh
echo "uv $*" >> "$CALLS"
[ "$SOURCE" = uv ]
"""


@pytest.mark.parametrize(
    ("machine", "last_call", "warns"),
    [
        ({"SOURCE": "pip"}, f"--no-deps {TORCH}+cpu", False),
        ({"SOURCE": "uv"}, f"--torch-backend cpu {TORCH}", False),
        ({"SOURCE": "none"}, f"--torch-backend cpu {TORCH}", True),
        ({"SOURCE": "pip", "GPU": "yes"}, "pip freeze", True),
        ({"SOURCE": "pip", "GPU": "yes", "TORCH": "cpu"}, f"--no-deps {TORCH}+cpu", False),
        ({"SOURCE": "pip", "TORCH": "cuda"}, "pip freeze", True),
        ({"INSTALLED": f"{TORCH}+cpu"}, "pip freeze", False),
        ({"SYSTEM": "Darwin"}, "pip freeze", False),
    ],
)
def test_torch_comes_without_cuda_or_with_a_word_on_its_size(tmp_path, machine, last_call, warns):
    """The installers are stand-ins, so that nothing is downloaded."""
    programs = {"python": PYTHON, "uv": UV, "uname": "#!/bin/sh\necho ${SYSTEM:-Linux}"}
    if "GPU" in machine:
        programs["nvidia-smi"] = ""
    write_programs(tmp_path, programs)
    for tool in ("grep", "mktemp", "rm", "mkdir", "cp", "dirname"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    environment = {"PATH": str(tmp_path), "CALLS": str(tmp_path / "calls")} | machine
    command = [ROOT / "scripts/install-torch", "python", ROOT / "constraints.txt"]
    printed = subprocess.check_output(command, env=environment, text=True)
    assert (tmp_path / "calls").read_text().splitlines()[-1].endswith(last_call)
    assert ("2.7 GB" in printed) == warns
