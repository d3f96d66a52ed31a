"""The global random generators of Python, NumPy and torch, which users' code may draw from."""

import importlib.abc
import importlib.machinery
import random
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from shieldbench.contracts.arrays import Rng


def seed_globals(rng: Rng) -> None:
    """Seed all three from `rng`. If torch has not been imported, it is seeded as soon as it is."""
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)
    else:
        _TORCH.seed = seed
        if _TORCH not in sys.meta_path:
            sys.meta_path.insert(0, _TORCH)


def global_state() -> tuple[Any, ...]:
    """Differs after any of the three was drawn from."""
    _, words, *place = np.random.get_state()  # noqa: NPY002
    torch = sys.modules.get("torch")
    return random.getstate(), np.asarray(words).tobytes(), place, torch and torch.get_rng_state().numpy().tobytes()


class _SeedsTorchOnImport(importlib.abc.MetaPathFinder):
    """Importing torch just to seed it would cost each job seconds."""

    seed = 0

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "torch" else None
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_seed(torch: ModuleType) -> None:
                execute(torch)
                torch.default_generator.manual_seed(self.seed)

            loader.exec_module = execute_and_seed
        return spec


_TORCH = _SeedsTorchOnImport()
