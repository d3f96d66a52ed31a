"""The quick way for single states gives the decisions of the general one."""

import math

import numpy as np
import pytest

from shieldbench import Box, Status
from shieldbench_plugins.filters.barrier import CbfQp
from shieldbench_plugins.filters.cbf.single import SingleStateFilter
from shieldbench_plugins.numerics.tracing import EXPRESSIONS, traced
from shieldbench_plugins.safety.barriers.braking import BrakingBarrier
from shieldbench_plugins.safety.barriers.faceted import Polytope
from shieldbench_plugins.tasks.classic.cartpole import Cartpole
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.tasks.classic.quadrotor import Quadrotor
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters


@pytest.mark.parametrize("ufunc", EXPRESSIONS, ids=lambda ufunc: ufunc.__name__)
def test_a_traced_function_agrees_with_numpy_or_raises(ufunc):
    function = traced(lambda x: [ufunc(*x)], ufunc.nin)
    values = [-2.5, 0.0, 0.3, 2.0, math.nan]
    for operands in np.stack(np.meshgrid(*[values] * ufunc.nin), -1).reshape(-1, ufunc.nin).tolist():
        with np.errstate(all="ignore"):
            expected = ufunc(*operands)
        try:
            assert function(*operands) == pytest.approx([expected], nan_ok=True)
        except ArithmeticError, ValueError:
            assert not np.isfinite(expected)


@pytest.mark.parametrize(
    "formula", [lambda x: [x[0] if x[0] else 1], lambda x: [np.where(x[0] > 0, 1, 2)], lambda x: [math.sin(x[0])]]
)
def test_what_cannot_be_traced_is_left_alone(formula):
    assert traced(formula, 1) is None


@pytest.mark.parametrize("margin", [0, 0.05])
@pytest.mark.parametrize(
    "task", [DoubleIntegrator(), Pendulum(), Cartpole(), Quadrotor()], ids=lambda task: task.plugin_name
)
def test_single_states_get_the_decisions_of_a_batch(task, margin, rng):
    name, value = next(iter(task.physics.items()))
    belief = UncertainParameters(**{name: 1.1 * value}).build(task)
    if isinstance(task, DoubleIntegrator | Pendulum):
        barrier = BrakingBarrier().build(task, belief)
    else:
        barrier = Polytope.of_box(task.limits, task.equilibrium(task.physics)[0])
    filter = CbfQp(margin=margin).build(task, belief, barrier)
    assert isinstance(filter, SingleStateFilter)
    x = task.states.sample(rng, 3000)
    x = x[barrier(x) > -0.02][:150]
    x[0] = np.nan
    u = Box(task.actions.low - 0.01, task.actions.high + 0.01).sample(rng, len(x))
    batch = filter.decide(x, u)
    singles = [filter(state, action) for state, action in zip(x, u, strict=True)]
    assert set(batch.status) == set(Status)
    assert [single.status for single in singles] == batch.status.tolist()
    np.testing.assert_allclose([single.action for single in singles], batch.action, atol=1e-7)


def test_a_task_with_a_step_of_its_own_is_stepped_by_it():
    class Sticky(DoubleIntegrator):
        def step(self, x, u, physics):
            return super().step(x, u / 2, physics)

    task = Sticky()
    speed_limit = Polytope(np.array([[0.0], [1.0]]), np.ones(1))
    decision = CbfQp(margin=0).build(task, Exact().build(task), speed_limit)([0, 0.95], [1.0])
    assert decision.action == pytest.approx([2 * 0.05 * (1 - np.exp(-10 * task.dt)) / task.dt])
