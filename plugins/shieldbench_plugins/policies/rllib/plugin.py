"""Any of RLlib's own algorithms, by name and config."""

import difflib
import importlib.metadata
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, model_validator

from shieldbench import Array, Log, Model, Policy, Resources, Rng, Task, Unsupported, choices, stored_as
from shieldbench_plugins.policies.reinforcement import ReinforcementLearner

FIXED = re.compile(
    r"env|env_config|normalize_actions|seed|num_(env_runners|learners|[cg]pus.*|aggregator.*)|evaluation_num_env_runners"
)
"""Settings that would ask Ray for more than the job has reserved are among them."""


@stored_as("policy.rllib")
@dataclass(frozen=True)
class StockPolicy(Policy):
    """The deterministic action of an RLModule, rebuilt from its weights: RLlib's checkpoints are pickles."""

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


class Stock(ReinforcementLearner, name="rllib"):
    """An algorithm as RLlib ships it, on the task's Gymnasium environment."""

    algorithm: Literal["APPO", "DQN", "IMPALA", "PPO", "SAC"] = Field("PPO", description="any that learns online")
    config: dict[str, JsonValue] = Field({}, description="AlgorithmConfig settings, such as lr or model_config")
    env_runners: NonNegativeInt = Field(0, description="further processes that sample, with a core each")
    gpus: float = Field(0, ge=0, le=1, description="the share of one GPU to learn on")

    @model_validator(mode="after")
    def _known_settings(self) -> Self:
        for key in self.config:
            if FIXED.fullmatch(key):
                raise ValueError(f"config.{key} is set by shieldbench; for resources, see env_runners and gpus")
            if key not in (known := _settings(self.algorithm)):
                nearest = difflib.get_close_matches(key, known, n=5, cutoff=0)
                raise ValueError(f"config.{key} is not a setting of {self.algorithm}; {choices(key, nearest)}")
        return self

    @property
    def resources(self) -> Resources:
        return Resources(1 + self.env_runners, self.gpus)

    def check(self, task: Task) -> None:
        if self.algorithm == "DQN" and task.choices is None:
            raise Unsupported("DQN needs discrete actions")

    def build(self, task: Task, belief: Model, starts: Policy | None, rng: Rng, log: Log) -> Policy:
        from shieldbench_plugins.policies.rllib._algorithm import train

        weights = train(self, self.training(task, belief, starts, rng), int(rng.integers(2**31)), log)
        return StockPolicy(task, self.algorithm, self.config, weights)


def _settings(algorithm: str) -> set[str]:
    """RLlib ignores unknown settings. Their names come from its source, since planning must not import it."""
    folder = Path(str(importlib.metadata.distribution("ray").locate_file("ray/rllib/algorithms")))
    family = ("impala", "appo") if algorithm == "APPO" else (algorithm.lower(),)
    files = [folder / "algorithm_config.py", *(folder / name / f"{name}.py" for name in family)]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    return set(re.findall(r"self\._?([a-z]\w*)(?::[^=\n]+)? = ", source)) | {"lambda"}
