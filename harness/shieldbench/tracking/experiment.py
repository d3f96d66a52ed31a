"""The requests to MLflow for the runs of one suite."""

import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shieldbench.planning.plan import Plan
from shieldbench.results.stored import suite_text
from shieldbench.tracking import views
from shieldbench.tracking.authorship import WRITTEN, is_own_tag, listing, marks, written
from shieldbench.tracking.runs import CONTENT, CURRENT, KEY, SUITE_FILE, Point, Run, provenance_tags

LoggedRun = Any
"""An `mlflow.entities.Run`, as it was when it was read."""
LONGEST_NAME = 250


class Experiment:
    """The runs of one suite. It is created or restored as needed, with its saved views.

    Args:
        client: An `MlflowClient`.
        artifacts: The folder for the files of all suites; None leaves the place to the server.
        plan: The suite's.
        provenance: The commit and the versions, for the tags of new runs.
    """

    def __init__(self, client: Any, artifacts: Path | None, plan: Plan, provenance: Mapping[str, str]) -> None:
        self.client = client
        self.suite = suite_text(plan)
        self.provenance = provenance_tags(provenance)
        found = client.get_experiment_by_name(plan.name)
        if found is None:
            location = artifacts and (artifacts / plan.name).as_uri()
            found = client.get_experiment(client.create_experiment(plan.name, location))
        elif found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        self.id = found.experiment_id
        self._save_views(found.tags, views.experiment_tags(plan))

    def _save_views(self, present: Mapping[str, str], wanted: Mapping[str, str]) -> None:
        """A view that the user has changed stays."""
        replaceable = {name: present[name] for name in wanted if is_own_tag(present, name)}
        changes = {name: value for name, value in wanted.items() if name in replaceable or name not in present}
        for name, value in ({WRITTEN: listing(marks(replaceable) | marks(wanted))} | changes).items():
            if present.get(name) != value:
                self.client.set_experiment_tag(self.id, name, value)

    def runs(self, key: str | None = None) -> Iterator[LoggedRun]:
        """Those that shieldbench wrote, oldest first; with `key`, only those that have it."""
        condition = f"tags.`{KEY}` = '{key}'" if key else f"tags.`{KEY}` != ''"
        token = None
        while True:
            page = self.client.search_runs([self.id], condition, order_by=["start_time"], page_token=token)
            yield from page
            token = page.token
            if not token:
                return

    def create(self, run: Run) -> LoggedRun:
        name = run.name[:LONGEST_NAME]
        tags = self.provenance | {"kind": run.kind, KEY: run.key, "mlflow.source.name": "shieldbench"}
        tags["mlflow.runName"] = name
        if run.colour:
            tags["mlflow.runColor"] = run.colour
        tags[WRITTEN] = listing(marks(tags) | _marks_of(run))
        return self.client.create_run(self.id, tags=tags | {CURRENT: "true"}, run_name=name)

    def points(self, logged: LoggedRun, run: Run) -> set[Point]:
        """Those of the curves that shieldbench has logged, or that `run` has."""
        own = written(logged.data.tags)
        names = [name for name in logged.data.metrics if name in run.curves or marks(metrics=[name]) <= own]
        history = (point for name in names for point in self.client.get_metric_history(logged.info.run_id, name))
        return {Point(point.key, point.step, point.value) for point in history}

    def has_additions(self, logged: LoggedRun) -> bool:
        """Whether it may hold something that a user wrote: a note, a name, a tag, a number or a file."""
        data = self.client.get_run(logged.info.run_id).data
        tags = {name: value for name, value in data.tags.items() if name not in (CONTENT, CURRENT)}
        if not marks(tags, data.params, data.metrics) <= written(data.tags):
            return True
        return any(file.path != SUITE_FILE for file in self.client.list_artifacts(logged.info.run_id))

    def log(self, logged: LoggedRun, run: Run, points: Iterable[Point]) -> None:
        """Add the points, and the parameters and tags that are missing, and make it the current run of its key."""
        from mlflow.entities import Metric, Param, RunTag

        present = logged.data.tags
        own = listing(written(present) | _marks_of(run))
        if own != present.get(WRITTEN):
            self.tag(logged, WRITTEN, own)
        tags = {name: value for name, value in run.tags.items() if name not in present}
        tags |= {KEY: run.key, CURRENT: "true"}
        now = int(time.time() * 1000)
        self.client.log_batch(
            logged.info.run_id,
            [Metric(point.name, point.value, now, point.step) for point in sorted(points)],
            [Param(name, value) for name, value in run.params.items()],
            [RunTag(name, value) for name, value in tags.items()],
            synchronous=True,
        )

    def attach(self, logged: LoggedRun, run: Run) -> None:
        self.client.log_text(logged.info.run_id, self.suite, SUITE_FILE)
        for name, file in run.files.items():
            folder = name.rpartition("/")[0]
            self.client.log_artifact(logged.info.run_id, str(file), folder or None)

    def tag(self, logged: LoggedRun, name: str, value: str) -> None:
        self.client.set_tag(logged.info.run_id, name, value, synchronous=True)

    def untag(self, logged: LoggedRun, name: str) -> None:
        self.client.delete_tag(logged.info.run_id, name)

    def set_status(self, logged: LoggedRun, status: str) -> None:
        if status == "RUNNING":
            self.client.update_run(logged.info.run_id, status)
        else:
            self.client.set_terminated(logged.info.run_id, status)

    def delete(self, logged: LoggedRun) -> None:
        self.client.delete_run(logged.info.run_id)


def _marks_of(run: Run) -> set[str]:
    return marks(run.tags | {KEY: run.key}, run.params, run.curves)
