"""Which controller a robot gets."""

import mujoco
import numpy as np

from shieldbench import Physics
from shieldbench_plugins.policies.robots._arm import ArmController
from shieldbench_plugins.policies.robots._control import Controller, Errand
from shieldbench_plugins.policies.robots._multirotor import MultirotorController
from shieldbench_plugins.policies.robots.plugin import GoTo
from shieldbench_plugins.tasks.mujoco._forward import without_contacts
from shieldbench_plugins.tasks.mujoco._robot import Robot
from shieldbench_plugins.tasks.mujoco.anatomy import find_point


def controller_for(robot: Robot, goal: GoTo | None, physics: Physics) -> Controller:
    """A multirotor's if actuators push a free body at its sites, and otherwise an arm's.

    Args:
        robot: To drive.
        goal: None to stop.
        physics: Factors on the robot's model.
    """
    if not robot.can_be_watched:
        raise ValueError("the actions of an id from another package may not be its model's controls")
    model = without_contacts(robot.model)
    for name, values in robot.factors(physics).items():
        getattr(model, name)[:] = values
    mujoco.mj_setConst(model, mujoco.MjData(model))
    errand = _errand(model, goal) if goal else None
    at_sites = np.flatnonzero(model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_SITE))
    links = model.body_weldid[model.site_bodyid[model.actuator_trnid[at_sites, 0]]]
    rotors = at_sites[np.isin(links, model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)])]
    return MultirotorController(robot, model, rotors, errand) if len(rotors) else ArmController(robot, model, errand)


def _errand(model: mujoco.MjModel, goal: GoTo) -> Errand:
    target = find_point(model, goal.target) if isinstance(goal.target, str) else np.array(goal.target)
    return Errand(find_point(model, goal.site), target, goal.speed, goal.gain)
