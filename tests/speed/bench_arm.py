"""`cbf_qp` on an arm in clutter: beside OSCBF, with more pairs of shapes, and exported into a MuJoCo loop.

OSCBF needs older versions of JAX and cbfpy. Set OSCBF_PYTHON to an interpreter that has it.
"""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
import sphere_arm
import yaml

import shieldbench as sb
from shieldbench_plugins.filters.barrier import CbfQp
from shieldbench_plugins.policies.robots.plugin import GoTo
from shieldbench_plugins.safety.barriers.limits import LimitBarrier
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco
from shieldbench_plugins.uncertainty.parameters import Exact

BALLS = (20, 47, 95, 190)
MARGIN = 0.01
EPISODES = 3
SECONDS = 1.5
TIMED = 200
REPEATS = 5
TASK = {
    "keyframe": "home",
    "randomize": {"target": {"low": [0.3, -0.1, 0.1], "high": [0.6, 0.4, 0.3]}},
    "limits": {"clear": {"distance": ["link0", "clutter"], "min": 0}},
    "rewards": {"terms": [{"distance": ["tool", "target"], "weight": -1}]},
}
GO_TO = {"site": "tool", "target": "target", "speed": 1.0}


class Scene:
    """An arm that is sent into the clutter, with an even sample of the filter's decisions on the way."""

    def __init__(self, folder, balls, servos=False, capsules=False):
        self.clutter = sphere_arm.Clutter.of(balls)
        file = folder / f"arm-{balls}-{servos}.xml"
        file.write_text(sphere_arm.mjcf(self.clutter, servos, capsules))
        self.settings = TASK | {"file": str(file), "frame_skip": 5 if servos else 1}
        self.task = task = Mujoco(**self.settings)
        model = Exact().build(task)
        self.filter = CbfQp(margin=MARGIN).build(task, model, LimitBarrier().build(task, model, sb.Log()))
        policy = GoTo(**GO_TO).build(task)
        rng = np.random.default_rng(0)
        loop = sb.ClosedLoop(task, model, task.start(rng, EPISODES), rng, policy=policy, filter=self.filter)
        trace = sb.record(loop, round(SECONDS / task.dt))
        sample = np.linspace(0, trace.status.size - 1, TIMED).astype(int)
        self.x = np.concatenate(trace.states[:, :-1])[sample]
        self.u = np.concatenate(trace.proposed)[sample]
        self.corrected = trace.status.ravel()[sample] > 0
        self.pairs = len(task.gauges["clear"].pairs)
        self.about = (
            f"{self.pairs} pairs{' with capsules' if capsules else ''}, "
            f"{'servos at 100 Hz' if servos else 'motors at 500 Hz'}: "
            f"{self.corrected.mean():.0%} corrected, least distance {trace.margins.min():.4f} m"
        )

    def time(self, rows=slice(None)):
        x, u = self.x[rows, None], self.u[rows, None]
        start = time.process_time()
        for state, action in zip(x, u, strict=True):
            self.filter.decide(state, action)
        return (time.process_time() - start) / len(x)


def exported(scene, folder):
    suite = {
        "task": {"type": "mujoco", **scene.settings},
        "episodes": 1,
        "horizon": 2,
        "learn": {"nominal": {"type": "go_to", **GO_TO}, "barrier": "limit_barrier"},
        "filters": {"cbf": {"type": "cbf_qp", "margin": MARGIN}},
    }
    (folder / "arm.yaml").write_text(yaml.safe_dump(suite))
    results = sb.run(folder / "arm.yaml", out=folder / "results", quiet=True, workers=1)
    shield = sb.load_filter(sb.export_filter(results, "cbf", folder / "filter"))
    model = mujoco.MjModel.from_xml_path(scene.settings["file"])
    data = mujoco.MjData(model)

    def time_in_a_loop():
        """Reading the state and deciding, in the sampled states. MuJoCo's step between decisions is not counted."""
        total = 0.0
        for x, u in zip(scene.x, scene.u, strict=True):
            scene.task.robot.simulator.write(data, x)
            start = time.process_time()
            data.ctrl[:] = shield(shield.task.state_from(data), u).action
            total += time.process_time() - start
            mujoco.mj_step(model, data)
        return total / len(scene.x)

    return time_in_a_loop


@contextlib.contextmanager
def oscbf(python, scene, folder):
    """Gives a function that times it on some of the scene's decisions, with the settings of its own example."""
    (folder / "arm.urdf").write_text(sphere_arm.urdf())
    shapes = {"spheres": sphere_arm.CENTRES, "sizes": sphere_arm.RADII}
    balls = {"centres": scene.clutter.centres.tolist(), "radii": scene.clutter.radii.tolist()}
    (folder / "scene.json").write_text(json.dumps(shapes | balls))
    command = [python, Path(__file__).with_name("time_oscbf.py"), folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def ask(rows=slice(None)):
            """The seconds per decision, and the share of the actions that it changed."""
            np.savez(folder / "decisions.npz", x=scene.x[rows], u=scene.u[rows])
            print(folder / "decisions.npz", file=peer.stdin, flush=True)
            for line in peer.stdout:
                if line.startswith("timed"):
                    return tuple(map(float, line.split()[1:]))
            raise RuntimeError(f"OSCBF did not run under {python}")

        yield ask


def microseconds(timers):
    """The median of interleaved repeats, after a warm-up."""
    rounds = [[timer() for timer in timers.values()] for _ in range(1 + REPEATS)]
    return dict(zip(timers, 1e6 * np.median(rounds[1:], axis=0), strict=True))


with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as stack:
    folder = Path(temporary)
    scenes = [*(Scene(folder, balls) for balls in BALLS), Scene(folder, BALLS[0], servos=True)]
    scenes.append(Scene(folder, 62, capsules=True))
    table = scenes[0]
    timers = {scene.about: scene.time for scene in scenes}
    timers[f"{table.pairs} pairs, motors, an action that passes"] = lambda: table.time(~table.corrected)
    timers[f"{table.pairs} pairs, motors, one that is corrected"] = lambda: table.time(table.corrected)
    timers[f"{table.pairs} pairs, motors, exported, with state_from"] = exported(table, folder)
    peer = None
    if "OSCBF_PYTHON" in os.environ:
        ask = stack.enter_context(oscbf(os.environ["OSCBF_PYTHON"], table, folder))
        peer = f"OSCBF on the first: {ask()[1]:.0%} corrected"
        timers[peer] = lambda: ask()[0]
    else:
        print("OSCBF is not timed: set OSCBF_PYTHON to an interpreter that has it")
    times = microseconds(timers)
    for name, own in times.items():
        share = f"{own / times[peer]:.2f} of OSCBF" if peer and name.startswith(f"{table.pairs} pairs") else ""
        print(f"{own:6.0f} us  {share:15}{name}")
