"""The global generators of NumPy, Python and torch, from which some environments draw."""

import contextlib
import ctypes
import random
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

MT19937_BYTES = 4 * (624 + 1)
"""Its key and its position."""


class GlobalGenerators(NamedTuple):
    """Their states."""

    numpy: Any
    python: tuple[Any, ...]
    torch: Any
    """None while torch has not been imported."""

    @classmethod
    def current(cls) -> Self:
        torch = sys.modules.get("torch")
        return cls(np.random.get_state(legacy=False), random.getstate(), torch and torch.get_rng_state())  # noqa: NPY002

    def restore(self) -> None:
        np.random.set_state(self.numpy)  # noqa: NPY002
        random.setstate(self.python)
        if self.torch is not None:
            sys.modules["torch"].set_rng_state(self.torch)


def globals_fingerprint() -> tuple[Any, ...]:
    """Changes when any of them draws. NumPy's is read in place, since `get_state` takes longer than many a step."""
    bits: Any = np.random.get_bit_generator()
    is_default = isinstance(bits, np.random.MT19937)
    numpy_state = ctypes.string_at(bits.ctypes.state_address, MT19937_BYTES) if is_default else repr(bits.state)
    torch = sys.modules.get("torch")
    return numpy_state, random.getstate(), torch and torch.get_rng_state().numpy().tobytes()


def seed_globals(seed: int) -> None:
    """Seed all three, from a number below 2**31."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    if "torch" in sys.modules:  # from the same number, torch would repeat NumPy's stream
        sys.modules["torch"].default_generator.manual_seed(seed + 2**31)


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed them for a block of code, and put them back afterwards."""
    before = GlobalGenerators.current()
    seed_globals(seed)
    try:
        yield
    finally:
        before.restore()
