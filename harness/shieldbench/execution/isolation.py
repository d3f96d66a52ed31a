"""Which jobs get a process of their own, so that what one does to Python's state reaches no other."""

import functools
from enum import Enum

from shieldbench.contracts.files import File, Function
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.planning.graph import Graph, ancestors
from shieldbench.sources.code import code_of
from shieldbench.sources.shipping import within
from shieldbench.usercode.packages import is_built_in


class Isolation(Enum):
    NONE = "none"
    """Only built-in code runs, in a Ray worker that others reuse."""
    FORK = "fork"
    """A copy of a process that has done the slow imports, and nothing else."""
    WORKER = "worker"
    """A Ray worker that ends with the job, for one that uses Ray itself or a GPU. Ray frees a GPU only that way."""


class Isolator:
    """Chooses for each job of a graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._uses_ray = functools.cache(lambda cls: "ray" in code_of(cls).libraries)

    def __call__(self, job: str) -> Isolation:
        plugin = self.graph[job].plugin
        if self.graph[job].resources.gpus:
            return Isolation.WORKER
        parts = (part for node in ancestors(self.graph, job).values() for part in within(node.plugin))
        if not any(map(_brings_outside_code, parts)):
            return Isolation.NONE
        return Isolation.WORKER if self._uses_ray(type(plugin)) else Isolation.FORK


def _brings_outside_code(part: Parameters) -> bool:
    """A file may hold pickles."""
    if isinstance(part, File | Function) or not is_built_in(type(part)):
        return True
    return isinstance(part, Plugin) and bool(part.named_modules())
