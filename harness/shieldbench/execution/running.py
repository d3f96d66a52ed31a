"""From missing jobs to stored ones: connect, check that the cluster can run them, and schedule."""

from collections.abc import Callable
from dataclasses import dataclass

from rich.console import Console

from shieldbench.errors import BadInput
from shieldbench.execution.cluster import Pool, connect
from shieldbench.execution.durations import Durations
from shieldbench.execution.job import Failure
from shieldbench.execution.keys import Keys
from shieldbench.execution.news import Listener
from shieldbench.execution.progress import Progress
from shieldbench.execution.requirements import Requirements
from shieldbench.execution.scheduler import Scheduler
from shieldbench.planning.graph import Graph, ancestors
from shieldbench.sources.shipping import within

SHORTEST_PATIENCE = 2
LONGEST_PATIENCE = 10**7


@dataclass(frozen=True)
class RunOptions:
    """Where and how jobs run. It has no effect on their results."""

    workers: int | None = None
    address: str | None = None
    patience: float | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise BadInput(f"--workers must be at least 1, not {self.workers}")
        if self.patience is not None and not SHORTEST_PATIENCE <= self.patience <= LONGEST_PATIENCE:
            raise BadInput(f"--patience must be {SHORTEST_PATIENCE} to {LONGEST_PATIENCE} seconds, not {self.patience}")


def run_missing(
    keys: Keys,
    options: RunOptions,
    durations: Durations,
    console: Console,
    listen: Listener = lambda node, key, curves: None,
    still_running: Callable[[], None] = lambda: None,
) -> dict[str, Failure]:
    """Returns the failures by node."""
    jobs = {job: keys.graph[job] for job in keys.missing()}
    needed = {name: node for job in jobs for name, node in ancestors(keys.graph, job).items()}
    requirements = Requirements.of(part for node in needed.values() for part in within(node.plugin))
    wanted = [node.resources for node in jobs.values()]
    workers = options.workers and min(options.workers, sum(resources.cores for resources in wanted))
    with (
        connect(workers, options.address, gpus=any(resources.gpus for resources in wanted)) as session,
        Pool(session, workers, requirements) as pool,
    ):
        if pool.is_empty():
            console.print("No machine of the cluster offers a core yet; the jobs wait for one.")
        else:
            _refuse_unfit(pool, jobs)
        with Progress(jobs, durations, console) as progress:
            return Scheduler(keys, pool, progress, listen, options.patience).run(still_running)


def _refuse_unfit(pool: Pool, jobs: Graph) -> None:
    examples = {node.resources: node.name for node in jobs.values()}
    problems = [
        f"{name} needs {resources.cores} cores and {resources.gpus:g} GPUs on one machine, and none offers that many"
        for resources, name in examples.items()
        if not pool.could_run(resources)
    ]
    if not pool.session.private:
        problems += pool.unmet_requirements()
    if problems:
        raise BadInput("\n  ".join(["the cluster cannot run this suite:", *problems]))
