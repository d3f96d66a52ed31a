"""Small MJCF scenes as tasks."""

from importlib import resources

import numpy as np

from shieldbench_plugins.tasks.mujoco.plugin import Mujoco

MODELS = resources.files("shieldbench_suites") / "models"
GHOST = 'contype="0" conaffinity="0"'
PUCK = """<body name="puck"><joint name="x" type="slide" axis="1 0 0" {joint}/>
<geom name="puck" size=".1" mass="1"/><site name="nose" pos=".2 0 0"/></body>"""
DRIVE = '<motor joint="x" ctrlrange="-100 100"/>'


def scene(folder, world, actuators=DRIVE, top="", **parameters):
    path = folder / "scene.xml"
    path.write_text(
        f"""<mujoco><compiler angle="radian"/>{top}<worldbody>{world}</worldbody>
        <actuator>{actuators}</actuator></mujoco>"""
    )
    return Mujoco(file=path, **{"rewards": {}, "start_noise": 0} | parameters)


def puck(folder, world, limits, joint="", **parameters):
    """A ball of 1 kg and radius 0.1 on a rail along x. Its state begins with its position and velocity."""
    return scene(folder, PUCK.format(joint=joint) + world, limits=limits, **parameters)


def starts(task, n=1):
    return task.start(np.random.default_rng(0), n)


def coast(task, x):
    return task.step(x, np.zeros((len(x), task.actions.size)), task.physics)
