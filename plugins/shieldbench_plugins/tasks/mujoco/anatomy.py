"""The parts of a compiled model: by name, and by their place in its tree of bodies."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shieldbench import Array, choices

if TYPE_CHECKING:
    from mujoco import MjModel

SLIDE = 2
SLIDE_AND_HINGE = (SLIDE, 3)
"""In `mjtJoint`."""
ON_JOINT = (0, 1)
"""In `mjtTrn`."""
POSITION_ARRAYS = {"body": "xpos", "site": "site_xpos", "geom": "geom_xpos"}
"""In `MjData`."""
JOINTS_ABOVE_A_FINGER = 3
NEAR_A_STOP = 0.02
"""As a share of the joint's range."""


class Shape(NamedTuple):
    """A "geom", or the point at which a "site" or a "body" is. `body` is the one that carries it."""

    kind: str
    index: int  # type: ignore[assignment]
    body: int


def names_of(model: MjModel, kind: str) -> list[str]:
    """Of each "joint", "body", "geom", "site", "sensor" or "key"; empty where it has none."""
    count = getattr(model, "njnt" if kind == "joint" else f"n{kind}")
    return [getattr(model, kind)(index).name for index in range(count)]


def find_index(model: MjModel, kind: str, name: str) -> int:
    """Of the part of this kind, as in `names_of`, that has this name."""
    names = names_of(model, kind)
    if not name or name not in names:
        raise ValueError(f"the robot has no {kind} '{name}'; {choices(name, filter(None, names))}")
    return names.index(name)


def find_part(model: MjModel, name: str, kinds: tuple[str, ...]) -> Shape:
    """The geom, site or body with this name, which may begin with its kind: `site:tool`.

    Args:
        model: Has it.
        name: If several parts of one body share it, the first of the `kinds` counts.
        kinds: "geom", "site" and "body" in some order.
    """
    prefix, _, rest = name.partition(":")
    if prefix in kinds:
        return _shape(model, prefix, find_index(model, prefix, rest))
    names = {kind: names_of(model, kind) for kind in kinds}
    found = [_shape(model, kind, names[kind].index(name)) for kind in kinds if name and name in names[kind]]
    if not found:
        known = dict.fromkeys(known for kind in kinds for known in names[kind] if known)
        raise ValueError(f"the robot has no geom, site or body '{name}'; {choices(name, known)}")
    if len({shape.body for shape in found}) > 1:
        spellings = " or ".join(f"'{shape.kind}:{name}'" for shape in found)
        raise ValueError(f"several parts are called '{name}'; write {spellings}")
    return found[0]


def find_point(model: MjModel, name: str) -> Shape:
    """As `find_part`, for a part that stands for its position alone."""
    return find_part(model, name, ("site", "body", "geom"))


def _shape(model: MjModel, kind: str, index: int) -> Shape:
    return Shape(kind, index, index if kind == "body" else int(getattr(model, f"{kind}_bodyid")[index]))


def describe(model: MjModel, shape: Shape) -> str:
    """Its name, or else its body's."""
    name = getattr(model, shape.kind)(shape.index).name
    return f"'{name}'" if name else f"a {shape.kind} of '{model.body(shape.body).name or shape.body}'"


def lineage(model: MjModel, body: int) -> list[int]:
    """A body and all above it, up to the world."""
    bodies = [int(body)]
    while bodies[-1]:
        bodies.append(int(model.body_parentid[bodies[-1]]))
    return bodies


def shapes_of(model: MjModel, name: str) -> list[Shape]:
    """What a name stands for in a distance. A body is its geoms and all below it, or without any, its origin."""
    part = find_part(model, name, ("body", "geom", "site"))
    if part.kind != "body":
        return [part]
    collides = (model.geom_contype != 0) | (model.geom_conaffinity != 0)
    collides[model.pair_geom1] = True
    collides[model.pair_geom2] = True
    counts = collides | ~np.isin(model.geom_bodyid, model.geom_bodyid[collides])
    below = [body for body in range(model.nbody) if part.body in lineage(model, body)]
    geoms = np.flatnonzero(counts & np.isin(model.geom_bodyid, below))
    return [_shape(model, "geom", geom) for geom in geoms.tolist()] or [part]


def ranged_joints(model: MjModel) -> Array:
    """The hinges and slides that have a range."""
    return np.flatnonzero(np.isin(model.jnt_type, SLIDE_AND_HINGE) & model.jnt_limited.astype(bool))


def finger_joints(model: MjModel) -> Array:
    """Which joints may be a gripper's, (joints,): far out on a limb, and either its last or without an actuator."""
    driven = model.actuator_trnid[np.isin(model.actuator_trntype, ON_JOINT), 0]
    above = [np.isin(model.jnt_bodyid, lineage(model, body)[1:]) for body in model.jnt_bodyid]
    is_above = np.reshape(above, (model.njnt, model.njnt))
    is_last = ~is_above.any(axis=0)
    is_passive = ~np.isin(np.arange(model.njnt), driven)
    return np.asarray((is_above.sum(axis=1) >= JOINTS_ABOVE_A_FINGER) & (is_last | is_passive))


def gripper_joints(model: MjModel, qpos: Array) -> Array:
    """The `finger_joints` with a range that slide, or that rest on a stop in this pose. They often meet one."""
    joints = ranged_joints(model)
    low, high = model.jnt_range[joints].T
    position = qpos[model.jnt_qposadr[joints]]
    gap = np.minimum(position - low, high - position)
    rests = np.abs(gap) <= NEAR_A_STOP * (high - low)
    return np.asarray(joints[finger_joints(model)[joints] & (rests | (model.jnt_type[joints] == SLIDE))])
