"""The hard barrier B(s, a): 0 if some policy never fails after the pair, else minus infinity."""

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, ClosedLoop, Learner, Log, Model, Rng
from shieldbench_plugins.tabular.tables import SafePairs, SafeStates, failing
from shieldbench_plugins.tasks.finite import FiniteModel, FiniteTask


def presumed_safe(task: FiniteTask) -> Array:
    """B = 0, but for the cells that have failed already. True stands for 0, (cells, actions)."""
    return (~failing(task))[:, None].repeat(len(task.choices), axis=1)


def learn_from(safe: Array, states: Array, actions: Array, next_states: Array) -> None:
    """B(s, a) += log(1 - d) + max B(s', .), in place. A failing cell has no safe action, which covers d.

    Args:
        safe: Where B is 0, (cells, actions).
        states: The cell's index for each of n transitions, (n,).
        actions: The action's, (n,).
        next_states: The next cell's, (n,).
    """
    doomed = ~safe[next_states].any(axis=1)
    safe[states[doomed], actions[doomed]] = False


class Viability(Learner, name="viability"):
    """The true safe set of a finite task, from its transition probabilities."""

    def build(self, task: FiniteTask, belief: FiniteModel, log: Log) -> SafeStates:
        safe = presumed_safe(task)
        possible = belief.kernel > 0
        at_once = safe & possible[..., failing(task)].any(axis=-1)
        while True:
            dead_ends = ~safe.any(axis=1)
            doomed = safe & possible[..., dead_ends].any(axis=-1)
            if not doomed.any():
                break
            safe &= ~doomed
        later = presumed_safe(task) & ~safe & ~at_once
        log.note(
            safe_pairs=int(safe.sum()), pairs_failing_at_once=int(at_once.sum()), pairs_failing_later=int(later.sum())
        )
        return SafeStates(SafePairs(task, safe))


class BarrierLearner(Learner, name="barrier_learner"):
    """Finds the safe pairs of a finite task from samples. It fails at most once per pair."""

    rounds: PositiveInt = Field(1000, description="each samples every pair that still counts as safe")

    def build(self, task: FiniteTask, belief: Model, rng: Rng, log: Log) -> SafePairs:
        safe = presumed_safe(task)
        failing_cells = failing(task)
        steps = 0
        violations = 0
        last_change = 0
        for done in range(1, self.rounds + 1):
            states, actions = np.nonzero(safe)
            step = ClosedLoop(task, belief, task.cells[states], rng).step(task.choices[actions])
            next_states = task.index(step.x_next)
            learn_from(safe, states, actions, next_states)
            steps += len(states)
            violations += int(failing_cells[next_states].sum())
            if safe.sum() < len(states):
                last_change = done
            if done in (1, last_change, self.rounds):
                log.record(steps, training_violations=violations, safe_pairs=safe.sum())
            log.progress(done / self.rounds)
        log.note(training_steps=steps, training_violations=violations, safe_pairs=safe.sum(), last_change=last_change)
        return SafePairs(task, safe)
