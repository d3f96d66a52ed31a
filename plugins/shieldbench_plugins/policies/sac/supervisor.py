"""What stands between SAC's actions and its environments. The variants of SAC differ only in this."""

import numpy as np

from shieldbench import Array, Environments, Filter, Transitions


class Supervisor:
    """Applies the actions, and says what they cost. SAC maximises the reward minus `price` times that cost."""

    filter: Filter | None = None

    def __init__(self, **tally: float) -> None:
        self.tally = tally
        """All that changes. It is drawn as curves, and saved in checkpoints."""

    @property
    def price(self) -> float:
        return 0.0

    @property
    def resumable(self) -> bool:
        """Whether `tally` holds all of its memory just now."""
        return True

    def step(self, environments: Environments, u: Array) -> tuple[Transitions, Array]:
        return environments.step(u), np.zeros(len(u))
