"""The policy that knows nothing."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Learner, Policy, Task, Unsupported, stored_as


@stored_as("policy.uniform")
@dataclass(frozen=True)
class UniformPolicy(Policy):
    """Picks each of `choices`, (k, action), with the same chance."""

    choices: Array

    def __call__(self, x: Array) -> Array:
        """Without a source of chance, the middle choice."""
        return self.act(x, np.full(len(x), 0.5))

    def act(self, x: Array, chance: Array) -> Array:
        return np.asarray(self.choices[(chance * len(self.choices)).astype(int)])


class Uniform(Learner, name="uniform"):
    """A nominal policy that picks each discrete action equally often."""

    def check(self, task: Task) -> None:
        if task.choices is None:
            raise Unsupported("uniform needs discrete actions")

    def build(self, task: Task) -> Policy:
        return UniformPolicy(np.asarray(task.choices))
