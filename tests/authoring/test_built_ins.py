"""Every built-in plugin passes `shieldbench check`."""

from unittest import mock

import pytest

import shieldbench as sb
from shieldbench import registry
from shieldbench.authoring.conformance import EXAMINERS

SMALL = {
    "steps": 1200,
    "warmup": 400,
    "rounds": 3,
    "updates": 20,
    "epochs": 2,
    "states": 1000,
    "transitions": 100,
    "hidden": "[16]",
    "points": 21,
}
"""For the jobs that have these parameters."""
REQUIRED = {
    "gymnasium": ["id=CartPole-v1", "limits={pole: {observation: 2, max: 0.1}}"],
    "mujoco": ["id=Hopper-v5", "limits={speed: {speed: forward, max: 1}}"],
    "go_to": ["site=tool", "target=target"],
    "sac_filtered": ["filter=shielding"],
}
ON_A_ROBOT = ("go_to", "hold", "limit_barrier")
ENVIRONMENT = "task: {type: gymnasium, id: Pendulum-v1, limits: {speed: {observation: 2, max: 4}}}"


def python(folder, request):
    (folder / "damping.py").write_text("def act(observation): return -observation[2] / 4")
    return [f"function={folder}/damping.py:act"]


def torch_export(folder, request):
    import torch

    torch.export.save(torch.export.export(torch.nn.Linear(3, 1), (torch.zeros(1, 3),)), folder / "actor.pt2")
    return [f"file={folder}/actor.pt2", "allow_pickle=true", "output=clip"]


def stable_baselines3(folder, request):
    from stable_baselines3 import PPO

    PPO("MlpPolicy", "Pendulum-v1").save(folder / "model.zip")
    return [f"file={folder}/model.zip", "allow_pickle=true"]


def rllib_checkpoint(folder, request):
    request.getfixturevalue("cluster")
    from ray.rllib.algorithms.ppo import PPOConfig

    with mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(folder)):
        algorithm = PPOConfig().environment("Pendulum-v1").env_runners(num_env_runners=0).build_algo()
    algorithm.save_to_path(folder / "checkpoint")
    algorithm.stop()
    return [f"file={folder}/checkpoint", "allow_pickle=true"]


IMPORTED = {write.__name__: write for write in (python, torch_export, stable_baselines3, rllib_checkpoint)}
PLUGINS = [
    pytest.param(cls, id=f"{kind}-{name}", marks=[pytest.mark.slow] if name == "rllib" else [])
    for kind in EXAMINERS
    for name, (cls, *_) in sorted(registry.catalogue().of_kind(kind).items())
    if cls.__module__.startswith("shieldbench_plugins")
]


@pytest.mark.parametrize("cls", PLUGINS)
def test_a_built_in_keeps_its_contract(cls, tmp_path, request):
    small = [f"{name}={value}" for name, value in SMALL.items() if cls.stored and name in cls.model_fields]
    if {"steps", "warmup"} <= cls.model_fields.keys():  # it needs Ray, and would start a cluster of its own
        request.getfixturevalue("cluster")
    if cls.plugin_name in IMPORTED:
        suite = tmp_path / "suite.yaml"
        suite.write_text(ENVIRONMENT)
        exam = sb.check(cls, IMPORTED[cls.plugin_name](tmp_path, request), suite=suite)
    else:
        suite = "robots" if cls.plugin_name in ON_A_ROBOT else None
        exam = sb.check(cls, small + REQUIRED.get(cls.plugin_name, []), suite=suite)
    assert not exam.faults, str(exam)
    assert {"seeding", "save/load"} <= exam.topics
