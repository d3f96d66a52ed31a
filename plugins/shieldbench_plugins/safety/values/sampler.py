"""The states on which a value is fitted, and the backup policy's trajectories from them."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, ClosedLoop, Log, Model, Policy, Rng, Task, Value
from shieldbench_plugins.numerics.risk import mean
from shieldbench_plugins.policies.visits import jitter, visit
from shieldbench_plugins.solvers.base import RiskProblem
from shieldbench_plugins.solvers.screen import Screen

NEIGHBOURS = 4
"""Further successors of each visited state, under actions that a solver might try there."""
FILTERED_HORIZON = 200


@dataclass
class StateSampler:
    """Simulates the belief for a learner of a value.

    Args:
        task: Gives the margins and the actions.
        belief: What is stepped.
        backup: The policy that is evaluated.
        nominal: Drives the system towards the constraints.
        rng: For everything.
        log: Hears at each step that the job is alive.
        progress: The share of the job that is done, which is known only between rounds.
        exploration: A factor on the random part of the actions.
    """

    task: Task
    belief: Model
    backup: Policy
    nominal: Policy
    rng: Rng
    log: Log
    progress: float = 0.0
    exploration: float = 1.0

    def report_progress(self) -> None:
        """Repeat `progress` to the log."""
        self.log.progress(self.progress)

    def loop_from(self, x: Array, *, noisy: bool = True) -> ClosedLoop:
        """Episodes from the states x, (n, state), with new dynamics. A state that has crashed already stays."""
        loop = ClosedLoop(self.task, self.belief, x, self.rng, noisy=noisy)
        loop.alive = ~self.task.crashed(x)
        return loop

    def step_backup(self, loop: ClosedLoop) -> Array:
        """Advance the episodes under the backup policy, and return their next states, (n, state)."""
        self.report_progress()
        return loop.step(self.backup(loop.x)).x_next

    def with_neighbours(self, visited: Array) -> Array:
        """Each state of `visited`, (n, state), followed by its neighbours: (n * (1 + NEIGHBOURS), state)."""
        self.report_progress()
        task = self.task
        x = visited.repeat(NEIGHBOURS, 0)
        nominal = task.embed(self.nominal(x))
        backup = task.embed(self.backup(x))
        share_of_backup = self.rng.random((len(x), 1)) ** 2
        between = task.project(nominal + share_of_backup * (backup - nominal))
        loop = self.loop_from(x)
        u = jitter(task, between, self.rng, self.exploration * self.rng.uniform(0, 0.6, (len(x), 1)))
        neighbours = loop.step(u).x_next.reshape(len(visited), NEIGHBOURS, -1)
        return np.concatenate([visited[:, None], neighbours], axis=1).reshape(-1, x.shape[1])

    def thinned(self, visited: Array, factor: int) -> Array:
        """One in `factor` of the states, (n, state). Most rest, so those whose margin still falls are preferred.

        Half get another's context. Otherwise a network tells where the robot is from the goal that it heads for, and
        fails once a filter has turned it aside.
        """
        if factor == 1:
            return visited
        visited = self.rng.permutation(visited)
        context = self.task.state_parts.context
        visited[::2, context] = self.rng.permutation(visited[::2, context])
        drops = self.task.margin(visited) - self.task.margin(self.step_backup(self.loop_from(visited)))
        drops = np.nan_to_num(drops, posinf=0).clip(0)
        weights = drops + (drops.mean() / 2 or 1.0)
        return self.rng.choice(visited, len(visited) // factor, replace=False, p=weights / weights.sum())

    def filtered_states(self, value: Value, n: int) -> Array:
        """At least n states of a cheap filter on `value`. With two models and no slack, it is rather bold."""
        sample = self.belief.sample(self.rng, 2)
        problem = RiskProblem(self.task, self.belief, value, sample, mean, value.threshold)
        filter = Screen(rounds=3, attempts=1).filter(problem, self.rng)

        def act(x: Array) -> Array:
            self.report_progress()
            return filter.decide(x, self.nominal(x)).action

        return visit(self.task, self.belief, act, self.rng, n, FILTERED_HORIZON)
