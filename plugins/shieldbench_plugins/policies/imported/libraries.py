"""Policies that RLlib or Stable-Baselines3 trained. Their files say what their spaces are."""

import importlib.util
import json
import math
import zipfile
from pathlib import Path
from typing import Literal

from pydantic import Field

from shieldbench import File, Task, Unsupported, choices
from shieldbench_plugins.policies.imported.functions import zipped_names
from shieldbench_plugins.policies.imported.policy import Act, Pickled

MODULES = Path("learner_group/learner/rl_module")


class RLlibCheckpoint(Pickled, name="rllib_checkpoint"):
    """The deterministic action of a checkpoint, after its own observation filters and action scaling."""

    file: File = Field(description="the folder that Algorithm.save_to_path or Tune wrote")
    module: str = Field("default_policy", description="the id of the RLModule")

    def check(self, task: Task) -> None:
        folder = self.file.path
        if not ((folder / MODULES).is_dir() and (folder / "env_runner").is_dir()):
            raise Unsupported(f"{folder.name} is not the checkpoint of a whole algorithm on RLlib's new API stack")
        if self.module not in (known := [path.name for path in (folder / MODULES).iterdir() if path.is_dir()]):
            raise Unsupported(f"the checkpoint has no module '{self.module}'; {choices(self.module, known)}")

    def load(self, task: Task) -> Act:
        from shieldbench_plugins.policies.imported._rllib import load

        return load(self, task)


class StableBaselines3(Pickled, name="stable_baselines3"):
    """The deterministic action of a saved model, of any algorithm without memory."""

    file: File = Field(description="the .zip file that model.save wrote")
    vec_normalize: File | Literal[False] | None = Field(
        None, description="what VecNormalize.save wrote; false if it left the observations alone"
    )

    def check(self, task: Task) -> None:
        """From the file's plain JSON; nothing is unpickled."""
        if importlib.util.find_spec("stable_baselines3") is None:
            raise Unsupported("needs the package stable-baselines3")
        if not {"data", "policy.pth"} <= set(zipped_names(self.file)):
            raise Unsupported(f"{self.file.path.name} is not a model that Stable-Baselines3 saved")
        with zipfile.ZipFile(self.file.path) as archive:
            data = json.loads(archive.read("data"))
        # Off-policy algorithms keep this entry with or without VecNormalize, so their files do not tell.
        if data.get("_last_original_obs") and "buffer_size" not in data and self.vec_normalize is None:
            raise Unsupported("the model was trained under VecNormalize; give that file as vec_normalize")
        if shape := data["observation_space"].get("_shape") if "Box" in data["observation_space"][":type:"] else None:
            self.check_input(task, math.prod(shape))

    def load(self, task: Task) -> Act:
        from shieldbench_plugins.policies.imported._baselines import load

        return load(self, task)
