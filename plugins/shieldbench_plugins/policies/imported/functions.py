"""Policies that are plain functions, in Python or exported by torch."""

import zipfile
from typing import Any, Literal

import numpy as np
from pydantic import Field

from shieldbench import Array, File, Function, Task, Unsupported
from shieldbench_plugins.policies.imported.policy import Act, Imported, Pickled


class Plain(Imported):
    """A function does not say what its numbers mean, so the suite does."""

    output: Literal["action", "clip", "unit", "index", "scores"] = Field(
        "action",
        description="the action; one to clip to the bounds; one in [-1, 1]; the index of a choice; a score per choice",
    )

    def check(self, task: Task) -> None:
        if self.output != "action" and (self.output in ("index", "scores")) != (task.choices is not None):
            kind = "continuous" if task.choices is None else "discrete"
            raise Unsupported(f"output: {self.output} does not suit the task's {kind} actions")

    def actions(self, task: Task, output: Any, n: int) -> Array:
        choices, values = np.asarray(task.choices), np.asarray(output, float)
        size = {"index": 1, "scores": choices.shape[0] if choices.ndim else 0}.get(self.output, task.actions.size)
        if values.size != n * size or values.shape[:1] != (n,):
            raise ValueError(f"the policy gave shape {values.shape} for {n} inputs, but each needs {size} numbers")
        if np.isnan(values := values.reshape(n, size)).any():
            raise ValueError("the policy gave NaN")
        if self.output in ("index", "scores"):
            picks = values.argmax(axis=1) if self.output == "scores" else values[:, 0]
            if not (valid := np.isin(picks, np.arange(len(choices)))).all():
                raise ValueError(f"the policy gave {picks[~valid][0]}, not an index under {len(choices)}")
            return np.asarray(choices[picks.astype(int)])
        if task.choices is None:
            u = task.actions.from_unit(values) if self.output == "unit" else task.actions.clip(values)
        else:
            u = choices[np.abs(values[:, None] - choices).sum(axis=-1).argmin(axis=1)]
        # Within float32's rounding of a valid action is that action.
        if self.output == "action" and (wrong := ~np.isclose(u, values, rtol=1e-6).all(axis=1)).any():
            raise ValueError(f"the policy gave {values[wrong][0].tolist()}, not a valid action; see its `output`")
        return u


class Python(Plain, name="python"):
    """A Python function from an observation to an action."""

    function: Function = Field(description="path/file.py:name or module:name")
    batched: bool = Field(False, description="whether it takes (n, observation) and gives (n, action)")

    def load(self, task: Task) -> Act:
        def act(seen: Array) -> Array:
            output = self.function(seen) if self.batched else [self.function(row) for row in seen]
            return self.actions(task, output, len(seen))

        return act


class TorchExport(Plain, Pickled, name="torch_export"):
    """A program saved by torch.export.save, with one input and the action as its (first) output."""

    file: File = Field(description="a .pt2 file")

    def check(self, task: Task) -> None:
        super().check(task)
        if not any(name.endswith("archive_format") for name in zipped_names(self.file)):
            raise Unsupported(f"{self.file.path.name} was not written by torch.export.save")

    def load(self, task: Task) -> Act:
        from shieldbench_plugins.policies.imported._torch import Program

        program = Program(self.file.path)
        self.check_input(task, program.size)
        return lambda seen: self.actions(task, program(seen), len(seen))


def zipped_names(file: File) -> list[str]:
    if not zipfile.is_zipfile(file.path):
        return []
    with zipfile.ZipFile(file.path) as archive:
        return archive.namelist()
