"""How large a suite may be. The limits lie far above real use, and apply before any job is planned."""

import math
from collections.abc import Iterable, Mapping

from shieldbench.planning import expand
from shieldbench.planning.parsing import Parsed
from shieldbench.planning.problems import Problem
from shieldbench.planning.references import Tree, leaves
from shieldbench.simulation.rollout import block_size

MAX_JOBS = 100_000
MAX_STEPS = 10**9
MAX_EXPANDED_VALUES = 2_000_000


def check_grids(scenarios: Mapping[str, Tree]) -> None:
    """From the lengths of the grids alone, before they are expanded."""
    cells = values = 0
    for scenario in scenarios.values():
        settings = math.prod(map(_combinations, [scenario, *map(scenario.get, expand.SWEEPABLE)]))
        filters = scenario.get("filters")
        cells += settings * max(1, sum(map(_combinations, filters.values())) if isinstance(filters, dict) else 0)
        _within(cells, expand.MAX_CELLS, "cells")
        values += settings * sum(1 for _ in leaves({k: expand.without_grid(v) for k, v in scenario.items()}))
        _within(values, MAX_EXPANDED_VALUES, "values over all scenarios and grids")


def check_jobs(settings: Iterable[Parsed]) -> list[Parsed]:
    """Take the settings one by one, for as long as their totals keep the limits."""
    taken = []
    cells = 0
    steps = 0
    jobs = 0
    for parsed in settings:
        suite = parsed.suite
        sizes = [candidate.size for candidate in parsed.candidates]
        rollouts = sum(-(-size.episodes // block_size(size.horizon)) for size in sizes)
        examinations = (len(suite.probes) + len(suite.certify)) * max(1, len(sizes))
        cells += len(sizes)
        steps += len(suite.seeds) * sum(size.episodes * size.horizon for size in sizes)
        jobs += len(suite.seeds) * max(1, len(suite.learn) + rollouts + examinations)
        _within(cells, expand.MAX_CELLS, "cells")
        _within(steps, MAX_STEPS, "steps over all cells, seeds and episodes")
        _within(jobs, MAX_JOBS, "jobs")
        taken.append(parsed)
    return taken


def _combinations(entry: object) -> int:
    try:
        return math.prod(map(len, expand.grid_of("", entry).values())) if entry is not None else 1
    except Problem:  # parsing reports it, with its key
        return 1


def _within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Problem("", f"at least {min(count, 10**18):,} {what}; a suite may have at most {limit:,}")
