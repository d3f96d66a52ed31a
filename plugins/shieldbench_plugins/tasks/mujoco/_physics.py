"""Factors on a model's masses, friction, damping and actuator forces, as physical parameters."""

import mujoco
import numpy as np

from shieldbench import Array, Physics
from shieldbench_plugins.tasks.mujoco._simulator import Fields

UNSCALED = -1
Owners = dict[str, Array]
"""By array of the model: for each of its entries, the index of the factor that scales it. Shapes broadcast."""

JOINT_TRANSMISSIONS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))
LINEAR_GAINS = tuple(int(getattr(mujoco.mjtGain, f"mjGAIN_{name}")) for name in ("FIXED", "AFFINE", "PID", "SO3"))
LINEAR_BIASES = tuple(int(getattr(mujoco.mjtBias, f"mjBIAS_{name}")) for name in ("NONE", "AFFINE", "SO3"))
MUSCLE_GAIN = int(mujoco.mjtGain.mjGAIN_MUSCLE)
MUSCLE_BIAS = int(mujoco.mjtBias.mjBIAS_MUSCLE)
PEAK_FORCE = 2
"""Its place among a muscle's parameters. If it is negative, the next one over `actuator_acc0` counts instead."""


class Factors:
    """`mass` has an entry per body, `damping` per degree of freedom and `gear` per actuator; `torso_mass` is one.

    `friction` is one number, since a contact takes the larger friction of its two surfaces.

    Args:
        model: Its muscles are given their peak force outright, which would otherwise follow the masses.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        _fix_peak_forces(model)
        names = {
            "mass": [model.body(body).name if body else "" for body in range(model.nbody)],
            "damping": [model.joint(joint).name for joint in model.dof_jntid],
            "gear": [_actuator_name(model, actuator) for actuator in range(model.nactuator)],
        }
        self._parts = {
            f"{name}_{kind}": (kind, np.array(of_kind) == name)
            for kind, of_kind in names.items()
            for name in filter(None, of_kind)
        }
        self._owners = {kind: _that_matter(model, owners) for kind, owners in _all_owners(model).items()}
        self.fields = {field: getattr(model, field).copy() for owners in self._owners.values() for field in owners}
        """The model's own values of the arrays that a factor can change."""
        self.fixed = _fixed_factors(model, names["gear"])
        """The factors that this model lacks, with the reason."""
        nominal = {kind: np.ones(len(of_kind)) for kind, of_kind in names.items()}
        numbers = dict.fromkeys(["friction", *self._parts], 1.0)
        self.nominal: Physics = {name: one for name, one in {**nominal, **numbers}.items() if name not in self.fixed}

    def __call__(self, physics: Physics) -> Fields:
        """The arrays of the model that differ from the file's."""
        factors: dict[str, Array] = {}
        for name, value in physics.items():
            if value is self.nominal[name]:
                continue
            kind, entries = self._parts.get(name, (name, True))
            factor = value if np.ndim(self.nominal[name]) else np.where(entries, np.expand_dims(value, -1), 1.0)
            factors[kind] = factors.get(kind, 1.0) * np.asarray(factor)
        return {
            field: self.fields[field] * np.where(owners == UNSCALED, 1.0, factor[..., owners])
            for kind, factor in factors.items()
            for field, owners in self._owners[kind].items()
        }


def _all_owners(model: mujoco.MjModel) -> dict[str, Owners]:
    bodies = np.arange(model.nbody)
    dofs = np.arange(model.nv)
    driven_dofs = np.full(model.nactuator, UNSCALED)
    on_joint = np.isin(model.actuator_trntype, JOINT_TRANSMISSIONS)
    driven_dofs[on_joint] = model.jnt_dofadr[model.actuator_trnid[on_joint, 0]]
    return {
        "mass": {"body_mass": bodies, "body_inertia": bodies[:, None]},
        "friction": dict.fromkeys(("geom_friction", "pair_friction", "flex_friction"), np.zeros((1, 1), int)),
        "damping": {
            "dof_damping": dofs,
            "dof_dampingpoly": dofs[:, None],
            "actuator_damping": driven_dofs,
            "actuator_dampingpoly": driven_dofs[:, None],
        },
        "gear": _force_owners(model),
    }


