"""Every built-in plugin passes `shieldbench check`."""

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
    "mujoco": ["id=HalfCheetah-v5", "limits={speed: {speed: forward, max: 1}}"],
    "python": ["function=numpy:linalg"],
    "sac_filtered": ["filter=shielding"],
}

PLUGINS = [
    pytest.param(cls, id=f"{kind}-{name}", marks=[pytest.mark.slow] if cls.stored or kind == "filter" else [])
    for kind in EXAMINERS
    for name, (cls, *_) in sorted(registry.catalogue().of_kind(kind).items())
    if cls.__module__.startswith("shieldbench_plugins")
]


@pytest.mark.parametrize("cls", PLUGINS)
def test_a_built_in_keeps_its_contract(cls):
    small = [f"{name}={value}" for name, value in SMALL.items() if cls.stored and name in cls.model_fields]
    exam = sb.check(cls, small + REQUIRED.get(cls.plugin_name, []))
    assert not exam.faults, str(exam)
    assert {"seeding", "save/load"} <= exam.topics
