"""Gymnasium's MuJoCo environments as robots. Their settings are private attributes, which the tests hold to account."""

import copy
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

from shieldbench import Array, Box, Rng
from shieldbench_plugins.tasks.gymnasium.making import make
from shieldbench_plugins.tasks.mujoco._robot import Robot
from shieldbench_plugins.tasks.mujoco._simulator import DIVERGED, Fields, quietly

BATCHED = ("half_cheetah_v5", "swimmer_v5", "hopper_v5", "walker2d_v5")
FASTEST_OBSERVED = {"hopper_v5": 10.0, "walker2d_v5": 10.0}
OBSERVE_STATE_FIRST = ("ant_v5", "humanoid_v5", "humanoidstandup_v5")
NEVER_FALL = ("half_cheetah", "swimmer", "humanoidstandup", "pusher", "reacher")


def from_id(id: str, options: dict[str, Any]) -> Robot:
    with quietly():
        env = make(id, options).unwrapped
    if not isinstance(env, MujocoEnv):
        raise ValueError(f"{id} is not a MuJoCo environment; use {{type: gymnasium, id: {id}}}")
    if _family(env) == "ant_v5" and not (
        vars(env)["_include_cfrc_ext_in_observation"] or vars(env)["_contact_cost_weight"]
    ):
        return BatchedAnt(env)
    return Batched(env) if _family(env) in BATCHED else Driven(env)


def _family(env: MujocoEnv) -> str:
    """Such as hopper_v5; empty for an environment of another package."""
    package, _, module = type(env).__module__.rpartition(".")
    return module if package == "gymnasium.envs.mujoco" else ""


def _healthy_ranges(env: Any) -> Iterator[tuple[int, float, float]]:
    """Axes of the state with their closed bounds."""
    name = _family(env)[:-3]
    if name == "inverted_pendulum":
        yield 1, -0.2, 0.2
    elif name == "ant":
        yield 2, env._healthy_z_range[0], env._healthy_z_range[1]
    elif name in ("hopper", "walker2d", "humanoid"):
        ranges = [(2 if name == "humanoid" else 1, env._healthy_z_range)]
        if name != "humanoid":
            ranges.append((2, env._healthy_angle_range))
        if name == "hopper":
            ranges += [(axis, env._healthy_state_range) for axis in range(2, env.model.nq + env.model.nv)]
        for axis, (low, high) in ranges:
            inside = np.where(np.isinf([low, high]), [low, high], np.nextafter([low, high], [high, low]))
            yield axis, inside[0], inside[1]


class GymnasiumRobot(Robot):
    """Its starts are the environment's own."""

    def __init__(self, env: Any) -> None:
        env.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET
        super().__init__(copy.copy(env.model), env.frame_skip, Box.between(env.action_space.low, env.action_space.high))
        self.env, self.can_fall = env, _family(env)[:-3] not in NEVER_FALL
        self.falls_end = self.can_fall and getattr(env, "_terminate_when_unhealthy", True)
        sides = [(axis, *side) for axis, low, high in _healthy_ranges(env) for side in ((low, 1), (high, -1))]
        axes, self.bounds, signs = np.reshape([side for side in sides if np.isfinite(side[1])], (-1, 3)).T
        self.axes, rest = axes.astype(int), np.concatenate([env.init_qpos, env.init_qvel])
        self.rooms = signs * np.maximum(np.abs(rest[self.axes] - self.bounds), 1e-3)

    def start(self, rng: Rng, n: int) -> Array:
        self.env.np_random = rng
        return np.reshape([self.state_of(self.env.data, *self.env.reset()) for _ in range(n)], (n, self.size))

    def health(self, x: Array) -> Array:
        return np.asarray(((x[:, self.axes] - self.bounds) / self.rooms).min(axis=1, initial=1.0))

    def fallen(self, x: Array) -> Array:
        return self.health(x) < 0 if self.falls_end else super().fallen(x)


