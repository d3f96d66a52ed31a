"""Running a Stable-Baselines3 model."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
from gymnasium import Space, spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecTransposeImage

from shieldbench import Array, Task, Unsupported
from shieldbench_plugins.policies.imported.agreement import Act
from shieldbench_plugins.policies.imported.libraries import StableBaselines3
from shieldbench_plugins.policies.imported.spaces import (
    action_converter,
    is_flat,
    same_layout,
    space_to_fill,
    unflatten,
)

ALGORITHMS = (sb3.A2C, sb3.DQN, sb3.SAC, sb3.TD3)
"""A file does not name its algorithm. These load those of PPO and DDPG too, which have the same policies."""
WITHOUT_TRAINING: dict[str, Any] = {
    "buffer_size": 1,
    "clip_range": 0.0,
    "clip_range_vf": None,
    "learning_rate": 0.0,
    "lr_schedule": None,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "seed": None,
}
"""Replaces what only training needs: buffers, schedules that another Python may have pickled, and global seeding."""


class LoadedModel:
    """Just the policy of a saved model, with the preprocessing of its training.

    Args:
        source: Names the files.
        task: Gives the observations, and takes the actions.
    """

    def __init__(self, source: StableBaselines3, task: Task) -> None:
        self.path = source.file.path
        data, weights, _ = load_from_zip_file(self.path, device="cpu", custom_objects=WITHOUT_TRAINING)
        self.policy = _build_policy(data)
        self.policy.load_state_dict(weights["policy"])
        if hasattr(self.policy, "lstm_actor"):
            raise Unsupported("a recurrent policy cannot serve as a policy of the state")
        source.check_input(task, spaces.flatdim(data["observation_space"]))
        self.space = _environment_space(data["observation_space"], source.observation_space(task))
        self.to_task = action_converter(task, data["action_space"])
        self.normalizer = pickle.loads(source.vec_normalize.path.read_bytes()) if source.vec_normalize else None
        if self.normalizer and not any(
            same_layout(self.normalizer.observation_space, space) for space in (self.space, data["observation_space"])
        ):
            raise Unsupported(f"vec_normalize is for {self.normalizer.observation_space}, not for this model")

    def act(self, seen: Array) -> Array:
        """From flat observations, (n, observation), to the task's actions, (n, action)."""
        return self.to_task(self._predict(self.policy, unflatten(self.space, seen)))

    def original(self) -> Act:
        """`predict` of the model that the library itself loads, on one observation at a time."""
        model = self.policy  # of another package, such as sb3-contrib, whose algorithm is not known here
        for algorithm in ALGORITHMS:
            if isinstance(self.policy, algorithm.policy_aliases["MlpPolicy"]):
                model = algorithm.load(self.path, device="cpu", custom_objects=WITHOUT_TRAINING)

        def act(episode: Array) -> Array:
            observations = [spaces.unflatten(self.space, row) for row in episode]
            return self.to_task(np.array([self._predict(model, observation) for observation in observations]))

        return act

    def _predict(self, model: Any, observation: Any) -> Array:
        if self.normalizer:
            observation = self.normalizer.normalize_obs(_transposed_for(self.normalizer.observation_space, observation))
        actions: Array = model.predict(_transposed_for(model.observation_space, observation), deterministic=True)[0]
        return actions


def trained_under_vec_normalize(path: Path) -> bool:
    """Whether a model's last observations show it. Those of an off-policy algorithm may not."""
    data, _, _ = load_from_zip_file(path, device="cpu", custom_objects=WITHOUT_TRAINING)
    raw = data.get("_last_original_obs")
    if "tau" not in data:  # only the off-policy algorithms have it, and keep a raw observation in either case
        return raw is not None
    seen = data.get("_last_obs")
    return raw is not None and seen is not None and _looks_normalized(data["observation_space"], raw, seen)


def _looks_normalized(space: Space[Any], raw: Any, seen: Any) -> bool:
    """VecNormalize gives float32, and takes no notice of the space's bounds."""
    if isinstance(space, spaces.Dict):
        return any(_looks_normalized(space[key], raw[key], seen[key]) for key in space)
    if not isinstance(space, spaces.Box) or raw.shape != seen.shape:
        return False
    raw_inside = ((space.low <= raw) & (raw <= space.high)).all()
    seen_inside = ((space.low <= seen) & (seen <= space.high)).all()
    return bool(raw.dtype != seen.dtype or (raw_inside and not seen_inside))


def _build_policy(data: dict[str, Any]) -> Any:
    settings = {key: value for key, value in data["policy_kwargs"].items() if key != "device"}
    if issubclass(data["policy_class"], ActorCriticPolicy):
        settings["use_sde"] = data["use_sde"]
    return data["policy_class"](data["observation_space"], data["action_space"], lambda _: 0.0, **settings)


def _environment_space(of_model: Space[Any], of_task: Space[Any] | None) -> Space[Any]:
    """As `space_to_fill`, but the library moves an image's channels to the front, and saves only that space."""
    if isinstance(of_model, spaces.Dict) and isinstance(of_task, spaces.Dict) and set(of_model) == set(of_task):
        return spaces.Dict([(key, _environment_space(of_model[key], of_task[key])) for key in of_task])
    if of_task is None or is_flat(of_task):
        parts: Any = of_model.values() if isinstance(of_model, spaces.Dict) else [of_model]
        if any(is_image_space(part) and part.shape[0] > 1 for part in parts):
            raise Unsupported(
                "the model takes an image, but the task's observation is flat and does not say where its channels "
                "are; give the environment as `type: gymnasium`"
            )
        return of_model
    channels_last = is_image_space(of_task) and not is_image_space_channels_first(of_task)
    if channels_last and of_model.shape == VecTransposeImage.transpose_space(of_task).shape:
        return of_task
    return space_to_fill(of_model, of_task)


def _transposed_for(space: Any, observation: Any) -> Any:
    """Move images' channels to the front if the space has them there. `predict` does not, after VecNormalize."""
    if isinstance(space, spaces.Dict):
        return {key: _transposed_for(space[key], observation[key]) for key in space}
    if len(space.shape) == 3 and observation.shape[-3:] != space.shape:
        return VecTransposeImage.transpose_image(observation)
    return observation