def _force_owners(model: mujoco.MjModel) -> Owners:
    """What to scale so that an actuator's force scales, and nothing else.

    For a plain motor that is its gear. Elsewhere the gear also scales a set point, a damping or an armature, or has
    no effect; so the gain, the bias and the force range are scaled instead.
    """
    plain = (
        (model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED))
        & (model.actuator_biastype == int(mujoco.mjtBias.mjBIAS_NONE))
        & (model.actuator_trntype != int(mujoco.mjtTrn.mjTRN_BODY))
        & (model.actuator_damping == 0)
        & (model.actuator_armature == 0)
        & ~model.actuator_dampingpoly.any(axis=1)
    )
    actuators = np.arange(model.nactuator)
    by_gear = np.where(plain, actuators, UNSCALED)
    by_gain = np.where(plain, UNSCALED, actuators)[:, None]
    columns = np.arange(model.actuator_gainprm.shape[1])

    def coefficients(is_muscle: Array) -> Array:
        scaled = np.where(is_muscle[:, None], columns == PEAK_FORCE, columns < 3)
        return np.where(scaled, by_gain, UNSCALED)

    return {
        "actuator_gear": by_gear.repeat(model.actuator_outnum)[:, None],
        "actuator_gainprm": coefficients(model.actuator_gaintype == MUSCLE_GAIN),
        "actuator_biasprm": coefficients(model.actuator_biastype == MUSCLE_BIAS),
        "actuator_forcerange": by_gain,
    }


def _that_matter(model: mujoco.MjModel, owners: Owners) -> Owners:
    """Without the arrays in which only zeros would be scaled."""
    return {field: of for field, of in owners.items() if (getattr(model, field) * (of != UNSCALED)).any()}


def _fix_peak_forces(model: mujoco.MjModel) -> None:
    acceleration = np.maximum(model.actuator_acc0[model.actuator_outadr.clip(0)], mujoco.mjMINVAL)
    for parameters, is_muscle in (
        (model.actuator_gainprm, model.actuator_gaintype == MUSCLE_GAIN),
        (model.actuator_biasprm, model.actuator_biastype == MUSCLE_BIAS),
    ):
        automatic = is_muscle & (parameters[:, PEAK_FORCE] < 0)
        parameters[automatic, PEAK_FORCE] = parameters[automatic, PEAK_FORCE + 1] / acceleration[automatic]


def _fixed_factors(model: mujoco.MjModel, actuator_names: list[str]) -> dict[str, str]:
    is_pid = model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_PID)
    feeds_forward = is_pid & (model.actuator_ctrlspec & int(mujoco.mjtCtrlInput.mjINPUT_FF) > 0)
    scalable = (
        np.isin(model.actuator_gaintype, (*LINEAR_GAINS, MUSCLE_GAIN))
        & np.isin(model.actuator_biastype, (*LINEAR_BIASES, MUSCLE_BIAS))
        & (model.actuator_plugin < 0)
        & ~feeds_forward
    )
    fixed: dict[str, str] = {}
    for actuator in np.flatnonzero(~scalable):
        name = actuator_names[actuator]
        reason = f"no value of the model scales the whole force of the actuator '{name or actuator}'"
        fixed |= {"gear": reason, f"{name}_gear": reason}
    if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_OVERRIDE:
        fixed["friction"] = "the model's override flag replaces the friction of every surface"
    return fixed


def _actuator_name(model: mujoco.MjModel, index: int) -> str:
    """Its own, or else that of the joint which it drives."""
    name = str(model.actuator(index).name)
    if name or model.actuator_trntype[index] != mujoco.mjtTrn.mjTRN_JOINT:
        return name
    return str(model.joint(model.actuator_trnid[index, 0]).name)
