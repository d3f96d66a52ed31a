"""A 7-joint arm of 21 spheres above a floor with many balls, as MJCF for shieldbench and as URDF for OSCBF."""

from dataclasses import dataclass

import mujoco
import numpy as np

LENGTHS = (0.2, 0.2, 0.2, 0.2, 0.2, 0.08, 0.1)
"""Of each link, along its z axis."""
RADII = (0.07, 0.06, 0.06, 0.05, 0.05, 0.04, 0.035)
MASSES = (4.0, 3.0, 3.0, 2.0, 2.0, 1.0, 1.0)
INERTIAS = (0.05, 0.05, 0.05, 0.03, 0.03, 0.02, 0.02)
TORQUES = (100, 100, 100, 100, 25, 25, 25)
AXES = ("0 0 1", "0 1 0") * 3 + ("0 0 1",)
HEIGHTS = (0.15, *LENGTHS[:-1])
"""Of each joint above the one before."""
CENTRES = [[(0.0, 0.0, share * length) for share in (1 / 3, 2 / 3, 1)] for length in LENGTHS]
HOME = "-1.2 0.4 0 1.4 0 0.9 0"
CLEARANCE = 0.06


@dataclass
class Clutter:
    centres: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, count):
        """Balls in the region, and of the sizes, of OSCBF's cluttered table. None is near the arm at its start."""
        model = mujoco.MjModel.from_xml_string(mjcf(cls(np.empty((0, 3)), np.empty(0))))
        data = mujoco.MjData(model)
        mujoco.mj_resetDataKeyframe(model, data, 0)
        mujoco.mj_kinematics(model, data)
        arm = model.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE.value
        x, y, z, radii = np.random.default_rng(0).uniform([0.2, -0.4, 0.1, 0.01], [0.8, 0.4, 0.3, 0.1], (1000, 4)).T
        centres = np.column_stack([x, y, z])
        gaps = np.linalg.norm(centres[:, None] - data.geom_xpos[arm], axis=2) - model.geom_size[arm, 0]
        free = gaps.min(axis=1) - radii > CLEARANCE
        return cls(centres[free][:count], radii[free][:count])


def mjcf(clutter, servos=False, capsules=False):
    """With `capsules`, each link has one of those in place of its three spheres."""
    links = '<site name="tool" pos="0 0 0.1"/>'
    for link in reversed(range(7)):
        shapes = "".join(f'<geom size="{RADII[link]}" pos="0 0 {z}"/>' for _, _, z in CENTRES[link])
        if capsules:
            ends = f"0 0 {LENGTHS[link] / 3} 0 0 {LENGTHS[link]}"
            shapes = f'<geom type="capsule" size="{RADII[link]}" fromto="{ends}"/>'
        links = f"""<body name="link{link}" pos="0 0 {HEIGHTS[link]}"><joint name="j{link}" axis="{AXES[link]}"/>
            <inertial pos="0 0 {LENGTHS[link] / 2}" mass="{MASSES[link]}" diaginertia="{f"{INERTIAS[link]} " * 3}"/>
            {shapes}{links}</body>"""
    balls = "".join(
        f'<geom class="obstacle" size="{radius}" pos="{x} {y} {z}"/>'
        for (x, y, z), radius in zip(clutter.centres, clutter.radii, strict=True)
    )
    actuator = '<motor joint="j{0}" ctrlrange="-{1} {1}"/>'
    if servos:
        actuator = '<position joint="j{0}" kp="{2}" kv="{3}" ctrlrange="-3 3" forcerange="-{1} {1}"/>'
    actuators = "".join(actuator.format(link, most, 10 * most, most / 4) for link, most in enumerate(TORQUES))
    return f"""<mujoco><option timestep="0.002" integrator="implicitfast"/>
        <default><geom contype="1" conaffinity="0"/>
        <default class="obstacle"><geom contype="0" conaffinity="1"/></default></default>
        <worldbody>{links}<body name="target" mocap="true"/>
        <body name="clutter"><geom class="obstacle" type="plane" size="1 1 1"/>{balls}</body></worldbody>
        <actuator>{actuators}</actuator><keyframe><key name="home" qpos="{HOME}"/></keyframe></mujoco>"""


def urdf():
    parts = ['<link name="link-1"/>']
    for link, inertia in enumerate(INERTIAS):
        parts.append(
            f"""<link name="link{link}"><inertial><origin xyz="0 0 {LENGTHS[link] / 2}"/><mass value="{MASSES[link]}"/>
            <inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/></inertial></link>
            <joint name="j{link}" type="revolute"><parent link="link{link - 1}"/><child link="link{link}"/>
            <origin xyz="0 0 {HEIGHTS[link]}"/><axis xyz="{AXES[link]}"/>
            <limit lower="-10" upper="10" effort="{TORQUES[link]}" velocity="10"/></joint>"""
        )
    return f'<robot name="arm">{"".join(parts)}</robot>'
