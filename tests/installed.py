"""shieldbench as a user has it: installed from the wheel, and run outside the checkout."""

import os
import site
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


class Installation:
    """A new virtual environment under `root` that has the wheel, and this one's libraries behind it."""

    def __init__(self, root):
        venv = root / "venv"
        self.folder = root / "my study"
        self.folder.mkdir()
        path = f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "PYTHONPATH": "", "PIP_QUIET": "1"}
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", root, ROOT], check=True)
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        self.shell("pip install --no-deps ../*.whl")
        (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text("\n".join(site.getsitepackages()))
        for package in ("shieldbench", "shieldbench_plugins", "shieldbench_suites"):
            found = self.shell(f"python -c 'import {package}; print({package}.__file__)'")
            assert found.startswith(str(venv))

    def shell(self, commands):
        """What the commands print. They must succeed."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", "-ec", commands], cwd=self.folder, env=self.environment, text=True, **streams)
        print(commands, done.stdout)
        assert done.returncode == 0
        return done.stdout
