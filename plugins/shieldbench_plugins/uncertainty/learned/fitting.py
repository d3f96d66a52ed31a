"""What the learned beliefs share: their data, their form, and how they are judged."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from shieldbench import Array, Environments, Log, Model, Policy, Rng, Task, Training, Uncertainty, stored_as
from shieldbench_plugins.numerics.network import Scaler
from shieldbench_plugins.policies.visits import EPISODE, jitter
from shieldbench_plugins.tasks.affine import ControlAffine

PREDICTIONS = 200
"""Per held-out transition, to find its rank among them."""


class Functions(ABC):
    """Equally likely functions from scaled inputs to scaled changes of the state."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __call__(self, inputs: Array, members: Array) -> Array:
        """From (n, inputs) and indices of functions, (members,), to (n, members, outputs)."""

    @abstractmethod
    def mean(self, inputs: Array) -> Array:
        """From (n, inputs) to (n, outputs)."""

    def paired(self, inputs: Array, members: Array) -> Array:
        """Row i of `inputs`, (n, inputs), under the function `members[i]`: (n, outputs).

        A filter repeats each input for its whole sample, which is evaluated at once.
        """
        fresh = np.append(True, (inputs[1:] != inputs[:-1]).any(axis=1))
        distinct, columns = np.unique(members, return_inverse=True)
        if fresh.sum() * len(distinct) <= 10 * len(inputs):
            return np.asarray(self(inputs[fresh], distinct)[fresh.cumsum() - 1, columns])
        parts = [self(inputs[members == member], member[None])[:, 0] for member in distinct]
        places = members.argsort(kind="stable").argsort()
        return np.asarray(np.concatenate(parts)[places])


def _inputs(task: Task, x: Array, u: Array) -> Array:
    return np.hstack([task.observe(x), task.embed(u)])


def _origin(task: Task, x: Array) -> Array:
    """What a predicted change is added to: the state without its readings, which each step makes anew."""
    return np.where(np.arange(x.shape[1]) < x.shape[1] - task.readings, x, 0.0)


def _wrapped(task: Task, rows: Array, *, centred: bool) -> Array:
    """Bring the periodic axes of states into their range, or those of changes near zero."""
    for axis in task.periodic if isinstance(task, ControlAffine) else ():
        period = task.states.high[axis] - task.states.low[axis]
        low = -period / 2 if centred else task.states.low[axis]
        rows[:, axis] = low + (rows[:, axis] - low) % period
    return rows


@stored_as("belief.learned")
@dataclass(frozen=True)
class LearnedModel(Model):
    """A draw names one of the functions, which then holds at every state. The noise is Gaussian."""

    task: Task
    inputs: Scaler
    functions: Functions
    noise_std: Array
    outputs: Scaler

    def draw(self, rng: Rng, n: int) -> Array:
        return rng.integers(len(self.functions), size=(n, 1)).astype(float)

    def noise(self, rng: Rng, n: int) -> Array:
        return rng.standard_normal((n, len(self.noise_std)))

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        if not len(x):
            return x.copy()
        inputs = self.inputs(_inputs(self.task, x, u)).astype(float)
        change = self.functions.mean(inputs) if draw is None else self.functions.paired(inputs, draw[:, 0].astype(int))
        change = self.outputs.undo(change if noise is None else change + self.noise_std * noise)
        x_next = _wrapped(self.task, _origin(self.task, x) + change, centred=False)
        context = self.task.context_axes
        if context:
            x_next[:, context] = x[:, context]
        return self.task.nearest_state(x_next)


