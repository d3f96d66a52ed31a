"""Fitting a network to labelled states."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.numerics._adam import adam, shared_parameter
from shieldbench_plugins.numerics.network import Network

BATCH = 256
RATE = 3e-3
WEIGHT_DECAY = 0.05
WARMUP_UPDATES = 100


def regress(
    network: Network,
    inputs: Array,
    labels: Array,
    rng: Rng,
    updates: int,
    expectile: float = 0.5,
    tick: Callable[[], None] = lambda: None,
) -> None:
    """Expectile regression by AdamW, with a learning rate that falls linearly to zero.

    Args:
        network: What is trained, in place.
        inputs: (n, inputs)
        labels: (n, outputs)
        rng: Draws the batches.
        updates: How many.
        expectile: A half is least squares; above it, the fit errs on the high side.
        tick: Is called after each update.
    """
    optimizer = adam(shared_parameter(network), RATE, WEIGHT_DECAY)
    labels = labels.astype(np.float32)
    too_low, too_high = np.array([2 * expectile, 2 * (1 - expectile)], np.float32) / BATCH
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = RATE * min((update + 1) / WARMUP_UPDATES, 1 - update / updates)
        rows = rng.integers(len(inputs), size=BATCH)
        activations = network.forward(inputs.take(rows, axis=0))
        error = activations[-1] - labels.take(rows, axis=0)
        network.backward(activations, error * np.where(error < 0, too_low, too_high))
        optimizer.step()
        tick()
