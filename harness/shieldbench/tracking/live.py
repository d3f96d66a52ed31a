"""Sends training curves to MLflow from a thread, so that neither its import nor an outage holds up the scheduler."""

import contextlib
import threading
import time
from collections.abc import Callable

from shieldbench.execution.news import Curves
from shieldbench.planning.plan import Plan
from shieldbench.store.store import Record, Store
from shieldbench.tracking import runs

SHORTEST_PAUSE = 1.0
LONGEST_PAUSE = 15.0
PAUSE_PER_CPU_SECOND = 50


class Feed:
    """Hears the curves of running jobs, and passes on what is new once its `thread` is started.

    Args:
        plan: Says which jobs are trainings.
        store: Says which have ended.
        send: Writes runs to MLflow.
    """

    def __init__(self, plan: Plan, store: Store, send: Callable[[list[runs.Run]], None]) -> None:
        self.trainings = runs.training_runs(plan)
        self.store = store
        self.send = send
        self.started = time.time()
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self._work, name="live curves", daemon=True)
        self._heard: dict[tuple[str, str], Curves] = {}
        """By node and base key."""
        self._sent: dict[tuple[str, str], Curves | None] = {}
        """None once the job has ended."""

    def listen(self, node: str, key: str, curves: Curves) -> None:
        if node in self.trainings and any(curves.values()):
            self._heard[node, key] = {name: list(curve) for name, curve in curves.items()}

    def _work(self) -> None:
        pause = SHORTEST_PAUSE
        while not self.closing.wait(pause):
            pause = LONGEST_PAUSE
            with contextlib.suppress(Exception):  # the last write of the suite makes up for it, or says what is wrong
                is_first = not self._sent  # and so includes the import
                started = time.thread_time()
                self._send_news()
                spent = 0 if is_first else time.thread_time() - started
                pause = min(max(SHORTEST_PAUSE, PAUSE_PER_CPU_SECOND * spent), LONGEST_PAUSE)

    def _send_news(self) -> None:
        news = []
        sent = dict(self._sent)
        for (node, key), curves in self._heard.copy().items():
            before = sent.get((node, key), {})
            if before is None:
                continue
            result = self._result(key)
            if result:
                news.append(runs.ended(self.trainings[node], *result))
            elif curves is not before:
                news.append(runs.running(self.trainings[node], key, curves))
            sent[node, key] = None if result else curves
        if news:
            self.send(news)
        self._sent = sent

    def _result(self, base_key: str) -> tuple[str, Record] | None:
        """The job's key and record, once it has ended. The store may also hold results of earlier runs."""
        for key, record in [*self.store.variants(base_key).items(), (base_key, self.store.record(base_key))]:
            if record and record.time >= self.started:
                return key, record
        return None
