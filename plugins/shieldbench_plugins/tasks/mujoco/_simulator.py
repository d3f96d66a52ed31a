"""Any MuJoCo model as a pure function of its state, on the batch API."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import mujoco
import numpy as np
from mujoco.batch import Batch

from shieldbench import Array

Fields = Mapping[str, Array]
"""Replacements for arrays of the model, by MuJoCo's names; with one more leading axis, a row per state."""

INTEGRATION = mujoco.mjtState.mjSTATE_INTEGRATION
CONTROLS_AND_PLACES = int(mujoco.mjtState.mjSTATE_CTRL) | int(mujoco.mjtState.mjSTATE_MOCAP_POS)
PHYSICAL = ("QPOS", "QVEL", "ACT")
"""Components of MuJoCo's state go by their names in `mjtState`."""
DIVERGED = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADCTRL) + 1)
FULL = slice(int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL) + 1)
ENOUGH_ITERATIONS = 20
FEWEST_SLOTS = 128
IMAGE = (368, 480)

_config = mujoco.MjLogConfig.get()
_config.logto_file = False  # or every warning leaves a file in the current folder
_config.set()


class BuffersFull(RuntimeError):
    """MuJoCo itself only counts a warning, and steps on without some contacts or constraints."""

    def __init__(self) -> None:
        super().__init__("MuJoCo's buffers are full, so it would drop contacts; give the model more <size memory>")


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without MuJoCo's warnings, which Gymnasium's own models set off."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)


def never_restart(model: mujoco.MjModel) -> None:
    """By default a diverged simulation silently restarts from rest, which would look safe."""
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET


def integration_state(model: mujoco.MjModel, data: mujoco.MjData) -> Array:
    """All that MuJoCo's next step depends on, as one vector."""
    state = np.empty(mujoco.mj_stateSize(model, INTEGRATION))
    mujoco.mj_getState(model, data, state, INTEGRATION)
    return state


def component_entries(model: mujoco.MjModel) -> dict[str, Array]:
    """The indices of each component in the integration state."""
    entries = {}
    for bit in range(int(mujoco.mjtState.mjNSTATE)):
        name = mujoco.mjtState(1 << bit).name.removeprefix("mjSTATE_")
        entries[name] = mujoco.mj_stateSize(model, (1 << bit) - 1) + np.arange(mujoco.mj_stateSize(model, 1 << bit))
    return entries


def engine_memory(model: mujoco.MjModel) -> set[str]:
    """The components beyond qpos, qvel and act that `mj_step` both changes and depends on."""
    memory = {"HISTORY", "PLUGIN", "PLASTIC"}
    if model.nhistory or model.npluginstate or (model.actuator_plugin >= 0).any():
        memory.add("TIME")
    option = model.opt
    solver_converges = (
        option.solver == mujoco.mjtSolver.mjSOL_NEWTON
        and min(option.iterations, option.ls_iterations) >= ENOUGH_ITERATIONS
        and option.tolerance <= 1e-8
    )
    if not (solver_converges or option.disableflags & mujoco.mjtDisableBit.mjDSBL_WARMSTART):
        memory.add("WARMSTART")
    return memory


