"""Running an RLlib checkpoint, without its algorithm or a cluster."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector.utils import batch_space, iterate
from ray.rllib.connectors.env_to_module import EnvToModulePipeline, MeanStdFilter
from ray.rllib.connectors.module_to_env import ModuleToEnvPipeline, NormalizeAndClipActions
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.spaces.space_utils import unsquash_action

from shieldbench import Array, Task, Unsupported
from shieldbench_plugins.policies._rllib import deterministic_actions
from shieldbench_plugins.policies.imported.libraries import MODULES, RLlibCheckpoint
from shieldbench_plugins.policies.imported.spaces import action_converter, space_to_fill, unflatten

WITH_MEMORY = ("FrameStacking", "PrevActionsPrevRewards")


class LoadedCheckpoint:
    """The RLModule of a checkpoint between its two pipelines of connectors.

    Args:
        source: Names the folder and the module.
        task: Gives the observations, and takes the actions.
    """

    def __init__(self, source: RLlibCheckpoint, task: Task) -> None:
        self.module = RLModule.from_checkpoint(source.file.path / MODULES / source.module).eval()
        self.to_module = EnvToModulePipeline.from_checkpoint(source.connectors / "env_to_module_connector")
        self.to_env = ModuleToEnvPipeline.from_checkpoint(source.connectors / "module_to_env_connector")
        names = " ".join(type(connector).__name__ for connector in self.to_module.connectors)
        if self.module.is_stateful() or any(name in names for name in WITH_MEMORY):
            raise Unsupported("a policy with memory cannot serve as a policy of the state")
        for connector in self.to_module[MeanStdFilter]:
            connector._update_stats = False  # or the policy would drift with what it is shown

        observation_space = self.to_module.input_observation_space
        source.check_input(task, gymnasium.spaces.flatdim(observation_space))
        self.space = space_to_fill(observation_space, source.observation_space(task))
        self.batch_space = batch_space(self.space)
        self.action_space = self.to_module.input_action_space
        self.to_task = action_converter(task, self.action_space)
        normalized = any(connector.normalize_actions for connector in self.to_env[NormalizeAndClipActions])
        self.unsquash = normalized and task.choices is None
        self.custom_actions = any(not type(own).__module__.startswith("ray.rllib.") for own in self.to_env.connectors)
        """Whether a connector of the user's changes the actions. RLlib's own only scale them, which a batch can."""

    def act(self, seen: Array) -> Array:
        """From flat observations, (n, observation), to the task's actions, (n, action)."""
        observations = iterate(self.batch_space, unflatten(self.space, seen.astype(np.float32)))
        episodes = [SingleAgentEpisode(str(row), observations=[own]) for row, own in enumerate(observations)]
        shared: dict[str, Any] = {}
        output = self._forward(episodes, shared)
        actions = deterministic_actions(self.module, output)
        if self.custom_actions:
            output[Columns.ACTIONS] = torch.from_numpy(actions)
            return self.to_task(self._env_actions(output, episodes, shared))
        return self.to_task(unsquash_action(actions, self.action_space) if self.unsquash else actions)

    def act_as_env_runner(self, seen: Array) -> Array:
        """As `act`, for the successive observations of one episode, and through all of RLlib's own steps."""
        episode = SingleAgentEpisode()
        actions: list[Array] = []
        for row in seen:
            observation = gymnasium.spaces.unflatten(self.space, row)
            if actions:
                episode.add_env_step(observation, actions[-1], 0.0)
            else:
                episode.add_env_reset(observation)
            shared: dict[str, Any] = {}
            output = self._forward([episode], shared)
            if Columns.ACTIONS not in output:
                logits = output[Columns.ACTION_DIST_INPUTS]
                distribution = self.module.get_inference_action_dist_cls().from_logits(logits)
                if isinstance(distribution, TorchSquashedGaussian):  # what its samples are without noise
                    output[Columns.ACTIONS] = distribution._squash(distribution.loc)
            actions.append(self._env_actions(output, [episode], shared)[0])
        return self.to_task(np.array(actions))

    def _forward(self, episodes: list[Any], shared: dict[str, Any]) -> Any:
        batch = self.to_module(rl_module=self.module, batch={}, episodes=episodes, explore=False, shared_data=shared)
        with torch.no_grad():
            return self.module.forward_inference(batch)

    def _env_actions(self, output: dict[str, Any], episodes: list[Any], shared: dict[str, Any]) -> Array:
        batch = self.to_env(rl_module=self.module, batch=output, episodes=episodes, explore=False, shared_data=shared)
        return np.asarray(batch.get(Columns.ACTIONS_FOR_ENV, batch[Columns.ACTIONS]))
