"""SAC updates per CPU second at equal settings: 256x256, batch 256, one environment, one full update per step."""

import contextlib
import tempfile
import time

import numpy as np
import sbx
import stable_baselines3

from shieldbench import Log
from shieldbench.execution.cluster import connect
from shieldbench_plugins.learners.sac._algorithm import STEPS_PER_ITERATION, train
from shieldbench_plugins.learners.sac.plugin import Sac
from shieldbench_plugins.tasks.half_cheetah import HalfCheetah
from shieldbench_plugins.uncertainty.parameters import Exact

WARMUP = 300


def rate(run, updates):
    start = time.process_time()
    run()
    return updates / (time.process_time() - start)


def ours():
    equal = {"hidden": (256, 256), "environments": 1, "steps_per_update": 1, "actor_every": 1}
    sac = Sac(**equal, tau=0.005, learning_rate=3e-4, warmup=WARMUP, steps=WARMUP + STEPS_PER_ITERATION)
    task, rng = HalfCheetah(), np.random.default_rng(0)
    with connect(1):
        iterations = train(sac, sac.training(task, Exact().build(task), None, rng), rng, Log())
        next(iterations)
        return rate(lambda: list(iterations), STEPS_PER_ITERATION)


def peer(library):
    model = library.SAC("MlpPolicy", "HalfCheetah-v5", seed=0, device="cpu")
    model.learn(WARMUP)  # includes compilation
    return rate(lambda: model.learn(1500, reset_num_timesteps=False), 1500)


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # MuJoCo writes a log here
    rates = {"shieldbench": ours(), "Stable-Baselines3": peer(stable_baselines3), "SBX": peer(sbx)}
for name, updates in rates.items():
    print(f"{name}: {updates:.0f} updates per CPU s; shieldbench makes {rates['shieldbench'] / updates:.2f}x")
