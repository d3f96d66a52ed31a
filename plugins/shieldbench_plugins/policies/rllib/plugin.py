"""Any of RLlib's own algorithms, by name and config."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, model_validator

from shieldbench import Array, Log, Model, Policy, Resources, Rng, Task, Unsupported, stored_as
from shieldbench_plugins.policies.reinforcement import ReinforcementLearner
from shieldbench_plugins.policies.rllib.settings import CONTINUOUS_ONLY, LEARNING_STARTS, check_config


@stored_as("policy.rllib")
@dataclass(frozen=True)
class RLlibPolicy(Policy):
    """The deterministic action of an RLModule, rebuilt from its weights: RLlib's checkpoints are pickles.

    Args:
        task: Gives the observations and the actions' scale.
        algorithm: RLlib's name for it.
        config: The settings that it was trained with.
        weights: The state of the module, without what only training needs.
    """

    task: Task
    algorithm: str
    config: dict[str, Any]
    weights: dict[str, Array]

    @cached_property
    def _module(self) -> Any:
        from shieldbench_plugins.policies.rllib._algorithm import restore

        return restore(self)

    def __call__(self, x: Array) -> Array:
        from shieldbench_plugins.policies.rllib._algorithm import act

        return act(self._module, self.task, x)


class RLlibLearner(ReinforcementLearner, name="rllib"):
    """An algorithm as RLlib ships it, on the task's Gymnasium environment."""

    algorithm: Literal["APPO", "DQN", "IMPALA", "PPO", "SAC"] = Field("PPO", description="any that learns online")
    config: dict[str, JsonValue] = Field({}, description="AlgorithmConfig settings, such as lr or model_config")
    env_runners: NonNegativeInt = Field(0, description="further processes that sample, with a core each")
    gpus: float = Field(0, ge=0, le=1, description="the share of one GPU to learn on")

    @model_validator(mode="after")
    def _settings_take_effect(self) -> Self:
        check_config(self.algorithm, self.config)
        key = "num_steps_sampled_before_learning_starts"
        first_update = self.config.get(key, LEARNING_STARTS.get(self.algorithm, 0))
        if isinstance(first_update, int | float) and self.steps < first_update:
            raise ValueError(f"{self.algorithm} learns nothing in {self.steps} steps: config.{key} is {first_update}")
        return self

    @property
    def resources(self) -> Resources:
        return Resources(1 + self.env_runners, self.gpus)

    def check(self, task: Task) -> None:
        if self.algorithm == "DQN" and task.choices is None:
            raise Unsupported("DQN needs discrete actions")
        model_config: Any = self.config.get("model_config", {})
        idle = CONTINUOUS_ONLY.intersection(model_config)
        if idle and task.choices is not None:
            raise Unsupported(f"config.model_config.{min(idle)} has no effect on discrete actions")

    def build(self, task: Task, belief: Model, starts: Policy | None, rng: Rng, log: Log) -> Policy:
        from shieldbench_plugins.policies.rllib._algorithm import train

        training = self.training(task, belief, starts, rng)
        return train(self, training, int(rng.integers(2**31)), log)