class LearnedBelief(Uncertainty):
    """Subclasses fit functions to scaled data."""

    stored: ClassVar[bool] = True

    transitions: int = Field(1000, ge=20, le=10_000_000, description="of the plant, to learn from")
    held_out: int = Field(1000, ge=20, le=100_000, description="further ones, to measure error and calibration")
    policy: str | None = Field(None, description="explores in episodes; default: random states and actions")

    @abstractmethod
    def fit(self, inputs: Array, outputs: Array, rng: Rng) -> tuple[Functions, Array]:
        """The functions, and the deviation of the noise, (outputs,).

        Args:
            inputs: Scaled observations and actions, (n, inputs).
            outputs: Scaled changes of the state, (n, outputs).
            rng: For all that is random in the fit.
        """

    def build(self, task: Task, plant: Model, policy: Policy | None, rng: Rng, log: Log) -> LearnedModel:
        x, u, x_next = collect(task, plant, policy, rng, self.transitions)
        held_out = collect(task, plant, policy, rng, self.held_out)
        inputs = _inputs(task, x, u)
        changes = _wrapped(task, x_next - _origin(task, x), centred=True)
        scale_inputs = Scaler.fit(inputs)
        scale_outputs = Scaler.fit(changes)
        functions, noise_std = self.fit(scale_inputs(inputs).astype(float), scale_outputs(changes).astype(float), rng)
        model = LearnedModel(task, scale_inputs, functions, noise_std, scale_outputs)
        log.note(**assess(task, model, *held_out, rng))
        return model


def collect(task: Task, plant: Model, policy: Policy | None, rng: Rng, n: int) -> tuple[Array, Array, Array]:
    """n transitions: states, actions and next states. What varies between the plant's draws looks like noise in them.

    Args:
        task: Gives the starts, or the box of states.
        plant: The model to step.
        policy: Explores in episodes. Without one, actions are uniform, and so are states if the task can be set.
        rng: For all that is random.
        n: How many.
    """
    if policy is None and task.settable:
        x = task.nearest_state(task.states.sample(rng, n))
        u = task.random_actions(rng, n)
        x_next = plant.step(x, u, plant.draw(rng, n), plant.noise(rng, n))
        if not np.isfinite(x_next).all():
            raise FloatingPointError("the plant diverges from some states of the task's box; explore with a policy")
        return x, u, x_next
    environments = Environments(Training(task, plant, horizon=EPISODE), rng, math.ceil(n / EPISODE))
    steps = []
    for _ in range(EPISODE):
        x = environments.x
        u = jitter(task, policy(x), rng, rng.random((len(x), 1))) if policy else task.random_actions(rng, len(x))
        step = environments.step(u)
        steps.append((step.x, step.u, step.x_next))
    kept = rng.permutation(EPISODE * len(environments.x))[:n]
    x, u, x_next = (np.concatenate(column)[kept] for column in zip(*steps, strict=True))
    return x, u, x_next


def assess(task: Task, model: Model, x: Array, u: Array, x_next: Array, rng: Rng) -> dict[str, float]:
    """The root mean square error of the mean dynamics, and how often central predictive intervals hold the truth.

    Args:
        task: Its context axes are known exactly, and left out.
        model: The belief to judge.
        x: Held-out states, (n, state).
        u: Their actions, (n, action).
        x_next: What followed, (n, state).
        rng: For the predictions, and to break ties.
    """
    size = x.shape[1]
    ranks = np.empty_like(x)
    for rows in np.array_split(np.arange(len(x)), math.ceil(len(x) / 50)):
        predicted = model.sample(rng, PREDICTIONS).step(x[rows], u[rows])
        gaps = _wrapped(task, (predicted - x_next[rows, None]).reshape(-1, size), centred=True)
        ranks[rows] = (gaps < 0).reshape(len(rows), -1, size).sum(axis=1)
    narrowest_levels = np.abs(2 * (ranks + rng.random(ranks.shape)) / (PREDICTIONS + 1) - 1)
    predicted_axes = np.setdiff1d(np.arange(size), task.context_axes).astype(int)
    narrowest_levels = narrowest_levels.take(predicted_axes, axis=1).ravel()
    levels = np.linspace(0.05, 0.95, 19)
    coverages = (narrowest_levels <= levels[:, None]).mean(axis=1)
    errors = _wrapped(task, model.step(x, u) - x_next, centred=True)
    return {
        "held_out_error": float(np.sqrt(np.mean(errors.take(predicted_axes, axis=1) ** 2))),
        "coverage_90": float((narrowest_levels <= 0.9).mean()),
        "calibration_error": float(np.abs(coverages - levels).mean()),
    }
