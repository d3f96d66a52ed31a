"""Brings an experiment into line with the store. Any step may be interrupted, and all of it repeated.

A run is amended in place wherever its numbers still hold. One that a user has added to is never deleted.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from shieldbench.tracking.authorship import is_own_tag
from shieldbench.tracking.experiment import Experiment, LoggedRun
from shieldbench.tracking.runs import CONTENT, CURRENT, KEY, Point, Run


def mirror(experiment: Experiment, runs: Sequence[Run], lost: Collection[str]) -> None:
    """Make these the current runs. Earlier results stay, tagged `current: false`.

    Args:
        experiment: The suite's.
        runs: All that the suite has now.
        lost: The contents of runs whose artifacts are gone.
    """
    by_key = defaultdict(list)
    for logged in experiment.runs():
        by_key[logged.data.tags[KEY]].append(logged)
    for key in by_key.keys() - {key for run in runs for key in run.keys}:
        for logged in by_key[key]:
            if _holds_a_result(logged):
                _retire(experiment, logged)
            else:
                _discard(experiment, logged)
    for run in runs:
        _put(experiment, run, [logged for key in run.keys for logged in by_key[key]], lost)


def update(experiment: Experiment, run: Run) -> None:
    """Add what is new of one run."""
    _put(experiment, run, [logged for key in run.keys for logged in experiment.runs(key)], ())


def _put(experiment: Experiment, run: Run, candidates: list[LoggedRun], lost: Collection[str]) -> None:
    ranked = sorted(candidates, key=lambda logged: _likeness(logged, run), reverse=True)
    for twin in ranked[1:]:  # from a request that was sent again, or a driver on another machine
        _discard(experiment, twin)
    if ranked:
        logged = ranked[0]
        if logged.data.tags.get(CONTENT) == run.content and run.content not in lost:
            if not _is_current(logged):
                experiment.tag(logged, CURRENT, "true")
            return
        points = experiment.points(logged, run)
        if _agrees(logged, points, run):
            _write(experiment, logged, run, run.points - points, attach=not run.is_live)
            return
        _discard(experiment, logged)
    _write(experiment, experiment.create(run), run, run.points, attach=True)


def _likeness(logged: LoggedRun, run: Run) -> tuple[bool, ...]:
    return logged.data.tags.get(CONTENT) == run.content, _is_current(logged), _is_complete(logged)


def _agrees(logged: LoggedRun, points: set[Point], run: Run) -> bool:
    """Whether all that was logged is still true, since MLflow cannot take back a point.

    A resumed job is behind its run for a while. If it then takes another course, the run starts again.
    """
    reached = max((point.step for point in run.points), default=-1)
    still_to_come = all(run.is_live and point.step >= reached for point in points - run.points)
    tags = logged.data.tags
    return still_to_come and all(tags[name] == value for name, value in run.tags.items() if is_own_tag(tags, name))


def _write(experiment: Experiment, logged: LoggedRun, run: Run, points: set[Point], *, attach: bool) -> None:
    if _is_complete(logged):
        experiment.untag(logged, CONTENT)
    experiment.log(logged, run, points)
    if attach:
        experiment.attach(logged, run)
    if logged.info.status != run.status:
        experiment.set_status(logged, run.status)
    if not run.is_live:
        experiment.tag(logged, CONTENT, run.content)


def _discard(experiment: Experiment, logged: LoggedRun) -> None:
    if experiment.has_additions(logged):
        _retire(experiment, logged)
    else:
        experiment.delete(logged)


def _retire(experiment: Experiment, logged: LoggedRun) -> None:
    if logged.data.tags.get(CURRENT) != "false":
        if logged.info.status == "RUNNING":
            experiment.set_status(logged, "KILLED")
        experiment.tag(logged, CURRENT, "false")


def _holds_a_result(logged: LoggedRun) -> bool:
    """A training that failed or was given up does, since its curves may say why."""
    return logged.info.status != "FAILED" and (_is_complete(logged) or logged.data.tags.get("kind") == "training")


def _is_complete(logged: LoggedRun) -> bool:
    return CONTENT in logged.data.tags


def _is_current(logged: LoggedRun) -> bool:
    return bool(logged.data.tags.get(CURRENT) == "true")
