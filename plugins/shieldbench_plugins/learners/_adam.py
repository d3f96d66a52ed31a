"""torch's fused Adam on the memory of a NumPy network."""

import torch

from shieldbench import Array
from shieldbench_plugins.learners.network import Network

Moments = dict[int, dict[str, Array]]


def shared_parameter(network: Network) -> torch.nn.Parameter:
    """A parameter whose data and gradient are the network's own arrays."""
    parameter = torch.nn.Parameter(torch.from_numpy(network.weights))
    parameter.grad = torch.from_numpy(network.gradient.weights)
    return parameter


def adam(parameter: torch.nn.Parameter, rate: float, decay: float = 0.0) -> torch.optim.Optimizer:
    return torch.optim.AdamW([parameter], lr=rate, weight_decay=decay, fused=True)


def moments(optimizer: torch.optim.Optimizer) -> Moments:
    """What the optimiser has accumulated, in a form that a checkpoint can hold."""
    state = optimizer.state_dict()["state"]
    return {index: {name: tensor.numpy() for name, tensor in own.items()} for index, own in state.items()}


def restore_moments(optimizer: torch.optim.Optimizer, saved: Moments) -> None:
    state = {index: {name: torch.tensor(array) for name, array in own.items()} for index, own in saved.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
