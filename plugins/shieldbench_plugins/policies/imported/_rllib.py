"""Running an RLlib checkpoint, without its algorithm or a cluster."""

from typing import Any

import gymnasium
import numpy as np
import torch
from ray.rllib.connectors.env_to_module import EnvToModulePipeline, MeanStdFilter
from ray.rllib.connectors.module_to_env import ModuleToEnvPipeline, NormalizeAndClipActions
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import unsquash_action

from shieldbench import Array, Task
from shieldbench_plugins.policies.imported.libraries import MODULES, RLlibCheckpoint
from shieldbench_plugins.policies.imported.policy import Act, from_space, in_space

WITH_MEMORY = ("FrameStacking", "PrevActionsPrevRewards")


def deterministic_actions(module: Any, batch: dict[str, Any]) -> Array:
    with torch.no_grad():
        output = module.forward_inference(batch)
    if Columns.ACTIONS in output:
        return np.asarray(output[Columns.ACTIONS])
    distribution = module.get_inference_action_dist_cls()
    actions = distribution.from_logits(output[Columns.ACTION_DIST_INPUTS]).to_deterministic().sample().numpy()
    # RLlib's deterministic action of a squashed Gaussian skips the tanh.
    return np.asarray(np.tanh(actions) if "Squashed" in distribution.__name__ else actions)


def load(source: RLlibCheckpoint, task: Task) -> Act:
    torch.set_num_threads(1)
    folder = source.file.path.resolve()
    module = RLModule.from_checkpoint(folder / MODULES / source.module).eval()
    before = EnvToModulePipeline.from_checkpoint(folder / "env_runner/env_to_module_connector")
    after = ModuleToEnvPipeline.from_checkpoint(folder / "env_runner/module_to_env_connector")
    if module.is_stateful() or any(name in type(piece).__name__ for piece in before.connectors for name in WITH_MEMORY):
        raise ValueError("a policy with memory cannot serve as a policy of the state")
    for piece in before[MeanStdFilter]:
        piece._update_stats = False  # or the policy would drift with what it is shown
    observations, actions = before.input_observation_space, before.input_action_space
    source.check_input(task, gymnasium.spaces.flatdim(observations))
    to_task = from_space(task, actions)
    unsquash = task.choices is None and any(piece.normalize_actions for piece in after[NormalizeAndClipActions])
    batch_space = gymnasium.vector.utils.batch_space(observations)

    def act(seen: Array) -> Array:
        items = gymnasium.vector.utils.iterate(batch_space, in_space(observations, seen.astype(np.float32)))
        episodes = [SingleAgentEpisode(str(row), observations=[item]) for row, item in enumerate(items)]
        batch = before(rl_module=module, batch={}, episodes=episodes, explore=False, shared_data={})
        u = deterministic_actions(module, batch)
        return to_task(unsquash_action(u, actions) if unsquash else u)

    return act
