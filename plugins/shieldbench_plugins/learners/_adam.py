"""torch's fused Adam on the memory of a NumPy network."""

import torch

from shieldbench_plugins.learners.network import Network


def shared_parameter(network: Network) -> torch.nn.Parameter:
    """A parameter whose data and gradient are the network's own arrays."""
    parameter = torch.nn.Parameter(torch.from_numpy(network.weights))
    parameter.grad = torch.from_numpy(network.gradient.weights)
    return parameter


def adam(parameter: torch.nn.Parameter, rate: float, decay: float = 0.0) -> torch.optim.Optimizer:
    return torch.optim.AdamW([parameter], lr=rate, weight_decay=decay, fused=True)
