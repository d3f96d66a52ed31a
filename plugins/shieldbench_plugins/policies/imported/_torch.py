"""Running a program that torch exported."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export.passes import move_to_device_pass
from torch.utils._pytree import tree_leaves

from shieldbench import Array, Unsupported

LARGEST_BATCH = 2**16


class TorchProgram:
    """Takes batches of any size, whether it was exported for one observation, a fixed batch or a dynamic one.

    Args:
        path: What `torch.export.save` wrote.
        observation_size: How many numbers the task gives. It tells one image from a batch of rows.
    """

    def __init__(self, path: Path, observation_size: int) -> None:
        program = _load(path)
        names = program.graph_signature.user_inputs
        if len(names) != 1:
            raise Unsupported(f"the program takes {len(names)} inputs, but a policy takes one")
        example = next(node.meta["val"] for node in program.graph.nodes if node.name == names[0])
        self.module = program.module()
        self.dtype = example.dtype
        self.batched = example.ndim > 1 and not _is_one_observation(example.shape, observation_size)
        self.shape = tuple(example.shape[1:] if self.batched else example.shape)
        """Of one observation."""
        self.size = math.prod(self.shape)
        rows = example.shape[0] if self.batched else 1
        if isinstance(rows, int):
            self.fewest_rows = self.most_rows = rows
        else:
            allowed = program.range_constraints[rows.node.expr]
            self.fewest_rows = int(allowed.lower)
            self.most_rows = int(min(allowed.upper, LARGEST_BATCH))

    def __call__(self, seen: Array) -> Array:
        """The first output, (n, ...), for flat observations, (n, size)."""
        firsts = range(0, len(seen), self.most_rows)
        return np.concatenate([self._run(seen[first : first + self.most_rows]) for first in firsts])

    def _run(self, seen: Array) -> Array:
        if not self.dtype.is_floating_point:  # a noisy pixel of 256 must not wrap around
            limits = (0, 1) if self.dtype == torch.bool else (torch.iinfo(self.dtype).min, torch.iinfo(self.dtype).max)
            seen = np.rint(seen).clip(*limits)
        rows = max(len(seen), self.fewest_rows)
        padded = torch.as_tensor(np.resize(seen, (rows, *self.shape)), dtype=self.dtype)
        with torch.no_grad():
            output = tree_leaves(self.module(padded if self.batched else padded[0]))[0].numpy()
        return np.asarray(output[: len(seen)] if self.batched else output[None])


def check_inference_mode(path: Path) -> None:
    """Raise `Unsupported` if the first output rests on dropout, the batch's statistics or a random draw.

    Trying the program can miss these, where they seldom change a discrete action.
    """
    program = _load(path)
    first_output = program.graph_signature.user_outputs[0]
    used = {node for node in program.graph.nodes if node.name == first_output}
    for node in reversed(program.graph.nodes):
        if node not in used:
            continue
        used.update(node.all_input_nodes)
        if not isinstance(node.target, torch._ops.OpOverload):
            continue
        name = node.target._opname
        arguments = _arguments(node)
        training = arguments.get("train", arguments.get("training"))
        dropout = arguments.get("p" if "dropout" in name else "dropout", arguments.get("dropout_p"))
        if training is False or dropout == 0:
            continue
        if dropout or training:
            raise Unsupported(f"the program runs {name} in training mode; call eval() on the network before exporting")
        if torch.Tag.nondeterministic_seeded in node.target.tags:
            raise Unsupported(f"the program draws random numbers with {name}; export its deterministic action")


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        return move_to_device_pass(torch.export.load(file), "cpu")


def _is_one_observation(shape: torch.Size, size: int) -> bool:
    return all(isinstance(length, int) for length in shape) and shape[0] > 1 and math.prod(shape) == size


def _arguments(node: Any) -> dict[str, Any]:
    """Of a call of an operator, by name and with the defaults."""
    declared = node.target._schema.arguments
    defaults = {argument.name: argument.default_value for argument in declared}
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)
