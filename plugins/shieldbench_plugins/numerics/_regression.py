"""Fitting a network to labelled states."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.numerics._adam import adam, shared_parameter
from shieldbench_plugins.numerics.network import Network

BATCH, RATE, DECAY = 256, 3e-3, 0.05


def regress(
    network: Network,
    inputs: Array,
    labels: Array,
    rng: Rng,
    updates: int,
    expectile: float = 0.5,
    tick: Callable[[], None] = lambda: None,
) -> None:
    """Train in place on (n, inputs) and (n, outputs). An expectile above a half errs on the high side."""
    optimizer, labels = adam(shared_parameter(network), RATE, DECAY), labels.astype(np.float32)
    weights = np.array([2 * expectile, 2 * (1 - expectile)], np.float32) / BATCH
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = RATE * min((update + 1) / 100, 1 - update / updates)
        rows = rng.integers(len(inputs), size=BATCH)
        activations = network.forward(inputs.take(rows, axis=0))
        error = activations[-1] - labels.take(rows, axis=0)
        network.backward(activations, error * np.where(error < 0, *weights))
        optimizer.step()
        tick()
