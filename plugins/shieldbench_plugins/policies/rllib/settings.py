"""The settings that take effect in RLlib's algorithms. RLlib itself accepts any other, and ignores it.

They are listed here because planning must not wait for RLlib's import. A test checks that training reads each.
"""

from collections.abc import Collection, Mapping
from typing import Any

from shieldbench import choices


def _initializers(layers: str) -> set[str]:
    return {f"{layers}_{part}_initializer{suffix}" for part in ("kernel", "bias") for suffix in ("", "_kwargs")}


_ANY_ALGORITHM = {
    "batch_mode",
    "explore",
    "gamma",
    "grad_clip",
    "grad_clip_by",
    "log_level",
    "metrics_num_episodes_for_smoothing",
    "min_sample_timesteps_per_iteration",
    "min_train_timesteps_per_iteration",
    "model_config",
    "num_envs_per_env_runner",
    "rollout_fragment_length",
    "torch_skip_nan_gradients",
    "train_batch_size_per_learner",
}
_ON_POLICY = _ANY_ALGORITHM | {
    "entropy_coeff",
    "lr",
    "minibatch_size",
    "num_epochs",
    "shuffle_batch_per_epoch",
    "train_batch_size",
    "vf_loss_coeff",
}
_OFF_POLICY = _ANY_ALGORITHM | {
    "n_step",
    "num_steps_sampled_before_learning_starts",
    "replay_buffer_config",
    "target_network_update_freq",
    "tau",
    "training_intensity",
}
_PROXIMAL = {"clip_param", "kl_coeff", "kl_target", "use_kl_loss"}
_V_TRACE = {"broadcast_interval", "vtrace_clip_pg_rho_threshold", "vtrace_clip_rho_threshold"}
_APPO = {
    "circular_buffer_iterations_per_batch",
    "circular_buffer_num_batches",
    "simple_queue_size",
    "target_network_update_freq",
    "tau",
    "use_circular_buffer",
}
_DQN = {"double_q", "dueling", "epsilon", "lr", "num_atoms", "td_error_loss_fn", "train_batch_size", "v_max", "v_min"}
SETTINGS = {
    "APPO": _ON_POLICY | _PROXIMAL | _V_TRACE | _APPO,
    "DQN": _OFF_POLICY | _DQN,
    "IMPALA": _ON_POLICY | _V_TRACE | {"learner_queue_size"},
    "PPO": _ON_POLICY | _PROXIMAL | {"lambda", "lambda_", "use_critic", "vf_clip_param"},
    "SAC": _OFF_POLICY | {"actor_lr", "alpha_lr", "critic_lr", "initial_alpha", "target_entropy", "twin_q"},
}

_ANY_MODEL = _initializers("fcnet") | {
    "fcnet_activation",
    "fcnet_hiddens",
    "fcnet_use_layernorm",
    "head_fcnet_activation",
    "head_fcnet_hiddens",
}
_GAUSSIAN_HEAD = {"free_log_std", "log_std_clip_param"}
_ACTOR_CRITIC = _ANY_MODEL | _GAUSSIAN_HEAD | {"head_fcnet_use_layernorm", "vf_share_layers"}
_FUSION = _initializers("fusionnet") | {"fusionnet_activation", "fusionnet_hiddens"}
MODEL_SETTINGS = {
    "APPO": _ACTOR_CRITIC,
    "DQN": _ANY_MODEL | _initializers("head_fcnet"),
    "IMPALA": _ACTOR_CRITIC,
    "PPO": _ACTOR_CRITIC,
    "SAC": _ANY_MODEL | _FUSION,
}
CONTINUOUS_ONLY = _GAUSSIAN_HEAD | _FUSION
"""The keys of `model_config` that do nothing for discrete actions."""

DEFAULT_BUFFER = "PrioritizedEpisodeReplayBuffer"
BUFFER_SETTINGS = {DEFAULT_BUFFER: {"type", "capacity", "alpha", "beta"}, "EpisodeReplayBuffer": {"type", "capacity"}}
LEARNING_STARTS = {"DQN": 1000, "SAC": 1500}
"""RLlib's defaults of `num_steps_sampled_before_learning_starts`."""

_RESOURCES = "shieldbench reserves the resources; see env_runners and gpus"
_OLD_MODEL = "it belongs to RLlib's old API stack; use model_config"
_REASONS = {
    "env": "the environment is the task",
    "env_config": "the environment is the task",
    "model": _OLD_MODEL,
    "normalize_actions": "the environment's actions already lie in [-1, 1]",
    "num_env_runners": _RESOURCES,
    "num_gpus": _RESOURCES,
    "num_gpus_per_learner": _RESOURCES,
    "num_learners": _RESOURCES,
    "observation_filter": "it belongs to RLlib's old API stack; train with a MeanStdFilter, and use rllib_checkpoint",
    "policy_model_config": _OLD_MODEL,
    "q_model_config": _OLD_MODEL,
    "seed": "the suite's seeds decide it",
    "use_lstm": "a recurrent policy cannot serve as a policy of the state",
}


def check_config(algorithm: str, config: Mapping[str, Any]) -> None:
    """Raise a ValueError for the first key of `config`, at any depth, that would not take effect."""
    if config.get("framework", "torch") != "torch":
        raise ValueError("config.framework must be torch, since RLlib's new API stack has no other")
    _check_keys(algorithm, "config", config, SETTINGS[algorithm] | {"framework"})
    _check_keys(algorithm, "config.model_config", config.get("model_config", {}), MODEL_SETTINGS[algorithm])
    buffer = config.get("replay_buffer_config", {})
    kind = str(buffer.get("type", DEFAULT_BUFFER)) if isinstance(buffer, dict) else DEFAULT_BUFFER
    if kind not in BUFFER_SETTINGS:
        raise ValueError(f"config.replay_buffer_config.type is unknown; {choices(kind, BUFFER_SETTINGS)}")
    _check_keys(algorithm, "config.replay_buffer_config", buffer, BUFFER_SETTINGS[kind])
    if "train_batch_size" in config and "train_batch_size_per_learner" in config:
        raise ValueError("config.train_batch_size would have no effect beside train_batch_size_per_learner")


def _check_keys(algorithm: str, place: str, given: object, known: Collection[str]) -> None:
    if not isinstance(given, dict):
        raise ValueError(f"{place} must be a mapping")
    for key in given:
        if key in _REASONS:
            raise ValueError(f"{place}.{key} cannot be set: {_REASONS[key]}")
        if key not in known:
            raise ValueError(f"{place}.{key} is not a setting of {algorithm} that takes effect; {choices(key, known)}")
