"""The MuJoCo loop of docs/deployment.md, as it stands there."""

import re
import shutil
from pathlib import Path

import mujoco
from jobs import Project

import shieldbench as sb
import shieldbench_suites

PAGE = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
LOOP = re.search(r"## In your own MuJoCo loop.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
SUITE = """
task:
  type: mujoco
  file: arm.xml
  keyframe: home
  frame_skip: 4
  limits:
    clear: {distance: [link2, [clutter, ball]], min: 0}
    joints: {joint: all}
  rewards: {terms: [{distance: [tool, target], weight: -1}]}
episodes: 1
horizon: 2
learn: {nominal: hold, barrier: limit_barrier}
filters: {cbf: {type: cbf_qp, margin: 0.01}}
"""


def test_the_loop_keeps_the_arm_from_touching_anything(tmp_path, monkeypatch, cluster):
    shutil.copytree(Path(shieldbench_suites.__file__).parent / "models", tmp_path, dirs_exist_ok=True)
    project = Project(tmp_path)
    project.write("study.yaml", SUITE)
    sb.export_filter(project.run(), "cbf", tmp_path / "arm-filter")
    monkeypatch.chdir(tmp_path)

    def contacts(code):
        """Seen in the loop's own simulation."""
        found = []
        names = {}

        def step(model, data, substeps=1, step=mujoco.mj_step):
            for _ in range(substeps):
                step(model, data)
                if data is names.get("data"):
                    found.append(data.ncon)

        with monkeypatch.context() as patch:
            patch.setattr(mujoco, "mj_step", step)
            exec(code, names)
        assert len(found) == 400
        assert names["data"].qpos[0] > -0.7  # it has moved from -1
        return sum(found)

    assert contacts(LOOP.replace("shield(state, wanted).action", "wanted")) > 0
    assert contacts(LOOP) == 0
