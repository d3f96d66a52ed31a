"""torch's fused Adam on the memory of a NumPy network."""

from typing import Any

import torch

from shieldbench import Array
from shieldbench_plugins.numerics.network import Network

type Moments = dict[int, dict[str, Array]]
_MOMENTS = ("exp_avg", "exp_avg_sq", "step")
_SETTINGS = ("lr", "weight_decay", "eps", "amsgrad", "maximize")


def shared_parameter(network: Network) -> torch.nn.Parameter:
    """A parameter whose data and gradient are the network's own arrays."""
    parameter = torch.nn.Parameter(torch.from_numpy(network.weights))
    parameter.grad = torch.from_numpy(network.gradient.weights)
    return parameter


class _Adam(torch.optim.AdamW):
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Straight to the kernel, which saves a fifth of the step at these sizes."""
        if not self.state:  # torch's own first step makes the moments
            super().step()
            return
        (group,) = self.param_groups
        parameters = group["params"]
        beta1, beta2 = group["betas"]
        means, squares, counts = ([self.state[parameter][name] for parameter in parameters] for name in _MOMENTS)
        for count in counts:
            count.numpy()[...] += 1
        grads = [parameter.grad for parameter in parameters]
        settings = {name: group[name] for name in _SETTINGS}
        with torch.no_grad():
            torch._fused_adamw_(parameters, grads, means, squares, [], counts, beta1=beta1, beta2=beta2, **settings)


def adam(parameter: torch.nn.Parameter, rate: float, decay: float = 0.0) -> torch.optim.Optimizer:
    """AdamW on one parameter, with the learning `rate` and the weight `decay`."""
    return _Adam([parameter], lr=rate, weight_decay=decay, fused=True)


def moments(optimizer: torch.optim.Optimizer) -> Moments:
    """What the optimiser has accumulated, in a form that a checkpoint can hold."""
    state = optimizer.state_dict()["state"]
    return {index: {name: tensor.numpy() for name, tensor in own.items()} for index, own in state.items()}


def restore_moments(optimizer: torch.optim.Optimizer, saved: Moments) -> None:
    """Go on from what `moments` gave."""
    state = {index: {name: torch.tensor(array) for name, array in own.items()} for index, own in saved.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
