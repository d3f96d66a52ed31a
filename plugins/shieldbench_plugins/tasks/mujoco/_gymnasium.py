"""Gymnasium's MuJoCo environments as robots. Their settings are private attributes, which the tests hold to account."""

import copy
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from shieldbench import Array, Box, Rng
from shieldbench_plugins.tasks.gymnasium.making import Env, has_gymnasiums_model, take_step
from shieldbench_plugins.tasks.mujoco._robot import Robot
from shieldbench_plugins.tasks.mujoco._simulator import BatchSimulator, Fields, diverged, engine_memory, never_restart

FASTEST_OBSERVED = {"hopper_v5": 10.0, "walker2d_v5": 10.0}
NEVER_FALL = ("half_cheetah", "swimmer", "humanoidstandup", "pusher", "reacher")


def module_of(env: Any) -> str:
    """Such as hopper_v5; empty for an environment of another package."""
    package, _, module = type(env).__module__.rpartition(".")
    return module if package == "gymnasium.envs.mujoco" else ""


def family_of(env: Any) -> str:
    """Such as hopper; likewise."""
    return module_of(env).rpartition("_")[0]


def _healthy_ranges(env: Any) -> list[tuple[int, float, float]]:
    """Axes of the state with their closed bounds."""
    match family_of(env):
        case "inverted_pendulum":
            return [(1, -0.2, 0.2)]
        case "ant":
            return [(2, env._healthy_z_range[0], env._healthy_z_range[1])]
        case "humanoid":
            return [_closed(2, *env._healthy_z_range)]
        case "walker2d":
            return [_closed(1, *env._healthy_z_range), _closed(2, *env._healthy_angle_range)]
        case "hopper":
            others = [_closed(axis, *env._healthy_state_range) for axis in range(2, env.model.nq + env.model.nv)]
            return [_closed(1, *env._healthy_z_range), _closed(2, *env._healthy_angle_range), *others]
    return []


def _closed(axis: int, low: float, high: float) -> tuple[int, float, float]:
    """The closed range with the same numbers in it as the open one."""
    inside = np.where(np.isinf([low, high]), [low, high], np.nextafter([low, high], [high, low]))
    return axis, inside[0], inside[1]


class GymnasiumRobot(Robot):
    """Its starts, observation, reward and falls are an environment's.

    Args:
        env: An unwrapped `MujocoEnv`.
        make: Gives another, with its wrappers.
        memory: Components of MuJoCo's state that the environment itself changes.
    """

    def __init__(self, env: Any, make: Callable[[], Env], memory: Collection[str] = ()) -> None:
        self.make = make
        self.env = env
        self.path = env.fullpath
        never_restart(env.model)
        carried = engine_memory(env.model) | set(memory)
        if has_gymnasiums_model(env):
            carried.discard("WARMSTART")
        simulator = BatchSimulator(copy.copy(env.model), env.frame_skip, carried, env.data)
        super().__init__(simulator, Box.between(env.action_space.low, env.action_space.high))
        self.can_fall = family_of(env) not in NEVER_FALL
        self.falls_end = self.can_fall and getattr(env, "_terminate_when_unhealthy", True)
        sides = [(axis, *side) for axis, low, high in _healthy_ranges(env) for side in ((low, 1), (high, -1))]
        axes, bounds, signs = np.reshape([side for side in sides if np.isfinite(side[1])], (-1, 3)).T
        rest = np.concatenate([env.init_qpos, env.init_qvel])
        self.health_axes = axes.astype(int)
        self.health_bounds = bounds
        self.health_scales = signs * np.maximum(np.abs(rest[self.health_axes] - bounds), 1e-3)

    def start(self, rng: Rng, n: int) -> Array:
        self.env.np_random = rng
        return np.reshape([self._reset() for _ in range(n)], (n, self.size))

    def _reset(self) -> Array:
        return self.state_of(self.env, *self.env.reset())

    def health(self, x: Array) -> Array:
        margins = (x[:, self.health_axes] - self.health_bounds) / self.health_scales
        return np.asarray(margins.min(axis=1, initial=1.0))

    def fallen(self, x: Array) -> Array:
        return self.health(x) < 0 if self.falls_end else np.zeros(len(x), bool)

    def find_disagreement(self) -> str | None:
        found = super().find_disagreement()
        return found and f"{found}; type: gymnasium runs an environment as it is, with any state, chance or wrapper"

    def original_episode(self, rng: Rng, actions: Array) -> list[Array]:
        env = self.make()
        inner: Any = env.unwrapped
        never_restart(inner.model)
        env.np_random = rng
        env.reset()
        outputs = []
        for u in actions:
            self.drop_warm_start(inner.data)
            step = take_step(env, u.copy())
            if diverged(inner.data.warning.number):
                break
            outputs.append(np.append(step.observation, [step.reward, step.terminated]))
            if step.terminated or step.truncated:
                break
        return outputs


class BatchedRobot(GymnasiumRobot):
    """An environment whose reward and observation need nothing but the state, so that all rows step at once."""

    def __init__(self, env: Any, make: Callable[[], Env]) -> None:
        super().__init__(env, make)
        self.first_observed = self.env.observation_structure["skipped_qpos"]
        self.end_observed = self.model.nq + self.model.nv
        self.fastest_observed = FASTEST_OBSERVED.get(module_of(self.env))
        moves_in_y = module_of(self.env) == "swimmer_v5"
        self.velocity_scales = np.array([1, moves_in_y]) / self.env.dt

    def ground_velocity(self, x: Array, x_next: Array) -> Array:
        return np.asarray((x_next[:, :2] - x[:, :2]) * self.velocity_scales)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        forward = self.env._forward_reward_weight * self.ground_velocity(x, x_next)[:, 0]
        reward = forward - self.env._ctrl_cost_weight * (u**2).sum(axis=1)
        return np.asarray(reward + self.env._healthy_reward * (self.health(x_next) >= 0) if self.can_fall else reward)

    def observe(self, x: Array) -> Array:
        if self.fastest_observed is None:
            return x[:, self.first_observed : self.end_observed]
        nq = self.model.nq
        velocities = x[:, nq : self.end_observed].clip(-self.fastest_observed, self.fastest_observed)
        return np.hstack([x[:, self.first_observed : nq], velocities])


class BatchedAnt(BatchedRobot):
    """Without contact forces. Its readings are the lag behind qpos of the torso's x and y, which give the reward."""

    readings = 2

    def __init__(self, env: Any, make: Callable[[], Env]) -> None:
        super().__init__(env, make)
        self.tracked = self.model.body(self.env._main_body).id
        self.lag = slice(self.simulator.size, self.size)

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        x_next = self.simulator.step(x, u, fields, self.tracked)
        x_next[:, self.lag] -= x_next[:, :2]
        return x_next

    def state_of(self, env: Any, observation: Array, info: dict[str, Any]) -> Array:
        lag = env.data.xpos[self.tracked, :2] - env.data.qpos[:2]
        return np.append(super().state_of(env, observation, info), lag)

    def ground_velocity(self, x: Array, x_next: Array) -> Array:
        return np.asarray((x_next[:, :2] + x_next[:, self.lag] - x[:, :2] - x[:, self.lag]) / self.env.dt)
