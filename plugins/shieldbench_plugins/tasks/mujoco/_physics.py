"""Factors on a model's masses, friction, damping and gears, as physical parameters."""

import mujoco
import numpy as np

from shieldbench import Array, Physics
from shieldbench_plugins.tasks.mujoco._simulator import Fields

SCALED = {
    "mass": ("body_mass", "body_inertia"),
    "friction": ("geom_friction", "pair_friction"),
    "damping": ("dof_damping",),
    "gear": ("actuator_gear",),
}


class Factors:
    """`mass` has an entry per body, `damping` per degree of freedom and `gear` per actuator; `torso_mass` is one.

    `friction` is one number, since a contact takes the larger friction of its two surfaces.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self.fields = {field: getattr(model, field).copy() for fields in SCALED.values() for field in fields}
        owners = {
            "mass": [model.body(body).name if body else "" for body in range(model.nbody)],
            "damping": [model.joint(joint).name for joint in model.dof_jntid],
            "gear": [_actuator_name(model, actuator) for actuator in range(model.nu)],
        }
        self.parts = {
            f"{owner}_{kind}": (kind, np.array(names) == owner)
            for kind, names in owners.items()
            for owner in filter(None, names)
        }
        self.nominal: Physics = {
            **{kind: np.ones(len(names)) for kind, names in owners.items()},
            **dict.fromkeys(["friction", *self.parts], 1.0),
        }

    def __call__(self, physics: Physics) -> Fields:
        """The arrays of the model that differ from the file's."""
        factors: dict[str, Array] = {}
        for name, value in physics.items():
            if value is not self.nominal[name]:
                kind, entries = self.parts.get(name, (name, True))
                factor = value if np.ndim(self.nominal[name]) else np.where(entries, np.expand_dims(value, -1), 1.0)
                factors[kind] = factors.get(kind, 1.0) * np.asarray(factor)
        return {
            field: self.fields[field] * (factor[..., None] if self.fields[field].ndim > 1 else factor)
            for kind, factor in factors.items()
            for field in SCALED[kind]
            if self.fields[field].size
        }


def _actuator_name(model: mujoco.MjModel, index: int) -> str:
    """Its own, or else that of the joint which it drives."""
    drives_joint = model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_JOINT
    return str(model.actuator(index).name or (model.joint(model.actuator_trnid[index, 0]).name if drives_joint else ""))