class Batched(GymnasiumRobot):
    """The reward and observation of these need nothing but the state, so all rows step at once."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.skipped, self.fastest = env.observation_structure["skipped_qpos"], FASTEST_OBSERVED.get(_family(env))
        self.ground = np.array([1, _family(env) == "swimmer_v5"]) / env.dt

    def travel(self, x: Array, x_next: Array) -> Array:
        return np.asarray((x_next[:, :2] - x[:, :2]) * self.ground)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        env = self.env
        reward = env._forward_reward_weight * self.travel(x, x_next)[:, 0] - env._ctrl_cost_weight * (u**2).sum(axis=1)
        return np.asarray(reward + env._healthy_reward * (self.health(x_next) >= 0) if self.can_fall else reward)

    def observe(self, x: Array) -> Array:
        nq, nv = self.model.nq, self.model.nv
        if self.fastest is None:
            return x[:, self.skipped : nq + nv]
        return np.hstack([x[:, self.skipped : nq], x[:, nq : nq + nv].clip(-self.fastest, self.fastest)])


class BatchedAnt(Batched):
    """Without contact forces. Its readings are the lag behind qpos of the torso's x and y, which give the reward."""

    readings = 2

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.tracked, self.lag = self.model.body(env._main_body).id, slice(self.simulator.size, self.size)

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        x_next = self.simulator.step(x, u, fields, self.tracked)
        x_next[:, self.lag] -= x_next[:, :2]
        return x_next

    def state_of(self, data: mujoco.MjData, observation: Array, info: dict[str, Any]) -> Array:
        return np.append(super().state_of(data, observation, info), data.xpos[self.tracked, :2] - data.qpos[:2])

    def travel(self, x: Array, x_next: Array) -> Array:
        return np.asarray((x_next[:, :2] + x_next[:, self.lag] - x[:, :2] - x[:, self.lag]) / self.env.dt)


class Driven(GymnasiumRobot):
    """Sets the environment to each state in turn, and calls its own `step`.

    The readings are the reward, the termination, the ground velocity, the lags and the rest of the observation.
    After a step MuJoCo's body positions lag behind qpos, and some rewards measure the next step from there.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        at, state = self.simulator.size, self.model.nq + self.model.nv
        first = env.observation_structure["skipped_qpos"] if _family(env) in OBSERVE_STATE_FIRST else state
        self.direct, self.readings = state - first, 8 + env.observation_space.shape[0] - (state - first)
        self.seen = np.r_[first:state, at + 8 : self.size]
        self.earned, self.ended, self.velocity, self.lags = at, at + 1, slice(at + 2, at + 4), slice(at + 4, at + 8)
        self.tracked = self.model.body(
            "fingertip" if _family(env) == "reacher_v4" else getattr(env, "_main_body", 1)
        ).id
        self.prepare = mujoco.mj_kinematics if _family(env) else mujoco.mj_forward
        env.reset(seed=0)
        self.reports_velocity = "x_velocity" in env.step(env.action_space.low)[-1]

    def _adopt(self, fields: Fields) -> None:
        changed = False
        for name, nominal in self.factors.fields.items():
            held, wanted = getattr(self.env.model, name), fields.get(name, nominal)
            if (held != wanted).any():
                held[:], changed = wanted, True
        if changed:
            mujoco.mj_setConst(self.env.model, self.env.data)

    def start(self, rng: Rng, n: int) -> Array:
        self._adopt({})
        return super().start(rng, n)

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        env, data, (nq, nv) = self.env, self.env.data, (self.model.nq, self.model.nv)
        x_next = np.full((len(x), self.size), np.nan)
        by_row = [name for name, values in fields.items() if values.ndim > self.factors.fields[name].ndim]
        for row, state in enumerate(x):
            if by_row or row == 0:
                self._adopt({**fields, **{name: fields[name][row] for name in by_row}})
            mujoco.mj_resetData(env.model, data)
            data.qpos[:], data.qvel[:], data.act[:] = state[:nq], state[nq : nq + nv], state[nq + nv : self.earned]
            self.prepare(env.model, data)
            data.xpos[self.tracked, :2] += state[self.lags][:2]
            data.xipos[:, :2] += state[self.lags][2:]
            observation, reward, terminated, _, info = env.step(u[row])
            if not data.warning.number[DIVERGED].any():
                x_next[row] = self.state_of(data, observation, info)
                x_next[row, self.earned], x_next[row, self.ended] = reward, terminated
        return x_next

    def state_of(self, data: mujoco.MjData, observation: Array, info: dict[str, Any]) -> Array:
        exact, masses = self.simulator.data, self.env.model.body_mass
        exact.qpos[:] = data.qpos
        mujoco.mj_kinematics(self.model, exact)
        lags = (data.xpos[self.tracked] - exact.xpos[self.tracked], masses @ (data.xipos - exact.xipos) / masses.sum())
        told = (0, 0, info.get("x_velocity", 0), info.get("y_velocity", 0))
        return np.concatenate(
            [data.qpos, data.qvel, data.act, told, lags[0][:2], lags[1][:2], observation[self.direct :]]
        )

    def travel(self, x: Array, x_next: Array) -> Array:
        return x_next[:, self.velocity] if self.reports_velocity else super().travel(x, x_next)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return x_next[:, self.earned]

    def observe(self, x: Array) -> Array:
        return x[:, self.seen]

    def health(self, x: Array) -> Array:
        return super().health(x) if len(self.axes) else 1 - 2 * x[:, self.ended]
