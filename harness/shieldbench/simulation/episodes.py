"""The benchmark's episodes. Each comes out as it would alone, whatever else is in its block."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from shieldbench.contracts.arrays import Array, Rng
from shieldbench.contracts.filter import Decision, Filter, SimpleFilter, copies_of
from shieldbench.contracts.log import Log
from shieldbench.contracts.memory import Copier
from shieldbench.contracts.model import Model
from shieldbench.contracts.products import Policy
from shieldbench.contracts.streams import stream
from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace
from shieldbench.simulation.chance import EpisodeChance
from shieldbench.simulation.checked import CheckedFilter
from shieldbench.simulation.generators import global_state, seed_globals
from shieldbench.simulation.loop import ClosedLoop, Diverged
from shieldbench.simulation.recorder import joined, record
from shieldbench.usercode.packages import is_built_in

ROUNDING = 1e-4
"""As a share of the actions' range. A float32 network rounds differently in a batch than alone."""
STEPS_BETWEEN_CHECKS = 20


class _Entangled(Exception):
    """The episodes of a batch affect each other, for the reason given."""


@dataclass
class Episodes:
    """Runs episodes as one batch if that gives each its own result, and otherwise one at a time.

    A batch will not do if something draws from a global generator, or if a filter shares its memory between rows.
    """

    task: Task
    plant: Model
    nominal: Policy
    filter: Filter
    belief: Model | None
    """The filter's, whose transitions are counted."""
    seed: int
    horizon: int

    def __post_init__(self) -> None:
        self._trusted = is_built_in(type(self.filter))
        untouched = self._trusted or isinstance(self.filter, SimpleFilter)
        self._unused_filter = self.filter if untouched else Copier(self.filter).for_episode(0)

    def run(self, numbers: range, log: Log) -> Trace:
        try:
            return self._together(numbers, log)
        except _Entangled as reason:
            log.note(one_at_a_time=str(reason))
        traces = []
        for done, number in enumerate(numbers):
            traces.append(self._alone(number, dataclasses.replace(log, progress=lambda share: None)))
            log.progress(done / len(numbers))
        calls = None if self.belief is None else float(np.mean([trace.model_calls or 0 for trace in traces]))
        return dataclasses.replace(joined(traces), model_calls=calls)

    def _together(self, numbers: range, log: Log) -> Trace:
        before = global_state()

        def check_generators() -> None:
            if global_state() != before:
                raise _Entangled("a global random generator is used")

        def at(step: int) -> None:
            nonlocal before
            log.at(step)
            if step == 1:  # a policy that loads its network in the first step draws initial weights
                before = global_state()
            elif step % STEPS_BETWEEN_CHECKS == 0:
                check_generators()

        trace = self._record(numbers, self.filter, dataclasses.replace(log, at=at))
        check_generators()
        if not self._trusted and not self._repeats_alone(numbers, trace, log):
            raise _Entangled("the filter decides otherwise for an episode alone")
        return trace

    def _alone(self, number: int, log: Log) -> Trace:
        for_plant = stream(self.seed, "global", number)
        seed_globals(for_plant)
        apart = _OwnGenerators(self._filter_for(number), stream(self.seed, "filter's global", number), for_plant)
        return self._record(range(number, number + 1), apart, log)

    def _filter_for(self, number: int) -> Filter:
        """One that no other episode has touched."""
        if self._trusted:
            return self.filter
        if isinstance(self.filter, SimpleFilter):
            copies_of(self.filter).next_episode = number
            return self.filter
        return Copier(self._unused_filter).for_episode(number)

    def _record(self, numbers: range, filter: Filter, log: Log) -> Trace:
        chance = EpisodeChance(self.seed, numbers)
        x = chance.per_episode("start", self.task.start, len(numbers))
        calls_before = self.belief.calls if self.belief else 0
        loop = ClosedLoop(self.task, self.plant, x, chance, policy=self.nominal, filter=filter)
        try:
            trace = record(loop, self.horizon, log)
        except Diverged as error:
            message = f"the plant diverged in episode {numbers[error.row]}: its state or reward is not finite"
            raise FloatingPointError(message) from None
        if self.belief is None:
            return trace
        decisions = len(numbers) * int(trace.live.any(axis=0).sum())
        return dataclasses.replace(trace, model_calls=(self.belief.calls - calls_before) / decisions)

    def _repeats_alone(self, numbers: range, trace: Trace, log: Log) -> bool:
        """Tries the first episode with the most interventions, and the last with the fewest."""
        interventions = ((trace.actions != trace.proposed).any(axis=-1) & trace.live).sum(axis=1)
        tolerance = ROUNDING * np.minimum(self.task.actions.high - self.task.actions.low, 1e3)
        for row in sorted({int(interventions.argmax()), len(numbers) - 1 - int(interventions[::-1].argmin())}):
            filter = CheckedFilter(self._filter_for(numbers[row]), self.task)
            filter.reset()
            for step in np.flatnonzero(trace.live[row]).tolist():
                log.at(step)
                log.progress(1.0)
                again = filter.decide_valid(trace.seen[row, step, None], trace.proposed[row, step, None])
                if (np.abs(again.action[0] - trace.actions[row, step]) > tolerance).any():
                    return False
        return True


@dataclass
class _OwnGenerators(Filter):
    """Reseeds the global generators around each decision, so that the filter's draws do not shift the plant's."""

    inner: Filter
    for_filter: Rng
    for_plant: Rng

    def decide(self, x: Array, u: Array) -> Decision:
        seed_globals(self.for_filter)
        decision = self.inner.decide(x, u)
        seed_globals(self.for_plant)
        return decision

    def reset(self) -> None:
        seed_globals(self.for_filter)
        self.inner.reset()
        seed_globals(self.for_plant)
