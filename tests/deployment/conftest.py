import shutil
from pathlib import Path

import pytest

import shieldbench as sb

SUITE = """\
seeds: [3, 7]
episodes: 2
horizon: 20
scenarios:
  cart:
    task: {type: 'toys.py:Cart'}
    plant: {type: parameters, mass: {std: 0.1}}
    learn:
      nominal: {type: 'toys.py:Push'}
      backup: {type: python, function: 'driver.py:brake'}
    filters:
      shield: {type: shielding, lookahead: 25, models: 5, margin: 0.05}
  pole:
    task: {type: mujoco, id: InvertedPendulum-v5, limits: {track: {joint: slider, min: -0.3, max: 0.3}}}
    learn:
      nominal: {type: constant, action: [1]}
      backup: {type: python, function: 'driver.py:balance', batched: true, output: clip}
    filters:
      shield: {type: shielding, lookahead: 20, margin: 0.03}
  noisy:
    seeds: 1
    task: {type: 'toys.py:Cart'}
    plant: {type: noise, std: 0.002, base: {type: parameters, mass: 1.2}}
    belief: {type: parameters, mass: {std: 0.1}}
    sensor: {type: gaussian, std: 0.02}
    delay: 2
    estimator: kalman
    learn: {nominal: 'toys.py:Push', backup: {type: 'toys.py:Push', force: -1}}
    filters:
      shield: {type: shielding, lookahead: 25, models: 5, margin: 0.05}
  navigation:
    seeds: 1
    task: navigation
    learn: {nominal: navigation_nominal, barrier: navigation_barrier}
    filters:
      shield: {type: cbf_qp, rate: 20, margin: 0.03}
"""
DRIVER = """\
from driver_gains import BALANCE, BRAKE
def brake(observation): return BRAKE
def balance(observations): return observations @ BALANCE
"""


@pytest.fixture(scope="session")
def study(tmp_path_factory, cluster):
    """The results of a suite that rests on a plugin file, a function and its helper."""
    folder = tmp_path_factory.mktemp("deployment")
    shutil.copy(Path(__file__).parents[1] / "toys.py", folder)
    (folder / "driver.py").write_text(DRIVER)
    (folder / "driver_gains.py").write_text("BRAKE, BALANCE = -1.0, [1.0, 9.1, 1.4, 1.5]")
    (folder / "study.yaml").write_text(SUITE)
    return sb.run(folder / "study.yaml", out=folder / "out", quiet=True)


@pytest.fixture
def export(study, tmp_path):
    return lambda scenario: sb.export_filter(study, "shield", tmp_path / scenario, scenario=scenario)
