"""Brings an experiment into line with the store. Any step may be interrupted, and all of it repeated."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from shieldbench.tracking.runs import CONTENT, CURRENT, KEY, Run

if TYPE_CHECKING:
    from shieldbench.tracking.tracking import Experiment


def mirror(experiment: Experiment, runs: Sequence[Run], lost: Collection[str]) -> None:
    """Make these the current runs. Earlier results stay, tagged `current: false`.

    `lost` are the contents of runs whose artifacts are gone.
    """
    existing = _by_key(experiment.runs())
    wanted = {run.key: run for run in runs}
    for old in (old for key in existing.keys() - wanted.keys() for old in existing[key]):
        _retire(experiment, old)
    for key, run in wanted.items():
        _put(experiment, run, existing.get(key, []), lost)


def update(experiment: Experiment, run: Run) -> None:
    """Add what is new of one run."""
    _put(experiment, run, list(experiment.runs(run.key)), ())


def _by_key(runs: Iterable[Any]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for run in runs:
        found.setdefault(run.data.tags[KEY], []).append(run)
    return found


def _retire(experiment: Experiment, old: Any) -> None:
    run_id, tags = old.info.run_id, old.data.tags
    if old.info.status == "FAILED" or (CONTENT not in tags and tags["kind"] != "training"):
        experiment.delete(run_id)  # holds no result
    elif tags.get(CURRENT) != "false":
        if CONTENT not in tags:  # a training that failed or was given up; its curves may say why
            experiment.set_status(run_id, "KILLED")
        experiment.tag(run_id, CURRENT, "false")


def _put(experiment: Experiment, run: Run, same: list[Any], lost: Collection[str]) -> None:
    old, *twins = sorted(same, key=lambda one: CONTENT not in one.data.tags) or [None]
    for twin in twins:  # from a request that was sent again, or a driver on another machine
        experiment.delete(twin.info.run_id)
    live, logged = run.status == "RUNNING", set()
    points = {(name, step, value) for name, curve in run.curves.items() for step, value in curve}
    if old and CONTENT in old.data.tags:
        if live or (old.data.tags[CONTENT] == run.content and run.content not in lost):
            if old.data.tags.get(CURRENT) != "true":
                experiment.tag(old.info.run_id, CURRENT, "true")
            return
        suits = False
    elif old:
        # A resumed job is behind its run for a while. If it then takes another course, the run starts again.
        logged, reached = experiment.points(old), max((step for _, step, _ in points), default=-1)
        suits = all(live and step >= reached for _, step, _ in logged - points)
    if old and not suits:
        experiment.delete(old.info.run_id)
        old, logged = None, set()
    run_id = old.info.run_id if old else experiment.create(run)
    experiment.log(run_id, run, points - logged)
    if not (live and old):
        experiment.attach(run_id, run)
    if not live or (old and old.info.status != run.status):
        experiment.set_status(run_id, run.status)
    if not live:
        experiment.tag(run_id, CONTENT, run.content)
