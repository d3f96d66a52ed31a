"""What can be limited in a Gymnasium environment."""

from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from shieldbench import Array, Function, choices, stored_as
from shieldbench_plugins.tasks.limits import Bounds


@stored_as("gymnasium.limit")
class Constraint(Bounds):
    """A number that must stay within `min` and `max`. Without them it is a cost: above zero is a violation."""

    info: str | None = Field(None, description="a key of the step's info")
    observation: NonNegativeInt | None = Field(None, description="an index into the flat observation")
    function: Function | None = Field(None, description="of (observation, info)")

    def needs_a_bound(self) -> bool:
        return False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.info, self.observation, self.function)) != 1:
            raise ValueError("give one of info, observation and function")
        return self

    def margin(self, value: Array) -> Array:
        if self.min is None and self.max is None:
            return np.asarray(np.sign(np.sign(-value) + 0.5) / self.scale)  # -1 above zero, else 1; NaN stays
        return super().margin(value)

    def record(self, observation: Any, info: dict[str, Any], *, stepped: bool) -> float:
        """The margin of an `info` or a `function`.

        Args:
            observation: As the environment gave it.
            info: Likewise.
            stepped: False after a reset, whose info may lack what a step's has. The margin is then 1.
        """
        try:
            value = info[str(self.info)] if self.function is None else self.function(observation, info)
        except KeyError as error:
            if not stepped:
                return 1.0
            raise ValueError(f"the step's info has no {error}; {choices(error.args[0], map(str, info))}") from error
        return float(self.margin(np.asarray(value, float)).item())
