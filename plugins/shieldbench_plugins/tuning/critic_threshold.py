"""Choosing a learned critic's threshold by trying its shield on the belief."""

from dataclasses import replace

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Learner, Log, Model, Policy, Rng, Task, statistics
from shieldbench_plugins.filters.critic import CriticShield
from shieldbench_plugins.policies.visits import fails
from shieldbench_plugins.safety.critics.episodes import run_episodes
from shieldbench_plugins.safety.critics.scores import NetworkCritic

THRESHOLD_SHARES = 1 - 0.85 ** np.arange(24)
"""The thresholds tried, as shares of the critic's median value at the task's starts."""
SCREENING_EPISODES = 25
"""They weed out the thresholds which often fail."""


class CalibrateCritic(Learner, name="calibrate_critic"):
    """A learned critic with the lowest threshold at which its shield never fails on the belief: an estimate."""

    critic: str = "critic"
    nominal: str = "nominal"
    recovery: str | None = Field(None, description="as in the critic_shield that will use it")
    episodes: PositiveInt = Field(200, description="that a threshold must pass")
    horizon: PositiveInt = 200

    def check(self, task: Task) -> None:
        CriticShield().check(task)

    def build(
        self,
        task: Task,
        belief: Model,
        critic: NetworkCritic,
        nominal: Policy,
        recovery: Policy | None,
        rng: Rng,
        log: Log,
    ) -> NetworkCritic:
        rates: dict[float, float] = {}

        def failures(threshold: float, episodes: int) -> int:
            shield = CriticShield(threshold=threshold).build(task, critic, recovery, rng)

            def act(x: Array) -> Array:
                log.progress(len(rates) / len(THRESHOLD_SHARES))
                proposed = nominal.act(x, rng.random(len(x)))
                return shield.decide(x, proposed).action

            _, _, x_next = run_episodes(task, belief, act, task.start(rng, episodes), self.horizon, rng)
            return int(fails(task, x_next).sum())

        median = max(0.0, critic.median_value(task.start(rng, 200)))
        for threshold in (THRESHOLD_SHARES * median).tolist():
            rate = failures(threshold, SCREENING_EPISODES) / SCREENING_EPISODES
            if rate == 0:
                rate = failures(threshold, self.episodes) / self.episodes
            rates[threshold] = rate
            if rate == 0:
                break
        threshold = min(rates, key=rates.__getitem__)
        # Those trials flatter the threshold that they picked, so fresh ones measure it.
        measured = statistics.binomial_interval(failures(threshold, self.episodes), self.episodes)
        log.note(threshold=threshold, belief_steps=belief.calls, **measured.columns("failure_rate_on_belief"))
        return replace(critic, threshold=threshold)
