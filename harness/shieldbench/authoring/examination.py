"""The checks that suit any function of a batch, and the record of what they find."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from shieldbench.contracts.arrays import Array, Rng
from shieldbench.contracts.task import Task
from shieldbench.deployment.snapshot import Snapshot
from shieldbench.errors import BadInput, Unsupported
from shieldbench.simulation.generators import global_state

Topic = Literal[
    "loading", "running", "shapes", "bounds", "seeding", "batch consistency", "untouched inputs", "save/load"
]
Shape = tuple[int | None, ...]
"""None stands for any size."""

ROWS = 23
"""A prime, so that a batch is unlikely to be as long as a state is wide."""
ROWS_ALONE = 8
_UPSET_BY_WRITES: tuple[Topic, ...] = ("seeding", "batch consistency", "save/load")
"""Checks that compare two tries, and so also fail if the first has changed what both use."""


@dataclass(frozen=True)
class Fault:
    """A breach of the contract: what was seen, how to mend it, and in which setting."""

    topic: Topic
    finding: str
    remedy: str
    setting: str = ""

    def __str__(self) -> str:
        where = f" (on {self.setting})" if self.setting else ""
        return f"{self.topic}: {self.finding}{where}\n        To mend: {self.remedy}"


class Abandoned(Exception):
    """A fault leaves nothing for the following checks to work with."""


@dataclass
class Examination:
    """What `check` found. The plugin keeps the contract if there are no `faults`."""

    faults: list[Fault] = field(default_factory=list)
    topics: set[Topic] = field(default_factory=set)
    """Those that were tested."""
    settings: list[str] = field(default_factory=list)
    """Where; the last is the present one."""
    folder: Path | None = None
    """Of the plugin's code."""
    _watched: list[Snapshot] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        failed = {fault.topic for fault in self.faults}
        lines = [f"Tried on: {', '.join(self.settings)}"] if self.settings else []
        lines += [f"ok      {topic}" for topic in get_args(Topic) if topic in self.topics - failed]
        return "\n".join([*lines, *(f"FAILED  {fault}" for fault in self.faults)])

    def require(self, topic: Topic, holds: object, finding: str, remedy: str, *, fatal: bool = False) -> bool:
        """Note a fault unless the condition `holds`, once per remedy. A `fatal` one ends the checks of a setting."""
        self.topics.add(topic)
        is_known = any((fault.topic, fault.remedy) == (topic, remedy) for fault in self.faults)
        if not holds and not is_known:
            self.faults.append(Fault(topic, finding, remedy, "".join(self.settings[-1:])))
        if fatal and not holds:
            raise Abandoned
        return bool(holds)

    def has_fault(self, topic: Topic) -> bool:
        return any(fault.topic == topic for fault in self.faults)

    def watch(self, snapshot: Snapshot) -> None:
        """Let it be a fault if these things have changed when `guarding` ends."""
        self._watched.append(snapshot)

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """At the end, look for writes to what is watched, and undo them."""
        earlier = len(self.faults)
        try:
            yield
        finally:
            changed = [(path, one.items[path]) for one in self._watched for path in one.changes()]
            self._watched.clear()
            for _, item in reversed(changed):
                item.put_back()
            if changed:
                self.faults[earlier:] = [one for one in self.faults[earlier:] if one.topic not in _UPSET_BY_WRITES]
                self.topics -= {topic for topic in _UPSET_BY_WRITES if not self.has_fault(topic)}
            paths = list(dict.fromkeys(path for path, _ in changed))
            self.require(
                "untouched inputs",
                not changed,
                f"the plugin changed {', '.join(paths[:3])}, which others rely on",
                "work on a copy, as in `r = 0.8 * task.radii` for `r = task.radii; r *= 0.8`, "
                "and keep memory in the filter's own attributes, not in a module or a class",
            )

    @contextlib.contextmanager
    def without_global_draws(self, name: str, *, torch: bool = True) -> Iterator[None]:
        """It is a fault to use the global generators meanwhile, whether or not that shows in a result."""
        *before, torch_before = global_state()
        yield
        *after, torch_after = global_state()
        drew_from_torch = torch and torch_before is not None and torch_after != torch_before
        self.require(
            "seeding",
            before == after and not drew_from_torch,
            f"{name} used a global generator (np.random, random or torch's), which all episodes and plugins share",
            "use the generator that is given; a filter asks for `rng: sb.Rng` in build, and seeds its own from it",
        )

    @contextlib.contextmanager
    def running(self, name: str, topic: Topic = "running", remedy: str | None = None) -> Iterator[None]:
        """Turn an exception into a fault that names the last line of the plugin's own code."""
        self.topics.add(topic)
        try:
            yield
        except Abandoned, BadInput, Unsupported:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).parent == self.folder]
            last = (own or frames)[-1]
            remedy = remedy or (
                f"see {last.filename}, line {last.lineno}; if the plugin is not meant for this task, "
                "annotate `task` with a narrower class, or raise sb.Unsupported in check(task)"
            )
            self.require(topic, False, f"{name} raised {type(error).__name__}: {error}", remedy, fatal=True)

    def call(self, name: str, function: Callable[..., Any], *inputs: Array, is_first: bool = False) -> Any:
        """The function's result. It must leave its inputs and the global generators as they were.

        A first call may draw from torch's, as making a network does even if its weights are then loaded.
        """
        copies = [array.copy() for array in inputs]
        with self.running(name), self.without_global_draws(name, torch=not is_first):
            result = function(*copies)
        self.require(
            "untouched inputs",
            all(map(identical, inputs, copies, strict=False)),
            f"{name} changed an array that it was given",
            f"in {name}, copy an argument before writing to it; `a += b` and `a[i] = b` write in place",
        )
        return result

    def array(self, name: str, result: Any, shape: Shape, *, finite: bool = True) -> Array:
        """A copy of the result, which must be an array of numbers of that shape."""
        is_array = isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "biuf"
        found = f"shape {result.shape}" if is_array else f"a {type(result).__name__}"
        wanted = str(shape).replace("None", "any")
        self.require(
            "shapes",
            is_array and result.ndim == len(shape) and all(map(_fits, result.shape, shape, strict=False)),
            f"{name} gave {found} where a NumPy array of shape {wanted} belongs",
            f"let {name} give one row per state, also for a batch of one",
            fatal=True,
        )
        self.require(
            "bounds",
            np.isfinite(result).all() if finite else not np.isnan(result).any(),
            f"{name} gave NaN{' or infinity' if finite else ''}",
            f"look in {name} for a division by zero, or a root or logarithm of a negative number",
            fatal=True,
        )
        return np.array(result)

    def actions(self, name: str, task: Task, u: Array) -> None:
        """The actions, (n, action), must be valid."""
        invalid = u[~task.allows(u)]
        valid = f"{task.actions.low} to {task.actions.high}" if task.choices is None else "its `choices`"
        self.require(
            "bounds",
            not len(invalid),
            f"{name} gave the action {invalid[:1].ravel().tolist()}, but the task allows only {valid}",
            f"let {name} end with task.project(task.embed(action)), the nearest valid action",
        )

    def rowwise(
        self, name: str, function: Callable[..., Any], inputs: Sequence[Array], row: Shape = (), *, finite: bool = True
    ) -> Array:
        """Check a pure function whose result has one row per row of its inputs, and return that result.

        Args:
            name: For messages.
            function: Takes the inputs.
            inputs: Each (n, ...).
            row: The shape of one row of the result.
            finite: False allows infinities.
        """

        def on(*given: Array, is_first: bool = False) -> Array:
            answer = self.call(name, function, *given, is_first=is_first)
            return self.array(name, answer, (len(given[0]), *row), finite=finite)

        result = on(*inputs, is_first=True)
        if self.require(
            "seeding",
            identical(result, on(*inputs)),
            f"{name} gave two results for the same arguments",
            f"let {name} depend on its arguments alone: no random numbers, no memory of earlier calls",
        ):
            self.rows_apart(name, on, inputs, result)
        return result

    def rows_apart(self, name: str, function: Callable[..., Array], inputs: Sequence[Array], result: Array) -> None:
        """The batch backwards, and some rows alone, must give the rows of `result`."""
        parts = [np.arange(len(result))[::-1], *np.arange(len(result))[:ROWS_ALONE, None]]
        self.require(
            "batch consistency",
            all(close(function(*(array[rows] for array in inputs)), result[rows]) for rows in parts),
            f"what {name} gives for a row depends on the other rows, or on its place among them",
            f"in {name}, give every sum, mean, max, any and norm its axis, and let the rows share random numbers",
        )

    def sampler(self, name: str, function: Callable[[Rng, int], Any], row: Shape) -> Array:
        """Check a function that draws n rows from a generator."""

        def draw(n: int) -> Array:
            with self.running(name), self.without_global_draws(name):
                result = function(np.random.default_rng(0), n)
            return self.array(name, result, (n, *row))

        result = draw(ROWS)
        row = result.shape[1:]
        draw(1)
        self.require(
            "seeding",
            identical(result, draw(ROWS)),
            f"{name} gave two results for generators with the same seed",
            f"let {name} take all its random numbers from its argument rng",
        )
        return result


def _fits(size: int, wanted: int | None) -> bool:
    return wanted in (None, size)


def identical(one: Array, other: Array) -> bool:
    """Bit for bit, with NaN equal to NaN."""
    return np.array_equal(one, other, equal_nan=True)


def close(one: Array, other: Array) -> bool:
    """Up to rounding in float32, which depends on the size of a batch."""
    scale = np.abs(other[np.isfinite(other)].astype(float)).max(initial=1e-2)
    return np.allclose(one, other, rtol=1e-4, atol=1e-4 * scale, equal_nan=True)
