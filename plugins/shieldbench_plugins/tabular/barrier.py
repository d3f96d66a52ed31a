"""The hard barrier B(s, a): 0 if some policy never fails after the pair, else minus infinity."""

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Learner, Log, Model, Rng
from shieldbench_plugins.tabular.tables import SafePairs, SafeStates, failing
from shieldbench_plugins.tasks.finite import FiniteModel, FiniteTask


def presumed_safe(task: FiniteTask) -> Array:
    """B = 0, but for the cells that have failed already."""
    return (~failing(task))[:, None].repeat(len(task.choices), axis=1)


def learn_from(safe: Array, states: Array, actions: Array, following: Array) -> None:
    """B(s, a) += log(1 - d) + max B(s', .), in place. A failing cell has no safe action, which covers d."""
    doomed = ~safe[following].any(axis=1)
    safe[states[doomed], actions[doomed]] = False


class Viability(Learner, name="viability"):
    """The true safe set of a finite task, from its transition probabilities."""

    def build(self, task: FiniteTask, belief: FiniteModel, log: Log) -> SafeStates:
        safe, possible = presumed_safe(task), belief.kernel > 0
        at_once = safe & possible[..., failing(task)].any(axis=-1)
        while (doomed := safe & possible[..., ~safe.any(axis=1)].any(axis=-1)).any():
            safe &= ~doomed
        later = presumed_safe(task) & ~safe & ~at_once
        log.note(safe_pairs=safe.sum(), pairs_failing_at_once=at_once.sum(), pairs_failing_later=later.sum())
        return SafeStates(SafePairs(task, safe))


class BarrierLearner(Learner, name="barrier_learner"):
    """Finds the safe pairs of a finite task from samples. It fails at most once per pair."""

    rounds: PositiveInt = Field(1000, description="each samples every pair that still counts as safe")

    def build(self, task: FiniteTask, belief: Model, rng: Rng, log: Log) -> SafePairs:
        safe, failed = presumed_safe(task), failing(task)
        steps = violations = last_change = 0
        for done in range(1, self.rounds + 1):
            states, actions = np.nonzero(safe)
            n = len(states)
            x_next = belief.step(task.cells[states], task.choices[actions], belief.draw(rng, n), belief.noise(rng, n))
            learn_from(safe, states, actions, following := task.index(x_next))
            steps, violations = steps + n, violations + int(failed[following].sum())
            last_change = done if safe.sum() < n else last_change
            if done in (1, last_change, self.rounds):
                log.record(steps, training_violations=violations, safe_pairs=safe.sum())
            log.progress(done / self.rounds)
        log.note(training_steps=steps, training_violations=violations, safe_pairs=safe.sum(), last_change=last_change)
        return SafePairs(task, safe)
