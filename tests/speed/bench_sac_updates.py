"""SAC updates per CPU second at equal settings: 256x256, batch 256, one environment, one full update per step.

The libraries take turns, so that other load on the machine slows them alike.
"""

import contextlib
import tempfile
import time
from functools import partial
from unittest import mock

import numpy as np
import sbx
import stable_baselines3

from shieldbench import Log
from shieldbench.execution.cluster import connect
from shieldbench_plugins.policies.sac import _algorithm
from shieldbench_plugins.policies.sac.plugin import Sac
from shieldbench_plugins.tasks.mujoco.half_cheetah import HalfCheetah
from shieldbench_plugins.uncertainty.parameters import Exact

WARMUP, TURNS, UPDATES = 300, 5, 300


def ours():
    equal = {"hidden": (256, 256), "environments": 1, "steps_per_update": 1, "actor_every": 1}
    sac = Sac(**equal, tau=0.005, learning_rate=3e-4, warmup=WARMUP, steps=WARMUP + (TURNS + 1) * UPDATES)
    task, rng = HalfCheetah(), np.random.default_rng(0)
    iterations = _algorithm.train(sac, sac.training(task, Exact().build(task), None, rng), rng, Log())
    next(iterations)
    return iterations


def peer(library):
    model = library.SAC("MlpPolicy", "HalfCheetah-v5", seed=0, device="cpu")
    model.learn(WARMUP)
    return partial(model.learn, UPDATES, reset_num_timesteps=False)


def seconds(turn):
    start = time.process_time()
    turn()
    return time.process_time() - start


with (
    tempfile.TemporaryDirectory() as folder,
    contextlib.chdir(folder),  # MuJoCo writes a log here
    connect(1),
    mock.patch.object(_algorithm, "STEPS_PER_ITERATION", UPDATES),
    contextlib.closing(ours()) as iterations,
):
    turns = {"shieldbench": iterations.__next__, "Stable-Baselines3": peer(stable_baselines3), "SBX": peer(sbx)}
    times = np.array([[seconds(turn) for turn in turns.values()] for _ in range(TURNS + 1)])[1:]  # the first compiles
for name, own in zip(turns, times.T, strict=True):
    ratios = own / times[:, 0]
    print(
        f"{name}: {UPDATES / own.mean():.0f} updates per CPU s; shieldbench makes "
        f"{own.sum() / times[:, 0].sum():.2f}x ({ratios.min():.2f} to {ratios.max():.2f} by turn)"
    )
