"""Any MuJoCo model as a pure function of its state, on the batch API."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

import mujoco
import numpy as np
from mujoco.batch import Batch

from shieldbench import Array

Fields = Mapping[str, Array]
"""Replacements for arrays of the model, by MuJoCo's names; with one more leading axis, a row per state."""
DIVERGED = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)
IMAGE = (368, 480)

_config = mujoco.MjLogConfig.get()
_config.logto_file = False  # or every warning leaves a file in the current folder
_config.set()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without MuJoCo's warnings, which Gymnasium's own models set off."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)


class Simulator:
    """A state is qpos, qvel and act. A row that diverges becomes NaN."""

    def __init__(self, model: mujoco.MjModel, substeps: int) -> None:
        if model.nhistory or model.npluginstate:
            raise ValueError("models with delays or stateful plugins are not supported")
        # By default a diverged simulation silently restarts from rest, which would look safe.
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET
        self.model, self.data, self.substeps = model, mujoco.MjData(model), substeps
        self.size, self.period = model.nq + model.nv + model.na, model.opt.timestep * substeps
        self._slots: dict[tuple[tuple[str, int], ...], _Slots] = {}

    def step(self, x: Array, u: Array, fields: Fields, tracked: int | None = None) -> Array:
        """With a `tracked` body, two more columns give its x and y as MuJoCo last computed them during the step."""
        # Filters alternate between the mean model and a sample, so each gets its own slots.
        kind = tuple((name, values.ndim) for name, values in fields.items())
        if kind not in self._slots or len(x) > len(self._slots[kind].ids):
            self._slots[kind] = _Slots(self.model, max(len(x), 128), fields)
        slots = self._slots[kind]
        positions = None if tracked is None else slots.batch.bind("xpos")[: len(x), tracked, :2]
        x_next = slots.step(x[:, : self.size], u, fields, self.substeps)
        return x_next if positions is None else np.hstack([x_next, positions])

    def frames(self, x: Array, kind: str, index: int) -> tuple[Array, Array]:
        """The position and the z axis of a body or site, (n, 3) each."""
        prefix = "site_" if kind == "site" else ""
        position, rotation = (getattr(self.data, prefix + name)[index] for name in ("xpos", "xmat"))
        qpos, frames = self.data.qpos, np.empty((2, len(x), 3))
        for row, state in enumerate(x[:, : self.model.nq]):
            qpos[:] = state
            mujoco.mj_kinematics(self.model, self.data)
            frames[0, row], frames[1, row] = position, rotation[2::3]
        return frames[0], frames[1]

    @cached_property
    def _renderer(self) -> mujoco.Renderer:
        self.model.vis.global_.offheight, self.model.vis.global_.offwidth = IMAGE
        try:
            return mujoco.Renderer(self.model, *IMAGE)
        except mujoco.FatalError as error:
            raise RuntimeError("MuJoCo cannot draw; without a display, set MUJOCO_GL to osmesa or egl") from error

    def _follower(self) -> mujoco.MjvCamera:
        camera = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(self.model, camera)
        camera.lookat = self.data.subtree_com[0]
        return camera

    def render(self, x: Array) -> Array:
        self.data.qpos[:] = x[: self.model.nq]
        mujoco.mj_fwdPosition(self.model, self.data)
        self._renderer.update_scene(self.data, 0 if self.model.ncam else self._follower())
        return np.asarray(self._renderer.render())


class _Slots:
    """New model fields cost almost half a step, so each simulation keeps its last ones."""

    def __init__(self, model: mujoco.MjModel, count: int, fields: Iterable[str]) -> None:
        batch = self.batch = Batch(model, count, nthread=1)
        self.ids, self.held = np.arange(count), {name: batch.expand(name) for name in fields}
        self.state, self.rest, self.ctrl = batch.state, batch.state[0].copy(), batch.bind("ctrl")
        self.physical = batch.state[:, 1 : 1 + model.nq + model.nv + model.na]  # after the time
        self.divergences = batch.warning[:, DIVERGED, 1]

    def _adopt(self, fields: Fields, n: int) -> None:
        stale = [(self.held[name][:n] != values).reshape(n, -1) for name, values in fields.items()]
        if any(map(np.count_nonzero, stale)):
            for name, values in fields.items():
                self.held[name][:n] = values
            self.batch.set_const(np.flatnonzero(np.hstack(stale).any(axis=1)))

    def step(self, x: Array, u: Array, fields: Fields, substeps: int) -> Array:
        if not (n := len(x)):
            return x.copy()
        self._adopt(fields, n)
        self.state[:n] = self.rest  # without a warm start, the step is a pure function of the state
        self.physical[:n], self.ctrl[:n] = x, u
        self.batch.step(self.ids[:n], substeps)
        x_next: Array = self.physical[:n].copy()
        if np.count_nonzero(self.divergences[:n]):
            x_next[self.divergences[:n].any(axis=1)], self.divergences[:n] = np.nan, 0
        return x_next
