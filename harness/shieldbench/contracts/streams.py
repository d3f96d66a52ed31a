"""Named random streams."""

import zlib

import numpy as np

from shieldbench.contracts.arrays import Rng


def stream(seed: int, name: str, index: int = 0) -> Rng:
    """A generator that depends on its arguments alone, and is independent of every other stream."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), index)))
