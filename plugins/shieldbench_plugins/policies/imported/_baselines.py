"""Running a Stable-Baselines3 model."""

import pickle

import gymnasium
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.save_util import load_from_zip_file

from shieldbench import Array, Task
from shieldbench_plugins.policies.imported.libraries import StableBaselines3
from shieldbench_plugins.policies.imported.policy import Act, from_space, in_space


def load(source: StableBaselines3, task: Task) -> Act:
    """Builds just the policy: the file does not name its algorithm, whose buffers are not needed either."""
    torch.set_num_threads(1)
    data, weights, _ = load_from_zip_file(source.file.path, device="cpu")
    cls, observations, settings = data["policy_class"], data["observation_space"], data["policy_kwargs"]
    if issubclass(cls, ActorCriticPolicy):
        settings["use_sde"] = data["use_sde"]
    policy = cls(observations, data["action_space"], lambda _: 0.0, **settings)
    policy.load_state_dict(weights["policy"])
    if hasattr(policy, "lstm_actor"):
        raise ValueError("a recurrent policy cannot serve as a policy of the state")
    source.check_input(task, gymnasium.spaces.flatdim(observations))
    to_task = from_space(task, data["action_space"])
    normalizer = pickle.loads(source.vec_normalize.path.read_bytes()) if source.vec_normalize else None

    def act(seen: Array) -> Array:
        batch = in_space(observations, seen)
        return to_task(policy.predict(normalizer.normalize_obs(batch) if normalizer else batch, deterministic=True)[0])

    return act
