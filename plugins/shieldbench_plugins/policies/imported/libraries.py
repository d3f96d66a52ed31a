"""Policies that RLlib or Stable-Baselines3 trained. Their files say what their spaces are."""

import importlib.util
import json
import math
import zipfile
from pathlib import Path
from typing import Literal

from pydantic import Field

from shieldbench import File, Policy, Task, Unsupported, choices
from shieldbench_plugins.policies.imported.agreement import Act
from shieldbench_plugins.policies.imported.functions import zipped_names
from shieldbench_plugins.policies.imported.policy import Pickled

MODULES = Path("learner_group/learner/rl_module")


class RLlibCheckpoint(Pickled, name="rllib_checkpoint"):
    """The deterministic action of a checkpoint, after its own observation filters and action scaling."""

    file: File = Field(description="the folder that Algorithm.save_to_path or Tune wrote")
    module: str = Field("default_policy", description="the id of the RLModule")

    @property
    def connectors(self) -> Path:
        """The folder that holds both pipelines. An algorithm without a local env runner saves them at the top."""
        of_runner = self.file.path / "env_runner"
        return of_runner if of_runner.is_dir() else self.file.path

    def check_parameters(self, task: Task) -> None:
        modules = self.file.path / MODULES
        if not (modules.is_dir() and (self.connectors / "env_to_module_connector").is_dir()):
            raise Unsupported(
                f"{self.file.path.name} is not the checkpoint of a whole algorithm on RLlib's new API stack"
            )
        known = [path.name for path in modules.iterdir() if path.is_dir()]
        if self.module not in known:
            raise Unsupported(f"the checkpoint has no module '{self.module}'; {choices(self.module, known)}")

    def load(self, task: Task) -> Act:
        from shieldbench_plugins.policies.imported._rllib import LoadedCheckpoint

        return LoadedCheckpoint(self, task).act

    def load_original(self, task: Task) -> Act:
        from shieldbench_plugins.policies.imported._rllib import LoadedCheckpoint

        return LoadedCheckpoint(self, task).act_as_env_runner


class StableBaselines3(Pickled, name="stable_baselines3"):
    """The deterministic action of a saved model, of any algorithm without memory."""

    file: File = Field(description="the .zip file that model.save wrote")
    vec_normalize: File | Literal[False] | None = Field(
        None, description="what VecNormalize.save wrote; false if it left the observations alone"
    )

    def check_parameters(self, task: Task) -> None:
        if importlib.util.find_spec("stable_baselines3") is None:
            raise Unsupported("needs the package stable-baselines3")
        if not {"data", "policy.pth"} <= set(zipped_names(self.file)):
            raise Unsupported(f"{self.file.path.name} is not a model that Stable-Baselines3 saved")
        with zipfile.ZipFile(self.file.path) as archive:
            space = json.loads(archive.read("data"))["observation_space"]
        if "Box" in space[":type:"] and space.get("_shape"):
            self.check_input(task, math.prod(space["_shape"]))

    def build(self, task: Task) -> Policy:
        from shieldbench_plugins.policies.imported._baselines import trained_under_vec_normalize

        if self.vec_normalize is None and trained_under_vec_normalize(self.file.path):
            raise Unsupported("the model was trained under VecNormalize; give that file as vec_normalize")
        return super().build(task)

    def load(self, task: Task) -> Act:
        from shieldbench_plugins.policies.imported._baselines import LoadedModel

        return LoadedModel(self, task).act

    def load_original(self, task: Task) -> Act:
        from shieldbench_plugins.policies.imported._baselines import LoadedModel

        return LoadedModel(self, task).original()
