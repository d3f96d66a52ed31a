"""Policies that are plain functions, in Python or exported by torch."""

import zipfile
from typing import Any, Literal

import gymnasium
import numpy as np
from pydantic import Field

from shieldbench import Array, File, Function, Policy, Task, TaskEnv, Unsupported
from shieldbench_plugins.policies.imported.agreement import Act
from shieldbench_plugins.policies.imported.policy import Imported, Pickled
from shieldbench_plugins.policies.imported.spaces import same_axes


class ImportedFunction(Imported):
    """A function does not say what its numbers mean, so the suite does."""

    output: Literal["action", "clip", "unit", "index", "scores"] = Field(
        "action",
        description="the action; one to clip to the bounds; one in [-1, 1]; the index of a choice; a score per choice",
    )

    def check_parameters(self, task: Task) -> None:
        if task.choices is None and self.output in ("index", "scores"):
            raise Unsupported(f"output: {self.output} does not suit the task's continuous actions")
        if task.choices is not None and self.output in ("clip", "unit"):
            raise Unsupported(f"output: {self.output} does not suit the task's discrete actions")

    def actions(self, task: Task, output: Any, n: int) -> Array:
        """The task's actions, (n, action), from the function's `output` for n observations."""
        values = self._numbers(task, output, n)
        if self.output == "unit":
            return TaskEnv.task_actions(task, values)
        if self.output == "scores":
            return TaskEnv.task_actions(task, values.argmax(axis=1))
        if self.output == "index":
            count = len(np.asarray(task.choices))
            valid = np.isin(values, np.arange(count))
            if not valid.all():
                raise ValueError(f"the policy gave {values[~valid][0]}, not an index under {count}")
            return TaskEnv.task_actions(task, values[:, 0].astype(int))
        u = task.actions.clip(values) if task.choices is None else task.nearest_action(values)
        if self.output == "action":
            wrong = ~np.isclose(u, values, rtol=1e-6).all(axis=1)  # beyond float32's rounding
            if wrong.any():
                raise ValueError(f"the policy gave {values[wrong][0].tolist()}, not a valid action; see its `output`")
        return u

    def _numbers(self, task: Task, output: Any, n: int) -> Array:
        size = task.actions.size
        if self.output == "index":
            size = 1
        elif self.output == "scores":
            size = len(np.asarray(task.choices))
        values = np.array(output, float)
        if values.size != n * size or values.shape[:1] != (n,):
            raise ValueError(f"the policy gave shape {values.shape} for {n} inputs, but each needs {size} numbers")
        if np.isnan(values).any():
            raise ValueError("the policy gave NaN")
        return values.reshape(n, size)


class Python(ImportedFunction, name="python"):
    """A Python function from an observation to an action."""

    function: Function = Field(description="path/file.py:name or module:name")
    batched: bool = Field(False, description="whether it takes (n, observation) and gives (n, action)")

    def load(self, task: Task) -> Act:
        def act(seen: Array) -> Array:
            if self.batched:
                return self.actions(task, self.function(seen), len(seen))
            # Copied at once, since the function may return the same array each time.
            return self.actions(task, [np.asarray(self.function(row)).copy() for row in seen], len(seen))

        return act


class TorchExport(ImportedFunction, Pickled, name="torch_export"):
    """A program saved by torch.export.save, with one input and the action as its (first) output."""

    file: File = Field(description="a .pt2 file")

    def check_parameters(self, task: Task) -> None:
        super().check_parameters(task)
        if not any(name.endswith("archive_format") for name in zipped_names(self.file)):
            raise Unsupported(f"{self.file.path.name} was not written by torch.export.save")

    def load(self, task: Task) -> Act:
        from shieldbench_plugins.policies.imported._torch import TorchProgram

        program = TorchProgram(self.file.path, self.input_size(task))
        self.check_input(task, program.size)
        space = self.observation_space(task)
        if isinstance(space, gymnasium.spaces.Box):
            both_shaped = not same_axes(space.shape, (program.size,)) and not same_axes(program.shape, (program.size,))
            if both_shaped and not same_axes(space.shape, program.shape):
                raise Unsupported(
                    f"the program takes observations of shape {program.shape}, but the task's have {space.shape}; "
                    "export it with the step that reorders them"
                )
        return lambda seen: self.actions(task, program(seen), len(seen))

    def build(self, task: Task) -> Policy:
        from shieldbench_plugins.policies.imported._torch import check_inference_mode

        check_inference_mode(self.file.path)
        return super().build(task)


def zipped_names(file: File) -> list[str]:
    """The members of a zip archive; none if the file is something else."""
    if not zipfile.is_zipfile(file.path):
        return []
    with zipfile.ZipFile(file.path) as archive:
        return archive.namelist()
