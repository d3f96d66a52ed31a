"""The jobs behind a name on the command line."""

from collections import defaultdict
from collections.abc import Iterable

from shieldbench.errors import BadInput, choices
from shieldbench.planning.plan import Plan


def jobs_resting_on(plan: Plan, labels: Iterable[str]) -> set[str]:
    """The jobs of each label, and all that rest on them.

    A label names a filter, a cell, a product, a probe, a certificate, or the task, plant or belief.
    """
    known = _nodes_by_label(plan)
    chosen: set[str] = set()
    for label in labels:
        name = label if label in known else label.partition(".")[2]  # also with its section, as in learn.value
        if name not in known:
            cells = {cell.name for cell in plan.cells.values() if cell.name != cell.label}
            raise BadInput(f"--rerun: the suite has no '{label}'; {choices(label, known.keys() - cells)}")
        chosen |= known[name]
    for name, node in plan.graph.items():
        if not chosen.isdisjoint(node.needs.values()):
            chosen.add(name)
    return {name for name in chosen if plan.graph[name].stored}


def _nodes_by_label(plan: Plan) -> dict[str, set[str]]:
    known: dict[str, set[str]] = defaultdict(set)
    for setting in plan.settings.values():
        known["task"].add(setting.task)
        for name, nodes in (("plant", setting.plant), ("belief", setting.belief), *setting.products.items()):
            known[name].update(nodes.values())
    for cell in plan.cells.values():
        own = [job for jobs in cell.rollouts.values() for job in jobs]
        known[cell.label].update(cell.filter.values())
        known[cell.name].update(own)
        for name, jobs in cell.probes.items():
            known[name].update(jobs.values())
    for guarantee in plan.guarantees:
        known[guarantee.name].update(guarantee.jobs.values())
    return known
