"""The `sac` learner and the policy that it makes."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shieldbench import Array, Log, Model, Policy, Rng, Task, Training, Unsupported, stored_as
from shieldbench_plugins.numerics.network import Network, Scaler
from shieldbench_plugins.policies.reinforcement import EpisodicLearner, ReinforcementLearner
from shieldbench_plugins.policies.sac.supervisor import Supervisor


@stored_as("policy.sac")
@dataclass(frozen=True)
class SquashedPolicy(Policy):
    """The deterministic action of a squashed Gaussian: tanh of its mean.

    Args:
        task: Gives the observations and the actions' bounds.
        scaler: Standardises the observations.
        actor: From those to the mean and the log of the deviation, (n, 2 * action).
    """

    task: Task
    scaler: Scaler
    actor: Network

    def __call__(self, x: Array) -> Array:
        observation = self.scaler(self.task.observe(x))
        mean = self.actor(observation)[0, :, : self.task.actions.size]
        return self.task.actions.from_unit(np.tanh(mean))


class SoftActorCritic(EpisodicLearner):
    """What `sac` and its variants share (Haarnoja et al., 2018)."""

    hidden: tuple[PositiveInt, ...] = Field((128, 128), min_length=1)
    discount: float = Field(0.99, gt=0, lt=1)
    learning_rate: PositiveFloat = Field(1e-3, description="falls to zero over the second half of the steps")
    batch: PositiveInt = 256
    environments: PositiveInt = 40
    steps_per_update: PositiveInt = Field(5, description="environment steps per critic update")
    actor_every: PositiveInt = Field(2, description="critic updates per actor and target update")
    tau: float = Field(0.02, gt=0, le=1, description="step of the target critics")
    entropy: float = Field(-1.0, lt=0.69, description="that the temperature aims at, per axis of actions in [-1, 1]")
    replay: PositiveInt = Field(200_000, description="latest transitions that are kept")
    warmup: PositiveInt = Field(4000, description="first steps, with random actions")

    def check(self, task: Task) -> None:
        if task.choices is not None:
            raise Unsupported("sac needs continuous actions; for discrete ones use {type: rllib}")

    def learn(self, training: Training, rng: Rng, log: Log, supervisor: Supervisor) -> tuple[int, Policy]:
        """The steps taken, and the last policy."""
        from shieldbench_plugins.policies.sac._algorithm import train

        return deque(train(self, training, rng, log, supervisor), maxlen=1)[0]

    def learn_on_plant(self, task: Task, plant: Model, rng: Rng, log: Log, supervisor: Supervisor) -> Policy:
        """As in evaluation, every episode begins at the task's own start with a new draw of the plant."""
        training = Training(task, plant, self.objective, self.episode_length)
        steps, policy = self.learn(training, rng, log, supervisor)
        log.note(plant_steps=steps)
        return policy


class Sac(SoftActorCritic, ReinforcementLearner, name="sac"):
    """Soft actor-critic in RLlib, with batched environments and many gradient steps per call."""

    def build(self, task: Task, belief: Model, starts: Policy | None, rng: Rng, log: Log) -> Policy:
        training = self.training(task, belief, starts, rng)
        steps_for_starts = belief.calls
        steps, policy = self.learn(training, rng, log, Supervisor())
        log.note(belief_steps=steps_for_starts + steps)
        return policy
