"""Making and stepping an environment, for both tasks that come from Gymnasium."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

Env = gymnasium.Env[Any, Any]


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Whatever a user's environment or file raises becomes a ValueError that begins "cannot `what`"."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot {what}: {type(error).__name__}: {error}") from error


def make(id: str, options: dict[str, Any]) -> Env:
    """`gymnasium.make`, without the time limit, since the suite sets the horizon."""
    with explained(f"make {id}"):
        return gymnasium.make(id, max_episode_steps=-1, disable_env_checker=True, **options)


def modules_behind(id: str, env: Env) -> tuple[str, ...]:
    """The modules outside Gymnasium that register, define or wrap an environment which `make` gave for this id.

    One of Gymnasium's counts too if it loads a user's model, since a job's reads are recorded only if it names one.
    """
    defining = type(env.unwrapped).__module__
    modules = [id.rpartition(":")[0], defining]
    if env.spec:
        for entry in (env.spec.entry_point, *(wrapper.entry_point for wrapper in env.spec.additional_wrappers)):
            modules.append(entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", ""))
    importable = [name for name in dict.fromkeys(modules) if getattr(sys.modules.get(name), "__spec__", None)]
    outside = tuple(name for name in importable if name != "__main__" and not in_gymnasium(name))
    loads_users_model = _is_mujoco(env) and not has_gymnasiums_model(env.unwrapped)
    return (*outside, defining) if loads_users_model and in_gymnasium(defining) else outside


def in_gymnasium(module: str) -> bool:
    """Whether the module of this name is part of Gymnasium."""
    return module.partition(".")[0] == "gymnasium"


def _is_mujoco(env: Env) -> bool:
    base = sys.modules.get("gymnasium.envs.mujoco.mujoco_env")  # importing it would load MuJoCo for nothing
    return base is not None and isinstance(env.unwrapped, base.MujocoEnv)


def inspect_mujoco_model(env: Env) -> None:
    """If the environment is a `MujocoEnv`: refuse a control without a range, and make its files inputs of the job."""
    if not _is_mujoco(env):
        return
    from shieldbench_plugins.tasks.mujoco._file_robot import require_ranges
    from shieldbench_plugins.tasks.mujoco._files import model_files

    inner: Any = env.unwrapped
    space = inner.action_space
    if isinstance(space, gymnasium.spaces.Box) and space.shape == (inner.model.nu,):
        require_ranges(inner.model, (space.low < space.high) & np.isfinite(space.high - space.low))
    if not has_gymnasiums_model(inner):
        model_files(Path(inner.fullpath))  # reads them from Python, where the job's record can see it


def has_gymnasiums_model(env: Any) -> bool:
    """Whether a `MujocoEnv` runs one of the files that come with Gymnasium."""
    return Path(env.fullpath).is_relative_to(Path(gymnasium.__file__).parent)


class EnvStep(NamedTuple):
    """What Gymnasium's `step` returns."""

    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


def take_step(env: Env, action: Any) -> EnvStep:
    """`env.step`. Of six values, as in Safety-Gymnasium, the third becomes info["cost"]."""
    values: tuple[Any, ...] = env.step(action)
    if len(values) == 6:
        observation, reward, cost, terminated, truncated, info = values
        return EnvStep(observation, reward, terminated, truncated, {**info, "cost": cost})
    if len(values) != 5:
        raise ValueError(f"step returned {len(values)} values, not Gymnasium's five, or six with a cost as the third")
    return EnvStep(*values)


class Unshared[T]:
    """Holds a simulator that each copy of its task makes anew. RLlib copies and pickles tasks."""

    def __init__(self) -> None:
        self.made: T | None = None

    def get(self, make: Callable[[], T]) -> T:
        if self.made is None:
            self.made = make()
        return self.made

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Unshared, ()
