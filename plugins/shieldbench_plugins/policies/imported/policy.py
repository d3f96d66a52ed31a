"""What the imported policies share."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import gymnasium
import numpy as np
from pydantic import Field, model_validator

from shieldbench import Array, File, Function, Learner, Policy, Task, Unsupported, stored_as
from shieldbench_plugins.policies.imported.agreement import Act, check_agreement

_checked: set[str] = set()
"""What has passed `check` in this process. A plan asks once for each seed and each setting of a sweep."""


class Imported(Learner):
    """A policy that was made elsewhere. Planning loads it, and runs it beside its original."""

    input: Literal["observation", "state"] = Field("observation", description="what the policy is given")

    @abstractmethod
    def check_parameters(self, task: Task) -> None:
        """Raise `Unsupported` for what shows without loading the policy."""

    @abstractmethod
    def load(self, task: Task) -> Act:
        """The policy, for batches of unrelated observations."""

    def load_original(self, task: Task) -> Act:
        """The policy as its own library runs it, for the successive observations of one episode."""
        act = self.load(task)
        return lambda episode: np.concatenate([act(row[None]) for row in episode])

    def check(self, task: Task) -> None:
        self.check_parameters(task)
        identity = repr((self, task, [path.stat().st_mtime_ns for path in self._files()]))
        if identity not in _checked:
            self.build(task)
            _checked.add(identity)

    def build(self, task: Task) -> Policy:
        """Always runs the policy, so that the job's record holds the files that it opens."""
        check_agreement(task, lambda x: self.observe(task, x), self.load(task), self.load_original(task))
        return ImportedPolicy(task, self)

    def observe(self, task: Task, x: Array) -> Array:
        """What the policy is given, (n, observation), in the states x, (n, state)."""
        return task.observe(x) if self.input == "observation" else x

    def observation_space(self, task: Task) -> gymnasium.Space[Any] | None:
        """The space that `observe` flattens, if the task wraps an environment."""
        return getattr(task, "observation_space", None) if self.input == "observation" else None

    def input_size(self, task: Task) -> int:
        """How many numbers `observe` gives for a state."""
        return int(self.observe(task, task.start(np.random.default_rng(0), 1)).shape[1])

    def check_input(self, task: Task, size: int) -> None:
        """Raise `Unsupported` unless the task gives `size` numbers."""
        given = self.input_size(task)
        if size != given:
            raise Unsupported(f"the policy takes {size} numbers, but the task's {self.input} has {given}")

    def _files(self) -> list[Path]:
        files = []
        for value in self.as_dict().values():
            if isinstance(value, File):
                files += value.parts()
            elif isinstance(value, Function) and value.source.endswith(".py"):
                files.append(Path(value.source))
        return files


class Pickled(Imported):
    """A policy whose file can run code when it is loaded."""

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
    """Loads its `source` when it is first called."""

    task: Task
    source: Imported

    @cached_property
    def _act(self) -> Act:
        return self.source.load(self.task)

    def __call__(self, x: Array) -> Array:
        if not len(x):
            return np.empty((0, self.task.actions.size))
        return self._act(self.source.observe(self.task, x).copy())

    def __reduce__(self) -> tuple[type, tuple[Task, Imported]]:
        return ImportedPolicy, (self.task, self.source)
