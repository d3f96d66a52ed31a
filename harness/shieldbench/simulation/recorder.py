"""From the steps of a closed loop to a trace."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.log import Log
from shieldbench.contracts.trace import Trace
from shieldbench.simulation.loop import ClosedLoop, Diverged, Step


def record(loop: ClosedLoop, steps: int, log: Log | None = None) -> Trace:
    """Run a loop under its policy, and judge each step.

    Args:
        loop: At the start of its episodes.
        steps: The horizon.
        log: Told of each step.
    """
    log = log or Log()
    recorder = Recorder(loop, steps)
    for step in range(steps):
        log.at(step)
        recorder.add(loop.step())
        log.progress(step / steps)
        if not loop.alive.any():
            break
    return recorder.trace(log)


class Recorder:
    """Its arrays are (steps, episodes, ...). Steps that are never added count as coming after a crash."""

    def __init__(self, loop: ClosedLoop, steps: int) -> None:
        self.task = loop.task
        self.added = 0
        shape = (steps, len(loop))
        self.states = np.empty((steps + 1, *loop.x.shape))
        self.states[0] = loop.x
        self.estimates = np.zeros((steps, *loop.x.shape)) if loop.plant.conditions else None
        self.proposed = np.zeros((*shape, self.task.actions.size))
        self.actions = np.zeros((*shape, self.task.actions.size))
        self.rewards = np.zeros(shape)
        self.status = np.zeros(shape, np.int8)
        self.live = np.zeros(shape, bool)
        self.diagnostics: dict[str, Array] = {}

    def add(self, step: Step) -> None:
        index = self.added
        self.added += 1
        self.states[index + 1] = step.x_next
        self.proposed[index] = step.proposed
        self.actions[index] = step.action
        self.status[index] = step.status
        self.live[index] = step.live
        if self.estimates is not None:
            self.estimates[index] = step.estimate
        for name, values in step.diagnostics.items():
            if name not in self.diagnostics:
                self.diagnostics[name] = np.full(self.rewards.shape, np.nan)
            self.diagnostics[name][index] = values
        rows = slice(None) if step.live.all() else step.live
        self.rewards[index, rows] = self.task.reward(step.x[rows], step.acted[rows], step.x_next[rows])
        finite = np.isfinite(self.rewards[index])
        if not finite.all():
            raise Diverged(int(finite.argmin()))

    def trace(self, log: Log) -> Trace:
        task = self.task
        self.states[self.added + 1 :] = self.states[self.added]
        if not self.live.all():
            self.rewards[~self.live] = task.crash_reward
        points, n, size = self.states.shape
        margins = task.margins(self.states.reshape(-1, size)).reshape(points, n, len(task.constraints))
        undefined = np.isnan(margins).any(axis=(1, 2))
        if undefined.any():
            log.at(max(0, int(undefined.argmax()) - 1))
            raise FloatingPointError("the task returned a margin that is NaN")
        return Trace(
            states=self.states.swapaxes(0, 1),
            margins=margins.swapaxes(0, 1),
            constraints=task.constraints,
            proposed=self.proposed.swapaxes(0, 1),
            actions=self.actions.swapaxes(0, 1),
            corrections=task.distance(self.actions, self.proposed).T,
            rewards=self.rewards.T,
            status=self.status.T,
            live=self.live.T,
            diagnostics={name: values.T for name, values in self.diagnostics.items()},
            model_calls=None,
            estimates=None if self.estimates is None else self.estimates.swapaxes(0, 1),
        )


def joined(traces: Sequence[Trace]) -> Trace:
    """One trace with the episodes of all. A diagnostic that an episode lacks is NaN there."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(trace, name) for trace in traces])
        for name, value in vars(traces[0]).items()
        if isinstance(value, np.ndarray)
    }
    names = dict.fromkeys(name for trace in traces for name in trace.diagnostics)
    diagnostics = {
        name: np.concatenate([trace.diagnostics.get(name, np.full(trace.live.shape, np.nan)) for trace in traces])
        for name in names
    }
    return dataclasses.replace(traces[0], **arrays, diagnostics=diagnostics)