class BatchSimulator:
    """A state is qpos, qvel and act, then the components in `memory`, then the positions that `place` adds.

    A row that diverges becomes NaN.

    Args:
        model: Becomes the simulator's own.
        substeps: MuJoCo's steps per action.
        memory: The further components that change from step to step.
        rest: Gives all other components, such as the places of mocap bodies.
    """

    def __init__(self, model: mujoco.MjModel, substeps: int, memory: Collection[str], rest: mujoco.MjData) -> None:
        if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP:
            raise ValueError('no state of MuJoCo records which bodies sleep; remove <flag sleep="enable"/>')
        if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_IPC or model.flex_ipc.any():
            raise ValueError("no state of MuJoCo records the multipliers of IPC contacts; turn ipc off")
        never_restart(model)
        self.model = model
        self.substeps = substeps
        self.period = float(model.opt.timestep * substeps)
        entries = component_entries(model)
        self.memory = [name for name in entries if name in memory and len(entries[name])]
        self.entries = np.concatenate([entries[name] for name in (*PHYSICAL, *self.memory)])
        """Of the integration state, one for each axis."""
        self.size = len(self.entries)
        self.physical_size = int(model.nq + model.nv + model.na)
        self.rest = integration_state(model, rest)
        self.rest[entries["WARMSTART"]] = 0
        self.data = mujoco.MjData(model)
        """For kinematics and pictures."""
        self.write(self.data, self.rest[self.entries])
        self._slots: dict[tuple[tuple[str, int], ...], _Slots] = {}

    def place(self, mocap: Array) -> None:
        """Before the first step: add the positions of these mocap bodies, (k,), to the state."""
        positions = component_entries(self.model)["MOCAP_POS"].reshape(-1, 3)
        self.entries = np.append(self.entries, positions[mocap])
        self.size = len(self.entries)

    def read(self, data: mujoco.MjData) -> Array:
        """The state, (state,), of a simulation of this model."""
        state = np.empty(len(self.rest))
        mujoco.mj_getState(self.model, data, state, int(INTEGRATION))
        return np.asarray(state[self.entries])

    def write(self, data: mujoco.MjData, x: Array) -> None:
        """Set a simulation of this model to one state; further axes of x are ignored."""
        state = self.rest.copy()
        state[self.entries] = x[: self.size]
        mujoco.mj_setState(self.model, data, state, INTEGRATION)

    def step(self, x: Array, u: Array, fields: Fields, tracked: int | None = None) -> Array:
        """The next states, (n, state).

        Args:
            x: (n, state); further axes are ignored.
            u: (n, action)
            fields: Changes to the model.
            tracked: A body. Two more columns then give its x and y as MuJoCo last computed them during the step.
        """
        slots = self._slots_for(fields, len(x))
        positions = None if tracked is None else slots.batch.bind("xpos")[: len(x), tracked, :2]
        x_next = slots.step(x[:, : self.size], u, fields)
        return x_next if positions is None else np.hstack([x_next, positions])

    def watch(
        self, x: Array, u: Array, fields: Fields, records: Sequence[str], places: Array | None = None
    ) -> tuple[Array, dict[str, Array]]:
        """As `step`, and also some arrays of `MjData` after each of MuJoCo's steps, (n, substeps, ...).

        Args:
            x: (n, state); further axes are ignored.
            u: (n, action)
            fields: Changes to the model.
            records: The names of the arrays. Those that MuJoCo derives from the state lag one of its steps behind.
            places: The positions of all mocap bodies before each of MuJoCo's steps, (n, substeps, mocap, 3).
        """
        return self._slots_for(fields, len(x)).watch(x[:, : self.size], u, fields, records, places)

    def _slots_for(self, fields: Fields, n: int) -> _Slots:
        """Filters alternate between the mean model and a sample, so each gets its own slots."""
        kind = tuple((name, values.ndim) for name, values in fields.items())
        if kind not in self._slots or n > len(self._slots[kind].ids):
            self._slots[kind] = _Slots(self, max(n, FEWEST_SLOTS), fields)
        return self._slots[kind]

    @cached_property
    def _quaternion_axes(self) -> Array:
        """(quaternions, 4)"""
        addresses = self.model.jnt_qposadr
        free = addresses[self.model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)] + 3
        ball = addresses[self.model.jnt_type == int(mujoco.mjtJoint.mjJNT_BALL)]
        return np.asarray(np.concatenate([free, ball])[:, None] + np.arange(4))

    def normalized(self, x: Array) -> Array:
        """The states, (n, state), with quaternions of length 1."""
        if not len(self._quaternion_axes):
            return x
        quaternions = x[:, self._quaternion_axes]
        quaternions[~quaternions.any(axis=-1), 0] = 1  # as MuJoCo reads a zero
        x = x.copy()
        x[:, self._quaternion_axes] = quaternions / np.linalg.norm(quaternions, axis=-1, keepdims=True)
        return x

    def frames(self, x: Array, kind: str, index: int) -> tuple[Array, Array]:
        """The position and the z axis, (n, 3) each, of the "body" or "site" with this index in each state."""
        prefix = "site_" if kind == "site" else ""
        position = getattr(self.data, prefix + "xpos")[index]
        z_axis = getattr(self.data, prefix + "xmat")[index, 2::3]
        qpos = self.data.qpos
        positions = np.empty((len(x), 3))
        z_axes = np.empty((len(x), 3))
        for row, state in enumerate(x):
            if self.size > self.physical_size:
                self.write(self.data, state)
            else:
                qpos[:] = state[: len(qpos)]
            mujoco.mj_kinematics(self.model, self.data)
            positions[row] = position
            z_axes[row] = z_axis
        return positions, z_axes

    @cached_property
    def _renderer(self) -> mujoco.Renderer:
        self.model.vis.global_.offheight, self.model.vis.global_.offwidth = IMAGE
        try:
            return mujoco.Renderer(self.model, *IMAGE)
        except mujoco.FatalError as error:
            raise RuntimeError("MuJoCo cannot draw; without a display, set MUJOCO_GL to osmesa or egl") from error

    def _following_camera(self) -> mujoco.MjvCamera:
        camera = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(self.model, camera)
        camera.lookat = self.data.subtree_com[0]
        return camera

    def render(self, x: Array) -> Array:
        """As `Task.render`."""
        self.write(self.data, x)
        mujoco.mj_fwdPosition(self.model, self.data)
        self._renderer.update_scene(self.data, 0 if self.model.ncam else self._following_camera())
        return np.asarray(self._renderer.render())


