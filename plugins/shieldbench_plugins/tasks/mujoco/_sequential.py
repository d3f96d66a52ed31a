"""Gymnasium's other MuJoCo environments, stepped one state after another."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.tasks.gymnasium.making import Env, take_step
from shieldbench_plugins.tasks.mujoco._gymnasium import GymnasiumRobot, family_of, module_of
from shieldbench_plugins.tasks.mujoco._simulator import Fields, diverged

OBSERVE_STATE_FIRST = ("ant_v5", "humanoid_v5", "humanoidstandup_v5")
GOAL_IN_LAST_TWO_JOINTS = ("reacher", "pusher")


class SequentialRobot(GymnasiumRobot):
    """Sets the environment to each state in turn, and calls its own `step`.

    The readings are the reward, the termination, the ground velocity, two lags and the rest of the observation.
    After a step MuJoCo's body positions lag behind qpos, and some rewards measure the next step from there.
    """

    def __init__(self, env: Any, make: Callable[[], Env], memory: Collection[str] = ()) -> None:
        super().__init__(env, make, memory)
        first = self.simulator.size + self.attributes
        self.reward_axis = first
        self.terminated_axis = first + 1
        self.velocity_axes = slice(first + 2, first + 4)
        self.body_lag_axes = slice(first + 4, first + 6)
        self.centre_lag_axes = slice(first + 6, first + 8)
        end = self.model.nq + self.model.nv
        begin = env.observation_structure["skipped_qpos"] if module_of(env) in OBSERVE_STATE_FIRST else end
        self.observed_directly = end - begin
        """How many entries of the observation are axes of qpos and qvel."""
        self.readings = 8 + env.observation_space.shape[0] - self.observed_directly
        self.observation_axes = np.r_[begin:end, first + 8 : self.size]
        tracked = "fingertip" if module_of(env) == "reacher_v4" else getattr(env, "_main_body", 1)
        self.tracked = self.model.body(tracked).id
        self.prepare = mujoco.mj_kinematics if module_of(env) else mujoco.mj_forward
        env.reset(seed=0)
        self.reports_velocity = "x_velocity" in take_step(env, env.action_space.low).info

    @property
    def goal_axes(self) -> list[int]:
        if family_of(self.env) not in GOAL_IN_LAST_TWO_JOINTS:
            return []
        nq = self.model.nq
        end = nq + self.model.nv
        return [nq - 2, nq - 1, end - 2, end - 1]

    def _set_fields(self, fields: Fields) -> None:
        changed = False
        for name, nominal in self.factors.fields.items():
            held = getattr(self.env.model, name)
            wanted = fields.get(name, nominal)
            if (held != wanted).any():
                held[:] = wanted
                changed = True
        if changed:
            mujoco.mj_setConst(self.env.model, self.env.data)

    def _set_state(self, x: Array) -> None:
        mujoco.mj_resetData(self.env.model, self.env.data)
        self.simulator.write(self.env.data, x)

    def start(self, rng: Rng, n: int) -> Array:
        self._set_fields({})
        return super().start(rng, n)

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        x_next = np.empty((len(x), self.size))
        by_row = [name for name, values in fields.items() if values.ndim > self.factors.fields[name].ndim]
        for row in range(len(x)):
            if by_row or row == 0:
                self._set_fields({**fields, **{name: fields[name][row] for name in by_row}})
            x_next[row] = self._step_one(x[row], u[row])
        return x_next

    def _step_one(self, x: Array, u: Array) -> Array:
        data = self.env.data
        self._set_state(x)
        self.prepare(self.env.model, data)
        data.xpos[self.tracked, :2] += x[self.body_lag_axes]
        data.xipos[:, :2] += x[self.centre_lag_axes]
        step = take_step(self.env, u.copy())
        warnings = data.warning.number
        if warnings.any() and diverged(warnings):
            return np.full(self.size, np.nan)
        x_next = self.state_of(self.env, step.observation, step.info)
        x_next[self.reward_axis] = step.reward
        x_next[self.terminated_axis] = step.terminated
        return x_next

    def _read_attributes(self, env: Any) -> Array:
        return np.empty(0)

    def state_of(self, env: Any, observation: Array, info: dict[str, Any]) -> Array:
        state = self.simulator.read(env.data)
        exact = self.simulator.data
        self.simulator.write(exact, state)
        mujoco.mj_kinematics(self.model, exact)
        masses = self.env.model.body_mass
        body_lag = env.data.xpos[self.tracked] - exact.xpos[self.tracked]
        centre_lag = masses @ (env.data.xipos - exact.xipos) / masses.sum()
        reported = (0, 0, info.get("x_velocity", 0), info.get("y_velocity", 0))
        readings = (reported, body_lag[:2], centre_lag[:2], observation[self.observed_directly :])
        return np.concatenate([state, self._read_attributes(env), *readings])

    def nearest_state(self, x: Array) -> Array:
        """The observation is among the readings, so what follows from the state alone is computed anew."""
        x = super().nearest_state(x)
        entries = self._entries_of_state_alone
        if len(entries) and len(x):
            x = x.copy()
            x[:, self.observation_axes[entries]] = self._observe_anew(x)[:, entries]
        return x

    def _observe_anew(self, x: Array) -> Array:
        observations = np.empty((len(x), len(self.observation_axes)))
        for row, state in enumerate(x):
            self._set_state(state)
            mujoco.mj_kinematics(self.env.model, self.env.data)
            observations[row] = self.env._get_obs()
        return observations

    @cached_property
    def _entries_of_state_alone(self) -> Array:
        """The entries of the observation that vary with the state, and need neither forces nor the step before."""
        if self.observed_directly or not hasattr(self.env, "_get_obs"):
            return np.empty(0, int)
        rng = np.random.default_rng(0)
        x = self.step(self.start(rng, 8), self.actions.sample(rng, 8), {})
        anew = self._observe_anew(x)
        return np.flatnonzero((anew == self.observe(x)).all(axis=0) & (np.ptp(anew, axis=0) > 0))

    def ground_velocity(self, x: Array, x_next: Array) -> Array:
        return x_next[:, self.velocity_axes] if self.reports_velocity else super().ground_velocity(x, x_next)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return x_next[:, self.reward_axis]

    def observe(self, x: Array) -> Array:
        return x[:, self.observation_axes]

    def health(self, x: Array) -> Array:
        return super().health(x) if len(self.health_axes) else 1 - 2 * x[:, self.terminated_axis]
