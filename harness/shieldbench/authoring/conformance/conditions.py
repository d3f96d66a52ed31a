"""What sensors and estimators must keep to."""

from shieldbench.authoring.bench import Bench
from shieldbench.authoring.conformance.building import examine_build
from shieldbench.authoring.examination import ROWS, Examination
from shieldbench.contracts.arrays import Array
from shieldbench.contracts.conditions import SensorModel, StateEstimator

DELAY = 2


def examine_sensor(exam: Examination, bench: Bench) -> None:
    x, _ = bench.moments(ROWS, 2)
    state = x.shape[2:]

    def behaviour(sensor: SensorModel) -> list[Array]:
        def measure_first(x: Array, draw: Array, noise: Array) -> Array:
            return sensor.measure(x, None, draw, noise)

        draw = exam.sampler("draw", sensor.draw, (None,))
        noise = exam.sampler("noise", sensor.noise, (None,))
        first = exam.rowwise("measure", measure_first, [x[:, 0], draw, noise], state)
        second = exam.rowwise("measure", sensor.measure, [x[:, 1], first, draw, noise], state)
        return [draw, noise, first, second]

    examine_build(exam, bench, behaviour)


def examine_estimator(exam: Examination, bench: Bench) -> None:
    x, u = bench.moments(ROWS, 1 + DELAY)
    state = x.shape[2:]

    def behaviour(estimator: StateEstimator) -> list[Array]:
        memory = exam.rowwise("begin", estimator.begin, [x[:, 0]], (None,))
        memory = exam.rowwise("update", estimator.update, [memory, u[:, 0], x[:, 1]], memory.shape[1:])
        now = exam.rowwise("estimate", estimator.estimate, [memory, u[:, :0]], state)
        ahead = exam.rowwise("estimate", estimator.estimate, [memory, u[:, 1:]], state)
        return [memory, now, ahead]

    examine_build(exam, bench, behaviour)
