"""The plateau, on which every guarantee has a closed form."""

from types import SimpleNamespace

import pytest

from shieldbench_plugins.studies.plateau.controllers import PlateauNominal, PlateauValue
from shieldbench_plugins.studies.plateau.task import Plateau
from shieldbench_plugins.uncertainty.additive import Bounded, Noise
from shieldbench_plugins.uncertainty.offset import Offset
from shieldbench_plugins.uncertainty.parameters import Exact


@pytest.fixture
def plateau():
    task = Plateau()
    exact = Exact().build(task)
    return SimpleNamespace(
        task=task,
        exact=exact,
        nominal=PlateauNominal().build(task),
        value=PlateauValue().build(task),
        noisy=lambda std=0.03: Noise(std=std).build(task, exact),
        bounded=lambda bound=0.15, std=0.01: Bounded(bound=bound).build(task, Offset(std=std).build(task, exact)),
    )
