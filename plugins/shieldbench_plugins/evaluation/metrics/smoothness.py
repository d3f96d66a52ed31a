"""How much the applied action jumps."""

from collections.abc import Mapping

import numpy as np

from shieldbench import Array, Metric, Task, Trace


class Chatter(Metric, name="chatter"):
    """The mean distance between one applied action and the next."""

    def measure(self, trace: Trace, task: Task) -> Mapping[str, Array]:
        jumps = task.distance(trace.actions[:, 1:], trace.actions[:, :-1])
        live_jumps = np.ma.masked_array(jumps, ~trace.live[:, 1:])
        return {"chatter": live_jumps.mean(axis=1).filled(np.nan)}
