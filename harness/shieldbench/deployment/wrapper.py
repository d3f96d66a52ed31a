"""A filter between an agent and any Gymnasium environment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Filter, Status
from shieldbench.contracts.task import Task
from shieldbench.deployment.actions import action_converter
from shieldbench.deployment.exported import ExportedFilter
from shieldbench.deployment.folder import load_filter
from shieldbench.errors import BadInput
from shieldbench.simulation.checked import CheckedFilter

StateReader = Callable[[gymnasium.Env[Any, Any], Any], ArrayLike]


class FilterWrapper(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Filters each action before the environment takes it. The spaces stay as they are.

    `info` gains `filter_status`, `filter_action` (the one applied) and `filter_correction`; and, if the filter
    has an estimator, `filter_estimate`. The wrapper adds no noise and no delay: those are the environment's.

    Args:
        env: Any environment whose state and actions are the task's.
        filter: An exported folder, which gives each environment a filter of its own; or a filter.
        state: Gives the task's state from the environment and its observation; by default the task's `state_of`.
        task: The filter's task, if the filter is not an exported one.
        rescale: For a Box with other bounds than the task's: True maps one onto the other, False keeps the units.
        choices: For Discrete actions, the task's action that each stands for; by default the task's `choices`.
        penalty: Times the correction, it is taken from the reward.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        filter: str | Path | Filter,
        *,
        state: StateReader | None = None,
        task: Task | None = None,
        rescale: bool | None = None,
        choices: ArrayLike | None = None,
        penalty: float = 0.0,
    ) -> None:
        given = {"state": state, "task": task, "rescale": rescale, "choices": choices, "penalty": penalty}
        gymnasium.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, filter=filter, **given)
        gymnasium.Wrapper.__init__(self, env)
        self.filter = _at_home(filter, task)
        self.task = task or self.filter.task
        self.penalty = penalty
        self._actions = action_converter(env.action_space, self.task, rescale, choices)
        self._read_state = state
        self._x: Array | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.filter.reset()
        self._x = self._state(observation, info, None)
        return observation, info | self._estimate(self._x)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._x is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        proposed = self._actions.to_task(action)
        decision = self.filter(self._x, proposed)
        applied, exact = self._actions.to_environment(decision.action)
        taken = self._actions.to_task(applied)
        observation, reward, terminated, truncated, info = self.env.step(applied)
        self._x = self._state(observation, info, self._x)
        saturated = self.task.nearest_action(proposed[None])[0]
        correction = float(self.task.distance(taken, saturated))
        own = {
            "filter_status": int(decision.status if exact else Status.INFEASIBLE),  # the filter vetted another action
            "filter_action": applied,
            "filter_correction": correction,
        }
        penalised = float(reward) - self.penalty * correction
        return observation, penalised, terminated, truncated, info | own | self._estimate(self._x)

    def _estimate(self, x: Array) -> dict[str, Array]:
        return {"filter_estimate": self.filter.estimate(x)} if self.filter.has_estimator else {}

    def _state(self, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        if self._read_state:
            read = self._read_state(self.env, observation)
        else:
            read = self.task.state_of(self.env, observation, info, previous)
        x = np.array(read, float).ravel()
        if len(x) != self.task.states.size:
            raise BadInput(
                f"the filter's task has a state of {self.task.states.size} numbers, but the environment gave {len(x)}; "
                "pass state=lambda env, observation: ..."
            )
        return x


def _at_home(filter: str | Path | Filter, task: Task | None) -> ExportedFilter:
    if isinstance(filter, str | Path):
        return load_filter(filter)
    if isinstance(filter, ExportedFilter):
        return filter
    if isinstance(filter, CheckedFilter):
        return ExportedFilter(filter, {})
    if task is None:
        raise BadInput("give task=, such as results.task(), with a filter that is not an exported one")
    return ExportedFilter(CheckedFilter(filter, task), {})
