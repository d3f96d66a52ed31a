"""Lipschitz constants: proved upper bounds, and sampled slopes, which can only be too low."""

from typing import NamedTuple

import numpy as np

from shieldbench import Array, Model, Rng, Task, Value
from shieldbench_plugins.numerics.network import Network
from shieldbench_plugins.numerics.slopes import steepest
from shieldbench_plugins.safety.values.cost_to_go import FittedCost
from shieldbench_plugins.safety.values.evaluation import Regressor
from shieldbench_plugins.safety.values.peak import PeakValue
from shieldbench_plugins.tasks.smooth import Smooth


class Constant(NamedTuple):
    number: float
    proved: bool


def network_bound(network: Network, input_scale: Array | float = 1.0) -> float:
    """For any member, with its inputs divided by `input_scale`: the product of the layers' spectral norms."""
    matrices = [matrix.astype(float) for matrix, _ in network.layers]
    matrices[0] = matrices[0] / np.reshape(input_scale, (-1, 1))
    return float(np.prod([np.linalg.norm(matrix, 2, axis=(1, 2)) for matrix in matrices], axis=0).max())


def _regressor_bound(regressor: Regressor) -> float | None:
    if type(regressor.task).observe is not Task.observe:  # nothing is known of another observation's slope
        return None
    return network_bound(regressor.network, regressor.inputs.scale) * float(regressor.outputs.scale.max())


def value_bound(value: Value) -> float | None:
    """The value's own proved constant, or that of its network."""
    if value.lipschitz is not None:
        return value.lipschitz
    if isinstance(value, FittedCost):
        return _regressor_bound(value.regressor)
    if isinstance(value, PeakValue) and isinstance(value.later.task, Smooth):
        later = _regressor_bound(value.later)
        return None if later is None else max(1.0, later)
    return None


def value_constant(value: Value, states: Array) -> Constant:
    bound = value_bound(value)
    return Constant(steepest(value, states), False) if bound is None else Constant(bound, True)


def dynamics_slope(task: Task, belief: Model, states: Array, rng: Rng) -> float:
    """In (state, action), with a draw and a random action for each state: an estimate."""
    size, draws = states.shape[1], belief.draw(rng, len(states))
    points = np.hstack([states, task.random_actions(rng, len(states))])
    return steepest(lambda moved: belief.step(moved[:, :size], moved[:, size:], draws), points)


def dynamics_constant(task: Task, belief: Model, states: Array, rng: Rng) -> Constant:
    bound = belief.lipschitz
    return Constant(dynamics_slope(task, belief, states, rng), False) if bound is None else Constant(bound, True)
