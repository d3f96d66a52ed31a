"""CPU time until SAC's defaults reach a return of 5,000 on HalfCheetah-v5, against Stable-Baselines3's.

Both clocks cover set-up and training, and leave out imports and evaluation. The peer is stopped once it has
had 25 times our median, and its third seed runs only if the first two leave the median open.
"""

import contextlib
import math
import statistics
import tempfile
import time

import gymnasium
import numpy as np

from shieldbench import Log
from shieldbench.execution.cluster import connect
from shieldbench_plugins.policies.sac.plugin import Sac
from shieldbench_plugins.tasks.mujoco.half_cheetah import HalfCheetah
from shieldbench_plugins.uncertainty.parameters import Exact

GOAL, FACTOR, SEEDS = 5000, 25, (0, 1, 2)


def mean_return(act):
    env, total = gymnasium.make("HalfCheetah-v5"), 0.0
    for episode in range(3):
        observation, _ = env.reset(seed=episode)
        for _ in range(1000):
            observation, reward, *_ = env.step(act(observation))
            total += reward
    return total / 3


def time_to_goal(name, checkpoints, budget=math.inf):
    spent, best, resumed = 0.0, -math.inf, time.process_time()
    for steps, act in checkpoints:
        spent += time.process_time() - resumed
        best = max(best, mean_return(act))
        if best >= GOAL or spent >= budget:
            print(f"{name}: best return {best:.0f} after {steps} steps and {spent:.0f} CPU s", flush=True)
            break
        resumed = time.process_time()
    return spent if best >= GOAL else math.inf


def ours(seed, train):
    task, sac, rng = HalfCheetah(), Sac(), np.random.default_rng(seed)
    for steps, policy in train(sac, sac.training(task, Exact().build(task), None, rng), rng, Log()):
        yield steps, lambda observation, policy=policy: policy(np.r_[0, observation][None])[0]


def peer(seed, algorithm):
    model = algorithm("MlpPolicy", "HalfCheetah-v5", seed=seed, device="cpu")
    while True:
        model.learn(4000, reset_num_timesteps=False)
        yield model.num_timesteps, lambda observation: model.predict(observation, deterministic=True)[0]


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # MuJoCo writes a log here
    with connect(1):
        from shieldbench_plugins.policies.sac._algorithm import train

        median = statistics.median(time_to_goal(f"shieldbench, seed {seed}", ours(seed, train)) for seed in SEEDS)
    print(f"shieldbench: median {median:.0f} CPU s", flush=True)

    from stable_baselines3 import SAC

    times = []
    for seed in SEEDS:
        if times != [math.inf, math.inf]:
            times.append(time_to_goal(f"Stable-Baselines3, seed {seed}", peer(seed, SAC), FACTOR * median))
    ratio = sorted(times)[1] / median
    print(f"sooner by {f'more than {FACTOR}' if ratio == math.inf else f'{ratio:.1f}'}x")
