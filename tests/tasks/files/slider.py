"""Users' own MuJoCo environments, on the rover's model."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv


class Slider(MujocoEnv):
    def __init__(self, xml_file=None):
        space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), float)
        super().__init__(xml_file or str(Path(__file__).with_name("rover.xml")), 5, space)
        self.target = 0
        self.steps = 0

    def _get_obs(self):
        return np.array([self.data.qpos[0], self.data.qvel[0], self.target])

    def reset_model(self):
        self.steps = 0
        return self._get_obs()

    def push(self):
        return 0.0

    def step(self, action):
        self.steps += 1
        self.data.qfrc_applied[0] = self.push()
        self.do_simulation(action, self.frame_skip)
        return self._get_obs(), -abs(self.data.qpos[0] - self.target), False, False, {}


class Goal(Slider):
    def reset_model(self):
        self.target = self.np_random.uniform(0, 1)
        return super().reset_model()


class Scheduled(Slider):
    def push(self):
        return np.sin(self.data.time) + (self.steps > 20)


class WithCost(Goal):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward, 0.0, *rest


class WindInADict(Slider):
    def reset_model(self):
        self.episode = {"wind": self.np_random.uniform(0, 1)}
        return super().reset_model()

    def push(self):
        return self.episode["wind"]


class Gusty(Slider):
    first_gust = 60

    def push(self):
        return self.np_random.normal() if self.steps >= self.first_gust else 0.0


class LateGusts(Gusty):
    first_gust = 300


class MovedArm(Slider):
    def reset_model(self):
        self.model.body("arm").pos[1] = self.np_random.uniform()
        return super().reset_model()


def doubled_reward():
    return gymnasium.wrappers.TransformReward(Slider(), lambda reward: 2 * reward)


for entry in (Goal, Scheduled, WithCost, WindInADict, Gusty, LateGusts, MovedArm, doubled_reward):
    gymnasium.register(f"{entry.__name__}-v0", entry)
