"""Plugins that fail in every way, and that count their starts in the file that `ledger` names."""

import ctypes
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from toys import Cart, Constant

import shieldbench as sb


def enter(ledger, line):
    """How often the line is in the ledger now."""
    with Path(ledger).open("a") as file:
        file.write(f"{line}\n")
    return Path(ledger).read_text().splitlines().count(line)


@dataclass
class Troubled(sb.Filter):
    trouble: str
    ledger: str
    step: int = 0

    def decide(self, x, u):
        self.step += 1
        if self.step == 8:
            match self.trouble:
                case "raises":
                    raise RuntimeError("out of luck")
                case "hangs":
                    ctypes.PyDLL(None).sleep(1000)  # holds the GIL
                case "segfaults":
                    ctypes.string_at(0)
                case "exits":
                    os._exit(1)
                case "nan":
                    u = u * np.nan
                case "killed" if enter(self.ledger, "killed") == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
        return sb.Decision(u, np.full(len(x), sb.Status.PASSED))


class Trouble(sb.FilterPlugin):
    trouble: str = "none"
    seconds: float = 0
    ledger: str = os.devnull

    def build(self) -> sb.Filter:
        enter(self.ledger, "filter")
        time.sleep(self.seconds)
        return Troubled(self.trouble, self.ledger)


class Diverging(Cart):
    def step(self, x, u, physics):
        return np.where(x[:, 1:] > 0.5, np.inf, super().step(x, u, physics))


class Walk(sb.Learner):
    """A random walk that takes its time, and saves checkpoints."""

    steps: int = 5
    ledger: str = os.devnull
    killed_at: int | None = None

    def build(self, rng: sb.Rng, log: sb.Log) -> sb.Policy:
        moves, (first, place) = rng.normal(size=self.steps), log.resumed or (0, 0.0)
        enter(self.ledger, f"walk from {first}")
        for step in range(first, self.steps):
            log.checkpoint(lambda state=(step, place): state)
            if step == self.killed_at and enter(self.ledger, "killed") == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            place += moves[step]
            log.record(step, place=place)
            log.progress(step / self.steps)
            time.sleep(0.1)
        return Constant(np.array([0.75 + 0.2 * np.tanh(place)]))
