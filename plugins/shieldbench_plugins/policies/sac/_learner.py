"""SAC's RLModule and Learner."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.torch import TorchRLModule

from shieldbench import Rng
from shieldbench_plugins.numerics._adam import adam, moments, restore_moments, shared_parameter
from shieldbench_plugins.numerics.network import Network
from shieldbench_plugins.policies.sac.gradients import actor_gradient, critic_gradient
from shieldbench_plugins.policies.sac.replay import ReplayBuffer

FIRST_TEMPERATURE = 0.2


class SacModule(TorchRLModule):  # type: ignore[misc]
    """An actor, twin critics with their targets, and the temperature. Each is one flat torch parameter."""

    def setup(self) -> None:
        (observation_size,) = self.observation_space.shape
        (action_size,) = self.action_space.shape
        hidden = self.model_config["hidden"]
        rng = np.random.default_rng(self.model_config["seed"])
        self.actor = Network.random(rng, (observation_size, *hidden, 2 * action_size))
        self.critics = Network.random(rng, (observation_size + action_size, *hidden, 1), members=2)
        self.targets = self.critics.copy()
        self.actor_weights = shared_parameter(self.actor)
        self.critic_weights = shared_parameter(self.critics)
        self.register_buffer("target_weights", torch.from_numpy(self.targets.weights))
        self.log_temperature = torch.nn.Parameter(torch.tensor(FIRST_TEMPERATURE).log())
        self.log_temperature.grad = torch.zeros(())

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return {Columns.ACTION_DIST_INPUTS: torch.from_numpy(self.actor(np.asarray(batch[Columns.OBS]))[0])}


class SacLearner(TorchLearner):  # type: ignore[misc]
    """Takes many gradient steps per call, since `Learner.update` alone costs more than one of them."""

    updates = 0

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        module = self.module[module_id]
        self.critic_adam = adam(module.critic_weights, config.settings.learning_rate)
        self.actor_adam = adam(module.actor_weights, config.settings.learning_rate)
        self.actor_adam.param_groups[0]["params"].append(module.log_temperature)
        for name, optimizer in (("critics", self.critic_adam), ("actor", self.actor_adam)):
            parameters = optimizer.param_groups[0]["params"]
            self.register_optimizer(module_id=module_id, optimizer_name=name, optimizer=optimizer, params=parameters)

    def compute_loss_for_module(self, **_: Any) -> Any:
        raise NotImplementedError("this learner writes its gradients directly: call learn_until")

    def scale_rate(self, share: float) -> None:
        """Set the learning rate to a share of its first value."""
        for optimizer in (self.critic_adam, self.actor_adam):
            optimizer.param_groups[0]["lr"] = share * self.config.settings.learning_rate

    def snapshot(self) -> dict[str, Any]:
        """Weights, targets, the temperature and Adam's moments. RLlib's own checkpoints are pickles."""
        return {
            "module": {name: tensor.numpy() for name, tensor in self.module[DEFAULT_MODULE_ID].state_dict().items()},
            "critic_adam": moments(self.critic_adam),
            "actor_adam": moments(self.actor_adam),
            "updates": self.updates,
        }

    def restore_snapshot(self, saved: dict[str, Any]) -> None:
        """Go on from a `snapshot`."""
        tensors = {name: torch.tensor(array) for name, array in saved["module"].items()}
        self.module[DEFAULT_MODULE_ID].load_state_dict(tensors)
        restore_moments(self.critic_adam, saved["critic_adam"])
        restore_moments(self.actor_adam, saved["actor_adam"])
        self.updates = saved["updates"]

    def learn_until(self, updates: int, replay: ReplayBuffer, rng: Rng) -> dict[str, float]:
        """Update until `updates` have been made in all; return the last one's statistics."""
        module = self.module[DEFAULT_MODULE_ID]
        settings = self.config.settings
        log_temperature = module.log_temperature.detach().numpy()
        temperature_gradient = module.log_temperature.grad.numpy()
        action_size = module.actor.sizes[-1] // 2
        statistics = {}
        for update in range(self.updates, updates):
            batch = replay.sample(rng, settings.batch)
            temperature = float(np.exp(log_temperature))
            noise = rng.standard_normal((settings.batch, action_size), np.float32)
            loss = critic_gradient(module.actor, module.critics, module.targets, temperature, batch, noise)
            self.critic_adam.step()
            statistics = {"critic_loss": loss, "temperature": temperature}
            if update % settings.actor_every == 0:
                noise = rng.standard_normal((settings.batch, action_size), np.float32)
                entropy = actor_gradient(module.actor, module.critics, temperature, batch.observation, noise)
                temperature_gradient[...] = entropy - settings.entropy * action_size
                self.actor_adam.step()
                module.target_weights.lerp_(module.critic_weights.data, settings.tau)
        self.updates = max(self.updates, updates)
        return statistics
