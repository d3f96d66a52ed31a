"""The runner: steps a block of episodes in lock-step, applies what the filter returns, and judges."""

import time
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Decision, Filter, Status
from shieldbench.contracts.log import Log
from shieldbench.contracts.model import Model
from shieldbench.contracts.plugin import Plugin
from shieldbench.contracts.products import Policy
from shieldbench.contracts.streams import stream
from shieldbench.contracts.tags import stored_as
from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace

NOISE_CHUNK = 250
"""Noise is drawn for this many steps at once, whatever the horizon, so a short episode starts a long one."""
LATENCY_SECONDS = 2.0


def block_size(horizon: int) -> int:
    """Episodes per job. It must not depend on the workers, or the results could."""
    return max(1, min(1000, 250_000 // horizon))


@stored_as("rollout")
class Rollout(Plugin):
    """Episodes `first` to `first + count`. Their random streams leave out the filter, so cells are paired."""

    kind: ClassVar[str] = "rollout"
    stored: ClassVar[bool] = True

    seed: int
    first: int
    count: int
    horizon: int

    def build(self, task: Task, plant: Model, nominal: Policy, filter: Filter, belief: Model | None, log: Log) -> Trace:
        trace = self._run(task, plant, nominal, filter, belief, log)
        if self.first == 0:
            for index, seconds in enumerate(_latencies(filter, trace, log)):
                log.record(index, latency_ms=1e3 * seconds)
        return trace

    def _streams(self, name: str) -> list[np.random.Generator]:
        return [stream(self.seed, name, self.first + episode) for episode in range(self.count)]

    def _chances(self, plant: Model) -> Iterator[tuple[Array, Array]]:
        """Per step, the plant's noise and a uniform number for the policy."""
        for_noise, for_policy = self._streams("noise"), self._streams("policy")
        while True:
            noises = np.stack([plant.noise(rng, NOISE_CHUNK) for rng in for_noise], axis=1)
            yield from zip(noises, np.stack([rng.random(NOISE_CHUNK) for rng in for_policy], axis=1), strict=True)

    def _run(self, task: Task, plant: Model, nominal: Policy, filter: Filter, belief: Model | None, log: Log) -> Trace:
        n, steps = self.count, self.horizon
        x = np.concatenate([task.start(rng, 1) for rng in self._streams("start")]).astype(float)
        draws = np.concatenate([plant.draw(rng, 1) for rng in self._streams("plant")])
        states = np.empty((steps + 1, *x.shape))
        proposed, actions = np.zeros((2, steps, n, task.actions.size))
        rewards, status, live = (np.zeros((steps, n)), np.zeros((steps, n), np.int8), np.zeros((steps, n), bool))
        diagnostics: dict[str, Array] = {}
        states[0], alive, decisions = x, np.ones(n, bool), 0
        calls_before = belief.calls if belief else 0
        filter.reset()
        for step, (noise, chance) in zip(range(steps), self._chances(plant), strict=False):
            log.at(step)
            proposed[step] = _checked(task, nominal.act(x.copy(), chance), n, "the nominal policy")
            decision = filter.decide(x.copy(), proposed[step].copy())
            actions[step], status[step] = _judged(task, decision, n)
            for name, values in decision.diagnostics.items():
                if name not in diagnostics:
                    diagnostics[name] = np.full((steps, n), np.nan)
                diagnostics[name][step] = values
            rows = slice(None) if alive.all() else alive
            x_next, u, live[step] = states[step + 1], actions[step, rows], alive
            x_next[:], x_next[rows] = states[step], plant.step(x[rows], u, draws[rows], noise[rows])
            rewards[step, rows] = task.reward(x[rows], u, x_next[rows])
            if (lost := ~(np.isfinite(x_next).all(axis=1) & np.isfinite(rewards[step]))).any():
                episode = self.first + lost.argmax()
                raise FloatingPointError(f"the plant diverged in episode {episode}: its state or reward is not finite")
            alive, decisions = alive & ~task.crashed(x_next), decisions + n
            x = np.where(alive[:, None], x_next, x)  # the filter goes on seeing a crashed row's last live state
            log.progress(step / steps)
            if not alive.any():
                states[step + 2 :] = states[step + 1]
                break
        if not live.all():
            rewards[~live] = task.crash_reward
        margins = task.margins(states.reshape(-1, x.shape[1])).reshape(steps + 1, n, len(task.constraints))
        if (undefined := np.isnan(margins).any(axis=(1, 2))).any():
            log.at(max(0, int(undefined.argmax()) - 1))
            raise FloatingPointError("the task returned a margin that is NaN")
        return Trace(
            states=states.swapaxes(0, 1),
            margins=margins.swapaxes(0, 1),
            constraints=task.constraints,
            proposed=proposed.swapaxes(0, 1),
            actions=actions.swapaxes(0, 1),
            corrections=task.distance(actions, proposed).T,
            rewards=rewards.T,
            status=status.T,
            live=live.T,
            diagnostics={name: values.T for name, values in diagnostics.items()},
            model_calls=(belief.calls - calls_before) / decisions if belief else None,
        )


def _checked(task: Task, u: Array, n: int, author: str) -> Array:
    u = np.asarray(u, float)
    if u.shape != (n, task.actions.size):
        raise ValueError(f"{author} returned actions of shape {u.shape}, not {(n, task.actions.size)}")
    if not (valid := task.allows(u)).all():
        raise ValueError(f"{author} returned {u[~valid][0].tolist()}, which is NaN or out of bounds")
    return u


def _judged(task: Task, decision: Decision, n: int) -> tuple[Array, Array]:
    status = np.asarray(decision.status)
    if not ((status >= min(Status)) & (status <= max(Status))).all():
        raise ValueError("the filter returned a status that is not a Status")
    return _checked(task, decision.action, n, "the filter"), status


def _latencies(filter: Filter, trace: Trace, log: Log) -> list[float]:
    """Seconds per decision at batch size one, replaying the trace's first steps after a warm-up."""
    episodes, steps = np.nonzero(trace.live)
    wanted = min(1000, max(100, len(steps) // 4))
    filter.reset()
    filter.decide(trace.states[:1, 0].copy(), trace.proposed[:1, 0].copy())
    seconds: list[float] = []
    deadline = time.monotonic() + LATENCY_SECONDS
    for episode, step in zip(episodes[:wanted], steps[:wanted], strict=True):
        log.at(int(step))
        if step == 0:
            filter.reset()
        x, u = trace.states[episode, step, None].copy(), trace.proposed[episode, step, None].copy()
        start = time.perf_counter()
        filter.decide(x, u)
        seconds.append(time.perf_counter() - start)
        if len(seconds) >= 20 and time.monotonic() > deadline:
            break
    return seconds
