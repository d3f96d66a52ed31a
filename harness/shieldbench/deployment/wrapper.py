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
from shieldbench.deployment.actions import translator
from shieldbench.deployment.folder import ExportedFilter, load_filter
from shieldbench.errors import BadInput

StateReader = Callable[[gymnasium.Env[Any, Any], Any], ArrayLike]


class FilterWrapper(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Filters each action before the environment takes it. The spaces stay as they are.

    `info` gains `filter_status`, `filter_action` (the one applied) and `filter_correction`.

    Args:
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
        self.filter = load_filter(filter) if isinstance(filter, str | Path) else filter
        task = self.filter.task if task is None and isinstance(self.filter, ExportedFilter) else task
        if task is None:
            raise BadInput("give task=, such as results.task(), with a filter that is not an exported one")
        self.task, self.penalty = task, penalty
        self._actions, self._read = translator(env.action_space, task, rescale, choices), state
        self._x: Array | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.filter.reset()
        self._x = self._state(observation, info, None)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._x is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        proposed = self._actions.to_task(action)
        if not (np.isfinite(proposed).all() and np.isfinite(self._x).all()):
            raise FloatingPointError(f"cannot filter the action {action} in the state {self._x}")
        decision = self.filter(self._x, proposed.copy())
        if not self.task.allows(decision.action[None])[0]:
            raise ValueError(f"the filter returned {decision.action.tolist()}, which is NaN or out of bounds")
        applied, exact = self._actions.to_environment(decision.action)
        observation, reward, terminated, truncated, info = self.env.step(applied)
        self._x = self._state(observation, info, self._x)
        correction = float(self.task.distance(self._actions.to_task(applied), proposed))
        info = info | {
            "filter_status": int(decision.status if exact else Status.INFEASIBLE),  # the filter vetted another action
            "filter_action": applied,
            "filter_correction": correction,
        }
        return observation, float(reward) - self.penalty * correction, terminated, truncated, info

    def _state(self, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        env, task = self.env, self.task
        read = self._read(env, observation) if self._read else task.state_of(env, observation, info, previous)
        if len(x := np.array(read, float).ravel()) != task.states.size:
            raise BadInput(
                f"the filter's task has a state of {task.states.size} numbers, but the environment gave {len(x)}; "
                "pass state=lambda env, observation: ..."
            )
        return x
