"""Estimators that take the measurement as it is."""

from dataclasses import dataclass

from shieldbench import Array, Estimator, Model, StateEstimator


def predict(belief: Model, x: Array, in_flight: Array) -> Array:
    """Where the belief's mean takes the states, (n, state), under the actions in flight, (n, delay, action)."""
    delay = in_flight.shape[1]
    return belief.rollout(x, lambda step, _: in_flight[:, step], delay)[-1] if delay else x


class LastMeasurement(StateEstimator):
    def estimate(self, memory: Array, in_flight: Array) -> Array:
        return memory


class NoEstimator(Estimator, name="none"):
    """Policy and filter get the measurement, and know nothing of the delay."""

    def build(self) -> StateEstimator:
        return LastMeasurement()


@dataclass(frozen=True)
class PredictedMeasurement(StateEstimator):
    belief: Model

    def estimate(self, memory: Array, in_flight: Array) -> Array:
        return predict(self.belief, memory, in_flight)


class Predictor(Estimator, name="predictor"):
    """Rolls the measurement through the actions in flight, on the belief's mean."""

    def build(self, belief: Model) -> StateEstimator:
        return PredictedMeasurement(belief)
