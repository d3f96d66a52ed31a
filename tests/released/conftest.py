import json
import shutil
from pathlib import Path

import pytest

FIXTURE = Path(__file__).with_name("format_1")
BUILT_IN = "/tmp/format_1"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A copy of the fixture. Manifests name a user's files by absolute path, so those follow the copy."""
    home = shutil.copytree(FIXTURE, tmp_path_factory.mktemp("released") / "format_1")
    for manifest in (*home.glob("results/*/manifest.json"), *home.glob("results/_store/runs/*/*.json")):
        manifest.write_text(manifest.read_text().replace(BUILT_IN, json.dumps(str(home))[1:-1]))
    return home
