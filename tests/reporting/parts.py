"""Plugins for the tests of reporting. Suites load them as a plugin file."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import shieldbench as sb


@dataclass(frozen=True)
class Forward(sb.Policy):
    def __call__(self, x):
        return np.ones((len(x), 1))


class Practice(sb.Learner):
    """Records a curve. With `gate`, it stops halfway until that file exists."""

    gate: str = ""

    def build(self, rng: sb.Rng, log: sb.Log) -> sb.Policy:
        for step in range(1, 11):
            log.record(100 * step, loss=rng.uniform(1, 2) / step)
            while step == 5 and self.gate and not Path(self.gate).exists():
                log.progress(0.5)
                time.sleep(0.05)
        log.note(verdict="done")
        return Forward()


@dataclass
class Brake(sb.SimpleFilter):
    def choose(self, x, u):
        return -u, True


class Fragile(sb.FilterPlugin):
    gain: float

    def build(self) -> sb.Filter:
        if self.gain == 2:
            raise RuntimeError("<i>no luck</i> at https://me:hunter22@db/x with open-sesame")
        return Brake()


class Odd(sb.Metric):
    fault: str

    def measure(self, trace, task):
        n = len(trace.states)
        if self.fault == "exits":
            sys.exit(3)
        if self.fault == "scribbles":
            trace.actions[:, ::2] = 7
            return {"=1+1": np.ones(n)}
        return {
            "list": [1, 2],
            "short": {"short": [1]},
            "words": {"words": ["a"] * n},
            "unnamed": {3: np.ones(n)},
            "taken": {"return": np.ones(n)},
        }[self.fault]


class Scrawl(sb.Chart):
    fault: str

    def draw(self, results, page):
        rows = pd.DataFrame({"@a": ["=b"]})
        page.table(f"Before {self.fault}", rows)
        if self.fault == "scribbles":
            results.summary["reward_per_step"] = -77.0
            page.table("Own", rows, file="own.csv")
        if self.fault == "text":
            page.table("Text", "no frame")
        if self.fault == "escapes":
            page.table("Away", rows, file="../away.csv")
        if self.fault == "overwrites":
            page.table("Mine", rows, file="summary.csv")
        if self.fault == "huge":
            page.figure("Huge", size=(800, 600))
        if self.fault == "late":
            page.figure("Late").add_subplot().xaxis.set_major_formatter(lambda x, _: 1 / 0)
