"""The extended Kalman filter, followed by the predictor."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Array, Estimator, Model, SensorModel, StateEstimator, Task
from shieldbench_plugins.conditions.predictor import predict
from shieldbench_plugins.conditions.sensors import Deviation, on_dynamic_axes

SAMPLES = 8192
"""For each of the two covariances, which they give to about 2%."""
LEAST_VARIANCE = 1e-12
"""Of the dynamics, so that an axis without sensor noise follows its measurement."""


class Kalman(Estimator, name="kalman"):
    """An extended Kalman filter on the belief's mean, whose estimate is then rolled through the actions in flight."""

    process_std: Deviation | None = Field(None, description="the error of one step; default: the belief's spread")

    def check(self, task: Task) -> None:
        on_dynamic_axes(task, "process_std", self.process_std or 0.0)

    def build(self, task: Task, belief: Model, sensor: SensorModel) -> StateEstimator:
        rng = np.random.default_rng(0)
        x = task.start(rng, SAMPLES if task.settable else 8)
        x = np.resize(x, (SAMPLES, x.shape[1]))
        measured = sensor.measure(x.copy(), None, sensor.draw(rng, SAMPLES), sensor.noise(rng, SAMPLES))
        sensor_covariance = _second_moment(difference(task, measured, x))
        if self.process_std is None:
            u = task.random_actions(rng, SAMPLES)
            drawn = belief.step(x, u, belief.draw(rng, SAMPLES), belief.noise(rng, SAMPLES))
            process_covariance = _second_moment(difference(task, drawn, belief.step(x, u)))
        else:
            process_covariance = np.diag(on_dynamic_axes(task, "process_std", self.process_std) ** 2)
        axes = task.state_parts.dynamic
        block = np.ix_(axes, axes)
        process_covariance = process_covariance[block] + LEAST_VARIANCE * np.eye(len(axes))
        return KalmanFilter(task, belief, axes, process_covariance, sensor_covariance[block])


@dataclass(frozen=True)
class KalmanFilter(StateEstimator):
    """Filters the d dynamic axes. A row of its memory is the mean, the last measurement and the covariance."""

    task: Task
    belief: Model
    axes: Array
    """(d,)"""
    process_covariance: Array
    """Q, (d, d)."""
    sensor_covariance: Array
    """R, (d, d)."""

    def begin(self, measured: Array) -> Array:
        return np.hstack([measured, measured, np.tile(self.sensor_covariance.ravel(), (len(measured), 1))])

    def update(self, memory: Array, acted: Array, measured: Array) -> Array:
        axes = self.axes
        n, size = measured.shape
        mean, last_measured, covariance = np.hsplit(memory, [size, 2 * size])
        covariance = covariance.reshape(n, len(axes), len(axes))

        prior, jacobian, _ = self.belief.linearize(mean, acted, self.task.actions)
        jacobian = jacobian[:, axes[:, None], axes]
        covariance = jacobian @ covariance @ jacobian.mT + self.process_covariance

        gain = np.linalg.solve(covariance + self.sensor_covariance, covariance).mT
        dropped = (measured[:, axes] == last_measured[:, axes]).all(axis=1)
        gain[dropped] = 0
        innovation = difference(self.task, measured, prior)[:, axes, None]
        mean = measured.copy()
        mean[:, axes] = prior[:, axes] + (gain @ innovation)[..., 0]
        kept = np.eye(len(axes)) - gain
        covariance = kept @ covariance @ kept.mT + gain @ self.sensor_covariance @ gain.mT  # Joseph's form
        return np.hstack([self.task.nearest_state(mean), measured, covariance.reshape(n, -1)])

    def estimate(self, memory: Array, in_flight: Array) -> Array:
        return predict(self.belief, memory[:, : self.task.states.size], in_flight)


def difference(task: Task, x: Array, other: Array) -> Array:
    """x - other, (n, state), the short way round on the axes that the task calls `periodic`."""
    gap = x - other
    for axis in getattr(task, "periodic", ()):
        period = task.states.high[axis] - task.states.low[axis]
        gap[:, axis] = (gap[:, axis] + period / 2) % period - period / 2
    return np.asarray(gap)


def _second_moment(errors: Array) -> Array:
    return np.asarray(errors.T @ errors / len(errors))
