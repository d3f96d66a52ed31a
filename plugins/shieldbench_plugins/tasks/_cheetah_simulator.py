"""Gymnasium's Half-Cheetah on MuJoCo's batch API."""

import functools
from importlib import resources

import mujoco
import numpy as np
from mujoco.batch import Batch

from shieldbench import Array

SUBSTEPS = 5
TOTAL_MASS = 14


@functools.cache
def model() -> mujoco.MjModel:
    xml = (resources.files("gymnasium") / "envs/mujoco/assets/half_cheetah.xml").read_text()
    # MuJoCo deprecates this attribute, and says so in a log file in the current folder.
    cheetah = mujoco.MjModel.from_xml_string(xml.replace(f'settotalmass="{TOTAL_MASS}"', ""))
    mujoco.mj_setTotalmass(cheetah, TOTAL_MASS)
    mujoco.mj_setConst(cheetah, mujoco.MjData(cheetah))
    # By default a diverged simulation silently restarts from rest, which would look safe.
    cheetah.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET
    return cheetah


class Simulator:
    """Steps any number of states. New masses cost almost half a step, so each slot keeps its last ones."""

    def __init__(self) -> None:
        self._allocate(128)

    def _allocate(self, slots: int) -> None:
        batch = self.batch = Batch(model(), slots, nthread=1)
        self.masses = batch.expand("body_mass")[:, 1:]  # body 0 is the world
        self.qpos, self.qvel, self.ctrl, self.warm_start = map(batch.bind, ("qpos", "qvel", "ctrl", "qacc_warmstart"))

    def step(self, x: Array, u: Array, masses: Array) -> Array:
        n = len(x)
        if n > self.batch.nsim:
            self._allocate(n)
        stale = np.flatnonzero((self.masses[:n] != masses).any(axis=1))
        if len(stale):
            self.masses[:n] = masses
            self.batch.set_const(stale)
        self.qpos[:n], self.qvel[:n], self.ctrl[:n] = x[:, :9], x[:, 9:], u
        self.warm_start[:n] = 0  # makes the step a pure function of the state
        self.batch.step(np.arange(n), SUBSTEPS)
        return np.concatenate([self.qpos[:n], self.qvel[:n]], axis=1)


@functools.cache
def simulator(masses_vary: bool) -> Simulator:
    """Filters alternate between the mean model and a sample, so each gets its own slots."""
    return Simulator()
