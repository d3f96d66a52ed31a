"""What MuJoCo derives from a state, such as positions and sensor values, for many states at once."""

import copy
from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from shieldbench import Array
from shieldbench_plugins.tasks.mujoco._simulator import BatchSimulator

POSITIONS = int(mujoco.mjtStage.mjSTAGE_POS)
VELOCITIES = int(mujoco.mjtStage.mjSTAGE_VEL)
FORCES = int(mujoco.mjtStage.mjSTAGE_ACC)
ROWS_AT_ONCE = 256


def without_contacts(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy that skips collisions and constraints, which take most of the time and move no position."""
    model = copy.copy(model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT) | int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    return model


class ForwardBatch:
    """`mj_forward` up to a stage.

    Args:
        simulator: Whose states it takes.
        model: The simulator's, or a variant with the same state.
        stage: `POSITIONS`, `VELOCITIES` or `FORCES`.
        outputs: Names of arrays in `MjData`.
    """

    def __init__(self, simulator: BatchSimulator, model: mujoco.MjModel, stage: int, outputs: Sequence[str]) -> None:
        self.simulator = simulator
        self.stage = stage
        self.batch = Batch(model, ROWS_AT_ONCE, nthread=1)
        self.outputs = [self.batch.bind(name) for name in outputs]
        self.ids = np.arange(ROWS_AT_ONCE)

    def __call__(self, x: Array) -> list[Array]:
        """Each output, (n, ...), in the states x, (n, state). A state that is not finite gives NaN."""
        x = x[:, : self.simulator.size]
        results = [np.empty((len(x), *output.shape[1:])) for output in self.outputs]
        lost = ~np.isfinite(x).all(axis=1)
        if lost.any():
            x = np.where(lost[:, None], self.simulator.rest[self.simulator.entries], x)
        for first in range(0, len(x), ROWS_AT_ONCE):
            rows = x[first : first + ROWS_AT_ONCE]
            n = len(rows)
            self.batch.state[:n] = self.simulator.rest
            self.batch.state[:n, self.simulator.entries] = rows
            self.batch.forward(self.ids[:n], self.stage)
            for result, output in zip(results, self.outputs, strict=True):
                result[first : first + n] = output[:n]
        for result in results:
            result[lost] = np.nan
        return results
