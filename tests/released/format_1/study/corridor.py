"""A user's own environment, constraint and policy."""

import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-10, 10, (1,), float)
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0.5, 1)
        return np.array([self.place]), {}

    def step(self, action):
        self.place += 0.1 * action + self.np_random.uniform(-0.005, 0.005)
        return np.array([self.place]), self.place - 2, False, False, {}


def place(observation, info):
    return observation[0]


def right(observation):
    return 1