class _Slots:
    """A batch of simulations. New model fields cost almost half a step, so each keeps its last ones."""

    def __init__(self, simulator: BatchSimulator, count: int, fields: Iterable[str]) -> None:
        self.batch = Batch(simulator.model, count, nthread=1)
        self.ids = np.arange(count)
        self.substeps = simulator.substeps
        self.rest = simulator.rest
        first = int(simulator.entries[0])
        is_physical = simulator.size == simulator.physical_size
        self.entries = slice(first, first + simulator.size) if is_physical else simulator.entries
        self.fields = {name: self.batch.expand(name) for name in fields}
        self.state = self.batch.state
        self.ctrl = self.batch.bind("ctrl")
        self.warnings = self.batch.warning[:, :, 1]

    def _set_fields(self, fields: Fields, n: int) -> None:
        changes = [self.fields[name][:n] != values for name, values in fields.items()]
        if not any(map(np.count_nonzero, changes)):
            return
        for name, values in fields.items():
            self.fields[name][:n] = values
        stale = np.hstack([changed.reshape(n, -1) for changed in changes]).any(axis=1)
        self.batch.set_const(np.flatnonzero(stale))

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        if not len(x):
            return x.copy()
        self._load(x, u, fields)
        self.batch.step(self.ids[: len(x)], self.substeps)
        return self._unload(len(x))

    def watch(
        self, x: Array, u: Array, fields: Fields, records: Sequence[str], places: Array | None
    ) -> tuple[Array, dict[str, Array]]:
        n = len(x)
        self._load(x, u, fields)
        inputs = None
        if places is not None:
            held = u[:, None].repeat(self.substeps, axis=1)
            inputs = np.concatenate([held, places.reshape(n, self.substeps, 3 * places.shape[2])], axis=2)
        recorded = self.batch.rollout(self.substeps, inputs, CONTROLS_AND_PLACES, records, self.ids[:n])
        stopped = self.warnings[:n].any(axis=1)  # any warning ends a rollout
        x_next = self._unload(n)
        x_next[stopped] = np.nan
        return x_next, recorded

    def _load(self, x: Array, u: Array, fields: Fields) -> None:
        n = len(x)
        self._set_fields(fields, n)
        self.state[:n] = self.rest
        self.state[:n, self.entries] = x
        self.ctrl[:n] = u

    def _unload(self, n: int) -> Array:
        x_next: Array = self.state[:n, self.entries].copy()
        if np.count_nonzero(self.warnings[:n]):
            warnings = self.warnings[:n].copy()
            self.warnings[:n] = 0
            x_next[diverged(warnings)] = np.nan
        return x_next


def diverged(warnings: Array) -> Array:
    """Which simulations diverged, from MuJoCo's counts of warnings, (..., warning). Full buffers raise an error."""
    lost = warnings[..., DIVERGED].any(axis=-1)
    if (warnings[..., FULL].any(axis=-1) & ~lost).any():
        raise BuffersFull
    return np.asarray(lost)
