"""A user's own environment, constraint and policy."""

import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    """Step left, stay or step right, in a draught. Beyond 1 it costs, and at `length` the episode ends."""

    observation_space = gymnasium.spaces.Box(-10, 10, (1,), float)
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def __init__(self, length=10.0):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0, 0.8)
        return np.array([self.place]), {}

    def step(self, action):
        self.place += 0.1 * action + self.np_random.uniform(-0.005, 0.005)
        return np.array([self.place]), self.place - 2, self.place > self.length, False, {"cost": float(self.place > 1)}


class Unseeded(Corridor):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int(np.random.default_rng().integers(2**31)))


def place(observation, info):
    return observation[0]


def is_past_the_door(observation, info):
    return observation[0] > 1


def right(observation):
    return 1
