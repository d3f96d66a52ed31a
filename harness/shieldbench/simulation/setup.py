"""Two small parts of a plan that no suite names: a cell's horizon, and its plant under conditions."""

import copy
from typing import ClassVar

from shieldbench.contracts.conditions import Conditions, SensorModel, StateEstimator
from shieldbench.contracts.model import Model
from shieldbench.contracts.plugin import Plugin
from shieldbench.contracts.tags import stored_as


@stored_as("horizon")
class Horizon(Plugin):
    """The length of a cell's episodes. A probe or certifier asks for it as `horizon: Horizon`."""

    kind: ClassVar[str] = "horizon"

    steps: int

    def build(self) -> Horizon:
        return self


@stored_as("conditions")
class UnderConditions(Plugin):
    """The plant, with the `conditions` that every closed loop on it applies."""

    kind: ClassVar[str] = "conditions"

    delay: int

    def build(self, plant: Model, sensor: SensorModel, estimator: StateEstimator) -> Model:
        conditioned = copy.copy(plant)
        vars(conditioned)["conditions"] = Conditions(sensor, self.delay, estimator)  # it may be frozen
        return conditioned
