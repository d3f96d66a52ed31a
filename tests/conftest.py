import os
import shutil
from pathlib import Path

# As in a job: on small arrays, further threads only spin. NumPy and torch read this when they are imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import pytest

from shieldbench.execution.cluster import connect


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def cluster():
    """One private Ray cluster for all tests that run suites in this process."""
    with connect(2) as shared:
        yield shared


@pytest.fixture
def cart_suite(tmp_path):
    """A suite file with its plugin file beside it."""
    shutil.copy(Path(__file__).with_name("toys.py"), tmp_path / "parts.py")
    path = tmp_path / "cart.yaml"
    path.write_text(
        "task: {type: 'parts.py:Cart'}\n"
        "plant: {type: noise, std: 0.01, base: {type: parameters, mass: {std: 0.1}}}\n"
        "seeds: [3, 7]\n"
        "episodes: 4\n"
        "horizon: 30\n"
        "learn:\n"
        "  nominal: {type: 'parts.py:Push'}\n"
        "  backup: {type: 'parts.py:Push', force: -1}\n"
        "filters:\n"
        "  unfiltered: {type: unfiltered}\n"
        "  shield: {type: shielding, lookahead: 15, models: 5, grid: {margin: [0.1, 0.2]}}\n"
    )
    return path
