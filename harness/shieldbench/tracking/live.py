"""Sends training curves to MLflow from a thread, so that neither its import nor an outage holds up the scheduler."""

import contextlib
import threading
import time
from collections.abc import Callable

from shieldbench.planning.plan import Plan
from shieldbench.store.store import Store
from shieldbench.tracking import runs

SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 15.0


class Feed:
    def __init__(self, plan: Plan, store: Store, send: Callable[[list[runs.Run]], None]) -> None:
        self.trainings, self.store, self.send = runs.training_runs(plan), store, send
        self.heard: dict[tuple[str, str], runs.Curves] = {}
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self._work, name="live curves", daemon=True)

    def listen(self, node: str, key: str, curves: runs.Curves) -> None:
        if node in self.trainings and any(curves.values()):
            self.heard[node, key] = {name: list(curve) for name, curve in curves.items()}

    def _work(self) -> None:
        sent: dict[tuple[str, str], runs.Curves | None] = {}
        """None once the job has ended."""
        pause = SHORTEST_PAUSE
        while not self.closing.wait(pause):
            started, pause = time.thread_time(), LONGEST_PAUSE
            with contextlib.suppress(Exception):  # the last write of the suite makes up for it, or says what is wrong
                warm, news, changes = bool(sent), [], dict(sent)
                for (node, key), curves in self.heard.copy().items():
                    if (before := sent.get((node, key), {})) is None:
                        continue
                    if record := self.store.record(key):
                        news.append(runs.ended(self.trainings[node], key, record))
                    elif curves is not before:
                        news.append(runs.running(self.trainings[node], key, curves))
                    changes[node, key] = None if record else curves
                if news:
                    self.send(news)
                sent = changes
                spent = time.thread_time() - started if warm else 0  # the first time includes the import
                pause = min(max(SHORTEST_PAUSE, 50 * spent), LONGEST_PAUSE)
