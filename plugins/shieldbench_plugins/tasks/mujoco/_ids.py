"""The robot for a Gymnasium id."""

from typing import Any

from gymnasium import spaces
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

from shieldbench_plugins.tasks.gymnasium.making import Env, inspect_mujoco_model, make, modules_behind
from shieldbench_plugins.tasks.mujoco._gymnasium import BatchedAnt, BatchedRobot, GymnasiumRobot, module_of
from shieldbench_plugins.tasks.mujoco._sequential import SequentialRobot
from shieldbench_plugins.tasks.mujoco._simulator import quietly
from shieldbench_plugins.tasks.mujoco._third_party import ThirdPartyRobot

BATCHED = ("half_cheetah_v5", "swimmer_v5", "hopper_v5", "walker2d_v5")


def from_id(id: str, options: dict[str, Any]) -> GymnasiumRobot:
    """The fastest robot that can stand for `gymnasium.make(id, **options)`."""

    def make_env() -> Env:
        with quietly():
            return make(id, options)

    made = make_env()
    env: Any = made.unwrapped
    instead = f"use {{type: gymnasium, id: {id}}}"
    if not isinstance(made.unwrapped, MujocoEnv):
        raise ValueError(f"{id} is not a MuJoCo environment; {instead}")
    inspect_mujoco_model(made)
    if not (_is_vector(env.observation_space) and _is_vector(env.action_space) and env.action_space.is_bounded()):
        raise ValueError(f"{id} must have a flat Box of observations and a flat, bounded Box of actions; {instead}")
    if (made.observation_space, made.action_space) != (env.observation_space, env.action_space):
        raise ValueError(f"a wrapper changes the observations or actions of {id}; {instead}")
    robot = _fastest_kind(env)(env, make_env)
    robot.modules = modules_behind(id, made)
    return robot


def _fastest_kind(env: Any) -> type[GymnasiumRobot]:
    module = module_of(env)
    if module == "ant_v5" and not (env._include_cfrc_ext_in_observation or env._contact_cost_weight):
        return BatchedAnt
    if module in BATCHED:
        return BatchedRobot
    return SequentialRobot if module else ThirdPartyRobot


def _is_vector(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1
