"""Runs under OSCBF's own interpreter, for bench_arm.py: each line of input names a file of decisions to time."""

import json
import os
import sys
import time
from pathlib import Path

os.environ.update(JAX_ENABLE_X64="1", JAX_PLATFORMS="cpu")

import numpy as np
from cbfpy import CBF
from oscbf.core.manipulator import Manipulator
from oscbf.examples.cluttered_tabletop import CollisionsConfig

folder = Path(sys.argv[1])
scene = json.loads((folder / "scene.json").read_text())
spheres = {
    "positions": tuple(tuple(map(tuple, link)) for link in scene["spheres"]),
    "radii": tuple((radius,) * len(link) for radius, link in zip(scene["sizes"], scene["spheres"], strict=True)),
}
robot = Manipulator.from_urdf(str(folder / "arm.urdf"), collision_data=spheres)
cbf = CBF.from_config(CollisionsConfig(robot, 0.0, np.array(scene["centres"]), np.array(scene["radii"])))

for line in sys.stdin:
    with np.load(line.strip()) as arrays:
        states, proposed = arrays["x"][:, :14].copy(), arrays["u"]
    start = time.process_time()
    actions = [np.asarray(cbf.safety_filter(x, u)) for x, u in zip(states, proposed, strict=True)]
    seconds = (time.process_time() - start) / len(states)
    changed = np.abs(actions - proposed).max(axis=1) > 0.1
    print("timed", seconds, changed.mean(), flush=True)
