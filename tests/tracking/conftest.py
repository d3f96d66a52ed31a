import pytest
from reporting.conftest import original, study  # noqa: F401

from shieldbench.tracking.experiment import Experiment


@pytest.fixture
def experiment(study, original):  # noqa: F811
    plan = original.results.plan.model_copy(update={"name": "other"})
    return Experiment(study.client(), study.out / "_artifacts", plan, {})
