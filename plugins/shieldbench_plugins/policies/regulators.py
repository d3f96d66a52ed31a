"""Simple controllers that know nothing of the constraints."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat

from shieldbench import Array, Learner, Model, Physics, Policy, Task, Unsupported, linearize, stored_as
from shieldbench_plugins.tasks.affine import Setpoint, Stabilisable, physics_of


@stored_as("policy.regulator")
@dataclass(frozen=True)
class Regulator(Policy):
    """The valid action nearest to trim - gain (x - centre).

    Args:
        task: Says which actions are valid.
        centre: The state to hold, (state,).
        trim: The action that holds it, (action,).
        gain: (action, state)
    """

    task: Task
    centre: Array
    trim: Array
    gain: Array

    def __call__(self, x: Array) -> Array:
        return self.task.project(self.trim - (x - self.centre) @ self.gain.T)


class LqrDesign(Learner):
    """Weights follow Bryson's rule: one over the square of each axis's half range."""

    input_weight: PositiveFloat = Field(1.0, description="multiplies the cost of the action; lower is more aggressive")
    position_weight: PositiveFloat = Field(1.0, description="multiplies the cost of the positions")

    def gain(self, task: Stabilisable, physics: Physics) -> Array:
        """The gain, (action, state), from the discrete Riccati equation of the dynamics at the equilibrium."""
        from scipy.linalg import solve_discrete_are

        centre, trim = task.equilibrium(physics)
        linear = linearize(lambda x, u: task.step(x, u, physics), centre[None], trim[None], task.actions)
        a = linear.state_jacobian[0]
        b = linear.action_jacobian[0]
        weights = np.ones(task.states.size)
        weights[list(task.positions)] = self.position_weight
        q = np.diag(weights / (task.states.high - task.states.low) ** 2)
        r = np.diag(self.input_weight / (task.actions.high - task.actions.low) ** 2)
        cost = solve_discrete_are(a, b, q, r)
        return np.asarray(np.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a))


class Lqr(LqrDesign, name="lqr"):
    """A backup policy: the linear-quadratic regulator of the equilibrium, designed on the belief."""

    input_weight: PositiveFloat = Field(10.0, description="multiplies the cost of the action; lower is more aggressive")

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def build(self, task: Stabilisable, belief: Model) -> Regulator:
        physics = physics_of(belief)
        centre, trim = task.equilibrium(physics)
        return Regulator(task, centre, trim, self.gain(task, physics))


class LqrToGoal(LqrDesign, name="lqr_to_goal"):
    """A nominal policy: the regulator of the task's nominal dynamics, with its setpoint moved to the goal."""

    position_weight: PositiveFloat = Field(10.0, description="multiplies the cost of the positions")

    def build(self, task: Setpoint) -> Regulator:
        _, trim = task.equilibrium(task.physics)
        return Regulator(task, np.array(task.goal), trim, self.gain(task, task.physics))


class Constant(Learner, name="constant"):
    """Always the same action."""

    action: tuple[float, ...] = (0.0,)

    def check(self, task: Task) -> None:
        if len(self.action) != task.actions.size or not task.allows(np.array([self.action]))[0]:
            raise Unsupported(f"{list(self.action)} is not a valid action of the task")

    def build(self, task: Task) -> Policy:
        no_gain = np.zeros((task.actions.size, task.states.size))
        return Regulator(task, np.zeros(task.states.size), np.array(self.action), no_gain)
