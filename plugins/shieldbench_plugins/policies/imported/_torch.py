"""Running a program that torch exported."""

import math
from pathlib import Path

import numpy as np
import torch
from torch.export.passes import move_to_device_pass
from torch.utils._pytree import tree_leaves

from shieldbench import Array


class Program:
    """Takes batches of any size, whether it was exported for one observation, a fixed batch or a dynamic one."""

    def __init__(self, path: Path) -> None:
        torch.set_num_threads(1)
        with path.open("rb") as file:
            program = move_to_device_pass(torch.export.load(file), "cpu")
        names = program.graph_signature.user_inputs
        if len(names) != 1:
            raise ValueError(f"the program takes {len(names)} inputs, but a policy takes one")
        example = next(node.meta["val"] for node in program.graph.nodes if node.name == names[0])
        self.module, self.dtype, self.batched = program.module(), example.dtype, example.ndim > 1
        rows, self.shape = (example.shape[0], example.shape[1:]) if self.batched else (1, example.shape)
        self.size = math.prod(self.shape)
        span = None if isinstance(rows, int) else program.range_constraints[rows.node.expr]
        self.fewest, self.most = (rows, rows) if span is None else (int(span.lower), int(min(span.upper, 2**16)))

    def __call__(self, seen: Array) -> Array:
        return np.concatenate([self._run(seen[at : at + self.most]) for at in range(0, len(seen), self.most)])

    def _run(self, seen: Array) -> Array:
        padded = torch.as_tensor(np.resize(seen, (max(len(seen), self.fewest), *self.shape)), dtype=self.dtype)
        with torch.no_grad():
            output = tree_leaves(self.module(padded if self.batched else padded[0]))[0].numpy()
        return np.asarray(output[: len(seen)] if self.batched else output[None])
