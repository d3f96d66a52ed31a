"""Plugins for the tests of large cells. Suites load them as a plugin file."""

from dataclasses import dataclass

import numpy as np

import shieldbench as sb

LIMIT = 0.6


class Brake(sb.Filter):
    """Brakes a cart that would stop beyond the limit."""

    def decide(self, x, u):
        stop = x[:, 0] + np.maximum(x[:, 1], 0) ** 2 / 2
        return sb.Decision.of(u, np.where(stop[:, None] > LIMIT, -1.0, u), stop=stop)


class Braking(sb.FilterPlugin):
    def build(self) -> sb.Filter:
        return Brake()


class LastPosition(sb.Metric):
    def measure(self, trace, task):
        return {"last_position": trace.states[:, -1, 0]}


@dataclass(frozen=True)
class Testimony(sb.Product):
    episodes: int
    failed: sb.Trace


class Witness(sb.Probe):
    """Keeps the failures of the trace that it is given."""

    def build(self, filter: sb.Filter, trace: sb.Trace) -> Testimony:
        return Testimony(len(trace.states), trace.select(trace.violations.any(axis=1)))

    def columns(self, findings):
        return {"witnessed": sum(finding.episodes for finding in findings)}

    def kept_episodes(self, finding):
        return finding.failed
