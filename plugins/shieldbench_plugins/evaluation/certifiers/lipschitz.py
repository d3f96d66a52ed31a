"""Lipschitz constants: proved upper bounds, and sampled slopes, which can only be too low.

A declared bound counts as proved only as long as no sampled pair of points contradicts it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shieldbench import Array, Model, Rng, Task, Value
from shieldbench_plugins.numerics.network import Network
from shieldbench_plugins.numerics.slopes import steepest
from shieldbench_plugins.safety.values.cost_to_go import FittedCost
from shieldbench_plugins.safety.values.evaluation import Regressor
from shieldbench_plugins.safety.values.peak import PeakValue
from shieldbench_plugins.tasks.smooth import Smooth

SECANT_LENGTH = 1e-3
SECANTS_PER_POINT = 8
ROUNDING = 0.01
"""The share by which a secant may exceed a true bound, since networks compute in single precision."""


class LipschitzConstant(NamedTuple):
    number: float
    proved: bool
    """False for an estimate."""


def network_bound(network: Network, input_scale: Array | float = 1.0) -> float:
    """For any member, with its inputs divided by `input_scale`: the product of the layers' spectral norms."""
    matrices = [matrix.astype(float) for matrix, _ in network.layers]
    matrices[0] = matrices[0] / np.reshape(input_scale, (-1, 1))
    norms = [np.linalg.norm(matrix, 2, axis=(1, 2)) for matrix in matrices]
    return float(np.prod(norms, axis=0).max())


def value_bound(value: Value) -> float | None:
    """The value's declared constant, or that of its network."""
    if value.lipschitz is not None:
        return value.lipschitz
    if isinstance(value, FittedCost):
        return _regressor_bound(value.regressor)
    if isinstance(value, PeakValue) and isinstance(value.later.task, Smooth):
        later = _regressor_bound(value.later)
        return None if later is None else max(1.0, later)
    return None


def contradicts(function: Callable[[Array], Array], points: Array, bound: float) -> bool:
    """Whether a secant from one of the points, (n, size), is steeper than the bound, which is then wrong for sure."""
    rng = np.random.default_rng(0)
    at_points = function(points).reshape(len(points), -1)
    for _ in range(SECANTS_PER_POINT):
        directions = rng.standard_normal(points.shape)
        shifts = SECANT_LENGTH * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        rises = function(points + shifts).reshape(len(points), -1) - at_points
        if (np.linalg.norm(rises, axis=1) > (1 + ROUNDING) * bound * SECANT_LENGTH).any():
            return True
    return False


def value_constant(value: Value, states: Array) -> LipschitzConstant:
    """L_V: proved if possible, else the steepest slope at the states, (n, state)."""
    bound = value_bound(value)
    if bound is None or contradicts(value, states, bound):
        return LipschitzConstant(steepest(value, states), proved=False)
    return LipschitzConstant(bound, proved=True)


def dynamics_constant(task: Task, belief: Model, states: Array, rng: Rng) -> LipschitzConstant:
    """L_f in (state, action): proved if possible, else `dynamics_slope`."""
    bound = dynamics_bound(task, belief, states)
    if bound is None:
        return LipschitzConstant(dynamics_slope(task, belief, states, rng), proved=False)
    return LipschitzConstant(bound, proved=True)


def dynamics_bound(task: Task, belief: Model, states: Array) -> float | None:
    """The belief's declared constant, unless the dynamics at the states, (n, state), contradict it."""
    if belief.lipschitz is None:
        return None
    step, pairs = _on_pairs(task, belief, states, np.random.default_rng(0))
    return None if contradicts(step, pairs, belief.lipschitz) else belief.lipschitz


def dynamics_slope(task: Task, belief: Model, states: Array, rng: Rng) -> float:
    """The steepest slope in (state, action) at the states, (n, state): an estimate."""
    return steepest(*_on_pairs(task, belief, states, rng))


def _on_pairs(task: Task, belief: Model, states: Array, rng: Rng) -> tuple[Callable[[Array], Array], Array]:
    """The dynamics as a function of (state, action), and such pairs, with a draw and a random action for each state."""
    size = states.shape[1]
    draws = belief.draw(rng, len(states))
    pairs = np.hstack([states, task.random_actions(rng, len(states))])
    return lambda moved: belief.step(moved[:, :size], moved[:, size:], draws), pairs


def _regressor_bound(regressor: Regressor) -> float | None:
    if type(regressor.task).observe is not Task.observe:  # nothing is known of another observation's slope
        return None
    return network_bound(regressor.network, regressor.inputs.scale) * float(regressor.outputs.scale.max())
