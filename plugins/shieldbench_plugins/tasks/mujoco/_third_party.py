"""A `MujocoEnv` from outside Gymnasium, which may keep state of its own, such as a goal or a count of steps."""

import copy
import pickle
import random
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from mujoco.batch import MODEL_FIELDS

from shieldbench import Array
from shieldbench_plugins.tasks.gymnasium.generators import globals_fingerprint
from shieldbench_plugins.tasks.gymnasium.making import Env, explained, take_step
from shieldbench_plugins.tasks.mujoco._sequential import SequentialRobot
from shieldbench_plugins.tasks.mujoco._simulator import Fields

PROBE_EPISODES = 16
PROBE_STEPS = 3
USER_COMPONENTS = ("TIME", "CTRL", "QFRC_APPLIED", "XFRC_APPLIED", "EQ_ACTIVE", "MOCAP_POS", "MOCAP_QUAT", "USERDATA")
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class UnknownState(ValueError):
    """The environment did `what`, so its step is no function of the task's state."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the environment {what}, which no state of the task records; use type: gymnasium")


class ThirdPartyRobot(SequentialRobot):
    """Its state also holds the time, what a user may set in `MjData`, and the numeric attributes that change.

    A few short episodes show which those are. A later change to another, or a random draw in a step, raises
    `UnknownState`.
    """

    trial_steps = 250
    can_be_watched = False

    def __init__(self, env: Any, make: Callable[[], Env]) -> None:
        self.env = env
        self.constructed = vars(env) | _numeric_attributes(env)
        self.constructed.pop("_np_random", None)
        with explained("step the environment"):
            self.carried, self.constant = _split_attributes(list(self._probe()))
        self.attributes = sum(np.size(example) for example in self.carried.values())
        super().__init__(env, make, USER_COMPONENTS)

    def _probe(self) -> Iterator[dict[str, Any]]:
        """The numeric attributes after each reset and step."""
        rng = np.random.default_rng(0)
        space = self.env.action_space
        for seed in range(PROBE_EPISODES):
            self._forget_episodes()
            self.env.reset(seed=seed)
            yield _numeric_attributes(self.env)
            for _ in range(PROBE_STEPS):
                take_step(self.env, rng.uniform(space.low, space.high))
                yield _numeric_attributes(self.env)

    def _forget_episodes(self) -> None:
        """So that a start depends on no earlier episode."""
        for name in _numeric_attributes(self.env):
            delattr(self.env, name)
        vars(self.env).update(self.constructed)
        vars(self.env).update(_numeric_attributes(self.env))  # copies, which the episode may change in place

    def _reset(self) -> Array:
        self._forget_episodes()
        x = super()._reset()
        self._check_constant_attributes()
        return x

    def _read_attributes(self, env: Any) -> Array:
        values = [np.empty(0)]
        for name, example in self.carried.items():
            value = getattr(env, name, None)
            values.append(np.zeros(np.size(example)) if value is None else np.ravel(value))
        return np.concatenate(values)

    def _set_state(self, x: Array) -> None:
        super()._set_state(x)
        first = self.simulator.size
        for name, example in self.carried.items():
            setattr(self.env, name, _like(example, x[first : first + np.size(example)]))
            first += np.size(example)

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        generators = self._generator_states()
        x_next = super().step(x, u, fields)
        if self._generator_states() != generators:
            raise UnknownState("draws random numbers as it steps")
        self._check_constant_attributes()
        return x_next

    def _generator_states(self) -> tuple[Any, ...]:
        own = [value for value in vars(self.env).values() if isinstance(value, GENERATORS)]
        return globals_fingerprint(), pickle.dumps(own)

    def _check_constant_attributes(self) -> None:
        for name, value in self.constant.items():
            if not np.array_equal(getattr(self.env, name), value):
                raise UnknownState(f"changed its attribute '{name}' only later on")

    def find_disagreement(self) -> str | None:
        try:
            found = super().find_disagreement()
            self._check_constant_model()
        except UnknownState as error:
            return str(error)
        return found

    def _check_constant_model(self) -> None:
        """What is only drawn may change, such as the site that marks a goal."""
        arrays = [name for name in sorted(MODEL_FIELDS) if not re.match(r"opt\.|site_|light_|cam_|mat_|.*_rgba", name)]
        rng = np.random.default_rng(0)
        for _ in range(PROBE_EPISODES):
            self.start(rng, 1)
            for name in arrays:
                if getattr(self.env.model, name).tobytes() != getattr(self.model, name).tobytes():
                    raise UnknownState(f"changes its model's {name}")
            if self.env.model.opt != self.model.opt:
                raise UnknownState("changes its model's options")


def _numeric_attributes(env: Any) -> dict[str, Any]:
    """Copies of those that are finite numbers or arrays of them. A view into MuJoCo's arrays is no state of its own."""
    found = {}
    for name, value in vars(env).items():
        is_sequence = isinstance(value, list | tuple) and all(isinstance(entry, int | float) for entry in value)
        if name == "_np_random_seed" or not (is_sequence or isinstance(value, int | float | np.generic | np.ndarray)):
            continue
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and np.isfinite(array).all() and not _is_foreign_view(array):
            found[name] = copy.copy(value)
    return found


def _is_foreign_view(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return array is not None


def _split_attributes(snapshots: list[dict[str, Any]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """An example of each attribute that varies, and the value of each that does not. One that grows is in neither."""
    varying = {}
    constant = {}
    for name in sorted({name for snapshot in snapshots for name in snapshot}):
        values = [snapshot[name] for snapshot in snapshots if name in snapshot]
        if len({np.shape(value) for value in values}) > 1:
            continue
        if len(values) == len(snapshots) and all(np.array_equal(value, values[0]) for value in values):
            constant[name] = values[0]
        else:  # a sum may begin as the integer 0
            varying[name] = next((value for value in values if np.asarray(value).dtype.kind == "f"), values[0])
    return varying, constant


def _like(example: Any, values: Array) -> Any:
    """Flat values in the type and shape of the example."""
    array = values.astype(np.asarray(example).dtype).reshape(np.shape(example))
    return array if isinstance(example, np.ndarray) else type(example)(array.tolist())
