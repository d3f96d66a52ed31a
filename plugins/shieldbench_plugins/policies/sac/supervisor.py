"""What stands between SAC's actions and its environments. The variants of SAC differ only in this."""

import numpy as np

from shieldbench import Array, Environments, Filter, Transitions

AVERAGED_STEPS = 4000
"""Environment steps over which a supervisor's rates are averaged."""


class Supervisor:
    """Applies the actions, and says what they cost. SAC maximises the reward minus `price` times that cost.

    Args:
        statistics: The first values of all that changes. They are drawn as curves, and saved in checkpoints.
    """

    filter: Filter | None = None
    """What the environments put between the actions and the model."""

    def __init__(self, **statistics: float) -> None:
        self.statistics = statistics

    @property
    def price(self) -> float:
        """The reward that a unit of cost is worth."""
        return 0.0

    def step(self, environments: Environments, u: Array) -> tuple[Transitions, Array]:
        """Take the actions u, (n, action). Returns what happened, and each action's cost, (n,)."""
        return environments.step(u), np.zeros(len(u))

    def average(self, name: str, values: Array) -> float:
        """Update a statistic's exponential moving average with one step's values, (n,), and return it."""
        weight = min(1, len(values) / AVERAGED_STEPS)
        self.statistics[name] += weight * (float(values.mean()) - self.statistics[name])
        return self.statistics[name]
