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
