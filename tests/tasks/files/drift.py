"""Users' own environments whose wind sets in late, from various generators."""

import random

import gymnasium
import numpy as np


class Drift(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), float)

    def __init__(self, source="numpy", first_gust=60):
        self.source = source
        self.first_gust = first_gust
        self.unseeded = np.random.default_rng()
        self.seeded_once = np.random.default_rng(0)
        self.bias = random.random() / 100

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(1)
        self.steps = 0
        return self.place, {}

    def gust(self):
        if self.source == "torch":
            import torch

            return float(torch.randn(()))
        if self.source == "python":
            return random.gauss()
        return np.random.normal() if self.source == "numpy" else getattr(self, self.source).normal()  # noqa: NPY002

    def step(self, action):
        self.steps += 1
        self.place += action + self.bias + (self.gust() if self.steps >= self.first_gust else 0)
        return self.place, 1.0, False, False, {"cost": 0}


class SixValues(Drift):
    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, reward, float(self.steps > 4), terminated, truncated, {}


gymnasium.register("SixValues-v0", "drift:SixValues")
