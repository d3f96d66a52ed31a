"""What the imported policies share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import gymnasium
import numpy as np
from pydantic import Field, model_validator

from shieldbench import Array, Learner, Policy, Task, Unsupported, stored_as

Act = Callable[[Array], Array]
"""From a batch of flat observations to the task's actions."""


class Imported(Learner):
    input: Literal["observation", "state"] = Field("observation", description="what the policy is given")

    @abstractmethod
    def load(self, task: Task) -> Act: ...

    def see(self, task: Task, x: Array) -> Array:
        return task.observe(x) if self.input == "observation" else x

    def examples(self, task: Task, n: int) -> Array:
        return self.see(task, task.start(np.random.default_rng(0), n))

    def check_input(self, task: Task, size: int) -> None:
        if size != (given := self.examples(task, 1).shape[1]):
            raise Unsupported(f"the policy takes {size} numbers, but the task's {self.input} has {given}")

    def build(self, task: Task) -> Policy:
        policy = ImportedPolicy(task, self)
        policy(task.start(np.random.default_rng(0), 3))  # a bad file fails once, here, and not in every cell
        return policy


class Pickled(Imported):
    allow_pickle: bool = Field(False, description="must be true: loading the file runs any code that it holds")

    @model_validator(mode="after")
    def _allowed(self) -> Self:
        if not self.allow_pickle:
            raise ValueError(
                "this format holds pickles, which can run any code; if you trust it, set allow_pickle: true"
            )
        return self


@stored_as("policy.imported")
@dataclass(frozen=True)
class ImportedPolicy(Policy):
    task: Task
    source: Imported

    @cached_property
    def _act(self) -> Act:
        return self.source.load(self.task)

    def __call__(self, x: Array) -> Array:
        if not len(x):
            return np.empty((0, self.task.actions.size))
        return self._act(self.source.see(self.task, x).copy())

    def __reduce__(self) -> tuple[type, tuple[Task, Imported]]:
        return ImportedPolicy, (self.task, self.source)


def in_space(space: gymnasium.Space[Any], seen: Array) -> Any:
    """Flat observations as a batch of the space's."""
    if isinstance(space, gymnasium.spaces.Box):
        return seen.reshape(len(seen), *space.shape)
    items = [gymnasium.spaces.unflatten(space, _nearest_valid(space, row)) for row in seen]
    return gymnasium.vector.utils.concatenate(space, items, gymnasium.vector.utils.create_empty_array(space, len(seen)))


def _nearest_valid(space: gymnasium.Space[Any], row: Array) -> Array:
    """A learned belief predicts a one-hot observation only roughly."""
    return np.asarray(row == row.max(), float) if isinstance(space, gymnasium.spaces.Discrete) else row


def from_space(task: Task, space: gymnasium.Space[Any]) -> Act:
    """How a batch of the space's actions becomes the task's. A Box is the task's own, or [-1, 1] on each axis."""
    box, spaces, choices = task.actions, gymnasium.spaces, task.choices
    if choices is None:
        if isinstance(space, spaces.Box) and space.low.size == box.size:
            low, high = space.low.ravel(), space.high.ravel()
            if np.allclose(low, box.low) and np.allclose(high, box.high):
                return lambda u: box.clip(u.reshape(len(u), -1).astype(float))
            if (low == -1).all() and (high == 1).all():
                return lambda u: box.from_unit(u.reshape(len(u), -1))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        if counts.prod() == len(choices):
            return lambda u: np.asarray(choices[np.ravel_multi_index(tuple(u.reshape(len(u), -1).T), counts)])
    ours = f"{len(choices)} choices" if choices is not None else f"from {box.low.tolist()} to {box.high.tolist()}"
    raise Unsupported(f"the policy's actions are {space}, but the task's are {ours}")
