"""What a task must keep to."""

import numpy as np

from shieldbench.authoring.bench import Bench, Idle
from shieldbench.authoring.conformance.building import reloaded
from shieldbench.authoring.examination import ROWS, Examination, close
from shieldbench.contracts.arrays import Array, Box, Rng
from shieldbench.contracts.task import Task


def examine_task(exam: Examination, bench: Bench) -> None:
    task = bench.task
    rng = np.random.default_rng(0)
    _properties(exam, task)
    x = exam.sampler("start", task.start, (task.states.size,))
    u = task.random_actions(rng, ROWS)
    _transitions(exam, task, x, u)
    _physics_by_row(exam, task, x, u)
    _embedding(exam, task, u, rng)
    if not exam.faults:
        with exam.running("an episode of random actions"):
            x, u = bench.situations(ROWS)
        _transitions(exam, task, x, u)
        _crash_reward(exam, bench)
    reloaded(exam, "the task", task)


def _properties(exam: Examination, task: Task) -> None:
    with exam.running("a property of the task"):
        boxes = {"states": task.states, "actions": task.actions}
        names = task.constraints
    for name, box in boxes.items():
        is_box = isinstance(box, Box)
        exam.require("shapes", is_box, f"{name} is no sb.Box", "use sb.Box.between(low, high)", fatal=True)
        low = exam.array(f"the box {name}", box.low, (box.size,))
        high = exam.array(f"the box {name}", box.high, (box.size,))
        exam.require("bounds", (low <= high).all(), f"{name} has a low above its high", "swap them", fatal=True)
    named = not isinstance(names, str) and len(names) and all(isinstance(name, str) for name in names)
    exam.require("shapes", named, f"constraints is {names!r}", 'give a tuple of names, such as ("wall",)', fatal=True)
    if task.choices is not None:
        exam.array("choices", task.choices, (None, task.actions.size))


def _transitions(exam: Examination, task: Task, x: Array, u: Array) -> None:
    x_next = exam.rowwise("step", lambda x, u: task.step(x, u, task.physics), [x, u], (task.states.size,))
    exam.rowwise("reward", task.reward, [x, u, x_next])
    exam.rowwise("observe", task.observe, [x_next], (None,))
    exam.rowwise("crashed", task.crashed, [x_next])
    margins = exam.rowwise("margins", task.margins, [x_next], (len(task.constraints),), finite=False)
    cost = exam.rowwise("cost", task.cost, [x_next])
    least_cost = np.where((margins < 0).any(axis=1), task.unsafe_cost, 0)
    exam.require(
        "bounds",
        (cost >= least_cost).all(),
        "cost is negative, or under unsafe_cost in a state that violates a constraint",
        "raise the cost there, or lower unsafe_cost",
    )


def _physics_by_row(exam: Examination, task: Task, x: Array, u: Array) -> None:
    physics = task.physics
    stacked = [np.stack([np.asarray(value, float)] * ROWS) for value in physics.values()]

    def step(x: Array, u: Array, *values: Array) -> Array:
        with exam.running("step", "shapes", "each entry of physics is its nominal value, or has one row per state"):
            return task.step(x, u, dict(zip(physics, values, strict=True)))

    varied = exam.call("step", step, x, u, *stacked)
    exam.require(
        "batch consistency",
        np.shape(varied) == x.shape and close(varied, task.step(x.copy(), u.copy(), physics)),
        "step gives other states when every row has its own copy of the nominal physics",
        "an uncertain parameter arrives with a leading axis, so a number becomes (n,): combine it with u[:, 0], not u",
    )


def _embedding(exam: Examination, task: Task, u: Array, rng: Rng) -> None:
    points = exam.rowwise("embed", task.embed, [u], (None,))
    far = points + 3 * np.ptp(points) * rng.standard_normal(points.shape)
    nearest = exam.rowwise("project", task.project, [far], (task.actions.size,))
    valid = task.allows(nearest).all()
    exam.require("bounds", valid, "project gave an invalid action", "clip it to the task's actions")


def _crash_reward(exam: Examination, bench: Bench) -> None:
    if bench.trace.live.all():
        return
    traces = bench.trace, bench.episodes(Idle(bench.task))
    earned = max(trace.rewards[trace.live].mean() for trace in traces)
    finding = f"crashing pays: random and idle actions earn at most {earned:.4g} a step, less than crash_reward"
    exam.require("bounds", earned >= bench.task.crash_reward, finding, "lower crash_reward")
