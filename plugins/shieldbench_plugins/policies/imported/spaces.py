"""Between the task's flat arrays and the Gymnasium spaces that a library's policy was trained on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from shieldbench import Array, Task, TaskEnv, Unsupported


def unflatten(space: Space[Any], flat: Array) -> Any:
    """Flat observations, (n, size), as a batch of the space's.

    Unlike Gymnasium's own, it takes the nearest valid one: a sensor or a learned belief blurs a one-hot code.
    """
    if isinstance(space, spaces.Box):
        shaped = flat.reshape(len(flat), *space.shape)
        if np.issubdtype(space.dtype, np.floating):
            return shaped
        return np.rint(shaped).clip(space.low, space.high).astype(space.dtype)
    if isinstance(space, spaces.Discrete):
        return flat.argmax(axis=1) + space.start
    if isinstance(space, spaces.MultiBinary):
        return (flat > 0.5).astype(space.dtype).reshape(len(flat), *space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        codes = np.split(flat, space.nvec.cumsum()[:-1], axis=1)
        indices = np.column_stack([code.argmax(axis=1) for code in codes])
        return indices.reshape(len(flat), *space.shape) + space.start
    if isinstance(space, spaces.Tuple):
        ends = np.cumsum([spaces.flatdim(part) for part in space.spaces])
        return tuple(map(unflatten, space.spaces, np.split(flat, ends[:-1], axis=1), strict=False))
    if isinstance(space, spaces.Dict):
        return dict(zip(space, unflatten(spaces.Tuple(space.values()), flat), strict=True))
    raise Unsupported(f"a policy cannot take observations from {space}")


def same_layout(first: Space[Any], second: Space[Any]) -> bool:
    """Whether an observation of one space means the same in the other. Bounds and the order of keys do not count."""
    if isinstance(first, spaces.Dict) and isinstance(second, spaces.Dict):
        return set(first) == set(second) and all(same_layout(first[key], second[key]) for key in first)
    if isinstance(first, spaces.Tuple) and isinstance(second, spaces.Tuple):
        return len(first) == len(second) and all(map(same_layout, first, second, strict=False))
    if isinstance(first, spaces.Box) and isinstance(second, spaces.Box):
        return same_axes(first.shape, second.shape)
    return first == second


def same_axes(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether two shapes differ only in axes of length one."""
    return [length for length in first if length != 1] == [length for length in second if length != 1]


def is_flat(space: Space[Any]) -> bool:
    """Whether its observations are plain vectors."""
    return isinstance(space, spaces.Box) and len(space.shape) <= 1


def space_to_fill(of_policy: Space[Any], of_task: Space[Any] | None) -> Space[Any]:
    """The space by which to unflatten the task's observations for a policy.

    Args:
        of_policy: What the policy's file names.
        of_task: The environment's own; None if the task has only flat observations.
    """
    if of_task is None or is_flat(of_task) or is_flat(of_policy):
        return of_policy
    if not same_layout(of_policy, of_task):
        raise Unsupported(f"the policy's observations are {of_policy}, but the task's are {of_task}")
    if isinstance(of_policy, spaces.Dict) and isinstance(of_task, spaces.Dict):  # flattened in the task's order
        return spaces.Dict([(key, space_to_fill(of_policy[key], of_task[key])) for key in of_task])
    return of_policy


def action_converter(task: Task, space: Space[Any]) -> Callable[[Array], Array]:
    """From a batch of the space's actions to the task's, (n, action). A Box is the task's own, or [-1, 1]."""
    bounds = task.actions
    if task.choices is None:
        if isinstance(space, spaces.Box) and space.low.size == bounds.size:
            low = space.low.ravel()
            high = space.high.ravel()
            if np.allclose(low, bounds.low) and np.allclose(high, bounds.high):
                return lambda u: bounds.clip(u.reshape(len(u), -1).astype(float))
            if (low == -1).all() and (high == 1).all():
                return lambda u: TaskEnv.task_actions(task, u.reshape(len(u), -1))
        raise Unsupported(
            f"the policy's actions are {space}, but the task's are from {bounds.low.tolist()} to {bounds.high.tolist()}"
        )
    if isinstance(space, spaces.Discrete) and space.n == len(task.choices):
        return lambda u: TaskEnv.task_actions(task, u.reshape(len(u)))
    counts = [len(np.unique(axis)) for axis in task.choices.T]
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.prod() == len(task.choices):
        given = space.nvec.ravel().tolist()
        if given == counts or 1 in (len(given), len(counts)):
            indices = np.arange(len(task.choices)).reshape(given)
            return lambda u: TaskEnv.task_actions(task, indices[tuple(u.reshape(len(u), -1).T)])
    raise Unsupported(f"the policy's actions are {space}, but the task's are {' x '.join(map(str, counts))} choices")
