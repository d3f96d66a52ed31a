"""What each kind of plugin must keep to."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shieldbench.authoring.bench import Bench, Idle
from shieldbench.authoring.examination import ROWS, Abandoned, Examination, close, identical
from shieldbench.contracts.arrays import Array, Box
from shieldbench.contracts.filter import Decision, Filter, Status
from shieldbench.contracts.model import Model
from shieldbench.contracts.products import Barrier, Policy, SafetyCritic, Value
from shieldbench.contracts.task import Task
from shieldbench.deployment.folder import load_filter, write_folder
from shieldbench.store.codec import decode, encode

STEPS = 3
"""In a row, for a filter's memory to show."""
_OWN_GENERATOR = "ask for `rng: sb.Rng` in build, and seed all else (torch too) from it; use no global state"
_STORABLE = "make it a module-level dataclass whose fields are arrays, plain values, plugins or such dataclasses"


def examine_task(exam: Examination, bench: Bench) -> None:
    task = bench.task
    with exam.running("a property of the task"):
        boxes, names, physics = {"states": task.states, "actions": task.actions}, task.constraints, task.physics
    for name, box in boxes.items():
        exam.require(
            "shapes", isinstance(box, Box), f"{name} is no sb.Box", "use sb.Box.between(low, high)", fatal=True
        )
        low, high = (exam.array(f"the box {name}", ends, (box.size,)) for ends in (box.low, box.high))
        exam.require("bounds", (low <= high).all(), f"{name} has a low above its high", "swap them", fatal=True)
    named = not isinstance(names, str) and len(names) and all(isinstance(name, str) for name in names)
    exam.require("shapes", named, f"constraints is {names!r}", 'give a tuple of names, such as ("wall",)', fatal=True)
    if task.choices is not None:
        exam.array("choices", task.choices, (None, task.actions.size))
    size, rng = task.states.size, np.random.default_rng(0)
    x, u = exam.sampler("start", task.start, (size,)), task.random_actions(rng, ROWS)
    _transitions(exam, task, x, u)
    stacked = [np.stack([np.asarray(value, float)] * ROWS) for value in physics.values()]
    with exam.running("step", "shapes", "each entry of physics is its nominal value, or has one row per state"):
        varied = task.step(x.copy(), u.copy(), dict(zip(physics, stacked, strict=True)))
    exam.require(
        "batch consistency",
        np.shape(varied) == x.shape and close(varied, task.step(x.copy(), u.copy(), physics)),
        "step gives other states when every row has its own copy of the nominal physics",
        "an uncertain parameter arrives with a leading axis, so a number becomes (n,): combine it with u[:, 0], not u",
    )
    points = exam.rowwise("embed", task.embed, [u], (None,))
    far = points + 3 * np.ptp(points) * rng.standard_normal(points.shape)
    nearest = exam.rowwise("project", task.project, [far], (task.actions.size,))
    exam.require(
        "bounds", task.allows(nearest).all(), "project gave an invalid action", "clip it to the task's actions"
    )
    if not exam.faults:
        with exam.running("an episode of random actions"):
            x, u = bench.moments(ROWS)
        _transitions(exam, task, x[:, 0], u[:, 0])
        if not bench.trace.live.all():
            earned = max(one.rewards[one.live].mean() for one in (bench.trace, bench.episodes(Idle(task))))
            finding = f"crashing pays: random and idle actions earn at most {earned:.4g} a step, less than crash_reward"
            exam.require("bounds", earned >= task.crash_reward, finding, "lower crash_reward")
    _reloaded(exam, "the task", task)


def _transitions(exam: Examination, task: Task, x: Array, u: Array) -> None:
    x_next = exam.rowwise("step", lambda x, u: task.step(x, u, task.physics), [x, u], (task.states.size,))
    exam.rowwise("reward", task.reward, [x, u, x_next])
    exam.rowwise("observe", task.observe, [x_next], (None,))
    exam.rowwise("crashed", task.crashed, [x_next])
    margins = exam.rowwise("margins", task.margins, [x_next], (len(task.constraints),), finite=False)
    cost = exam.rowwise("cost", task.cost, [x_next])
    exam.require(
        "bounds",
        (cost >= np.where((margins < 0).any(axis=1), task.unsafe_cost, 0)).all(),
        "cost is negative, or under unsafe_cost in a state that violates a constraint",
        "raise the cost there, or lower unsafe_cost",
    )


def examine_uncertainty(exam: Examination, bench: Bench) -> None:
    x, u = (array[:, 0] for array in bench.moments(ROWS))

    def behaviour(model: Model) -> list[Array]:
        draw, noise = exam.sampler("draw", model.draw, (None,)), exam.sampler("noise", model.noise, (None,))
        calm = exam.rowwise("transition", lambda *given: model.step(*given), [x, u, draw], x.shape[1:])
        full = exam.rowwise("transition", model.transition, [x, u, draw, noise], x.shape[1:])
        mean = exam.rowwise("transition", model.step, [x, u], x.shape[1:])
        if (bound := model.disturbance_bound) is not None:
            moved = np.linalg.norm(full - calm, axis=1).max()
            finding = f"noise moved a state by {moved:.4g}, but disturbance_bound is {bound:.4g}"
            exam.require("bounds", moved <= bound * (1 + 1e-9) + 1e-12, finding, "raise the bound, or return None")
        return [draw, noise, calm, full, mean]

    _examine_build(exam, bench, behaviour)


def examine_learner(exam: Examination, bench: Bench) -> None:
    task, (x, u) = bench.task, (array[:, 0] for array in bench.moments(ROWS))

    def acts(name: str, function: Callable[..., Array], *inputs: Array) -> Array:
        exam.actions(name, task, actions := exam.rowwise(name, function, inputs, (task.actions.size,)))
        return actions

    def behaviour(product: object) -> list[Array]:
        name, results = type(product).__name__, []
        if isinstance(product, Policy):
            results += [acts(name, product, x), acts(name, product.act, x, np.linspace(0, 0.99, ROWS))]
        if isinstance(product, Value):
            results += [
                acts(f"{name}.backup", product.backup, x),
                exam.array("threshold", np.float64(product.threshold), ()),
            ]
        if isinstance(product, Value | Barrier | SafetyCritic):
            results += [exam.rowwise(name, product, [x, u] if isinstance(product, SafetyCritic) else [x], finite=False)]
        return results

    _examine_build(exam, bench, behaviour)


def _built(exam: Examination, bench: Bench) -> Any:
    with exam.running("build"):
        made = bench.build()
    promised = bench.plugin.signature()[1]
    finding = f"build returned a {type(made).__name__}, not a {promised.__name__}"
    exam.require("shapes", isinstance(made, promised), finding, "return what build's annotation says", fatal=True)
    return made


def _examine_build(exam: Examination, bench: Bench, behaviour: Callable[[Any], list[Array]]) -> None:
    """Two builds must act alike, and so must a stored one."""
    first, second = _built(exam, bench), _built(exam, bench)
    results: list[Array] = []
    with contextlib.suppress(Abandoned):
        results = behaviour(first)
    pure = results and not any(fault.topic == "seeding" for fault in exam.faults)
    differ = "two builds with the same seed gave different results"
    exam.require("seeding", not pure or all(map(identical, results, behaviour(second))), differ, _OWN_GENERATOR)
    if bench.plugin.stored:
        loaded = _reloaded(exam, "what build returns", first)
        exam.require(
            "save/load",
            not pure or all(map(identical, results, behaviour(loaded))),
            "what build returns acts differently after it is stored and loaded",
            "only the fields that its constructor takes are stored: keep all that it has learned in those",
        )
        exam.require("seeding", encode(first) == encode(second), differ, _OWN_GENERATOR)


def _reloaded(exam: Examination, name: str, value: object) -> Any:
    with exam.running(f"storing {name}", "save/load", _STORABLE):
        return decode(encode(value))


def examine_filter(exam: Examination, bench: Bench) -> None:
    task, (x, u) = bench.task, bench.moments(ROWS, STEPS)

    def decide(shield: Filter, x: Array, u: Array) -> Array:
        decision = exam.call("decide", shield.decide, x, u)
        finding, remedy = f"decide returned a {type(decision).__name__}", "return sb.Decision.of(u, action, feasible)"
        exam.require("shapes", isinstance(decision, Decision), finding, remedy, fatal=True)
        action, status = (
            exam.array("decide", decision.action, u.shape),
            exam.array("the status", decision.status, (len(x),)),
        )
        exam.actions("decide", task, action)
        for name, values in decision.diagnostics.items():
            finding = f"the diagnostic '{name}' has shape {np.shape(values)}"
            exam.require("shapes", np.shape(values) == (len(x),), finding, "give one number per state")
        honest = (status == Status.INFEASIBLE) | (status == (action != u).any(axis=1))
        exam.require("bounds", honest.all(), "a status does not say whether the action was changed", remedy)
        return np.column_stack([action, status])

    def episodes(x: Array, u: Array, shield: Filter | None = None) -> Array:
        shield = shield or _built(exam, bench)
        with exam.running("reset"):
            shield.reset()
        return np.stack([decide(shield, x[:, step], u[:, step]) for step in range(STEPS)], axis=1)

    shield = _built(exam, bench)
    result = episodes(x, u, shield)
    with exam.running("safe_set"):
        has_set = shield.safe_set(x[:, 0].copy()) is not None
    if has_set:
        exam.rowwise("safe_set", shield.safe_set, [x[:, 0]])
    differ = "two filters that were built with the same seed decided differently"
    exam.require("seeding", identical(result, episodes(x, u)), differ, _OWN_GENERATOR, fatal=True)
    changed_first = np.argsort(result[:, :, -1].max(axis=1) == Status.PASSED, kind="stable")
    exam.rows_apart("decide", episodes, [x[changed_first], u[changed_first]], result[changed_first])
    with tempfile.TemporaryDirectory() as scratch:
        with exam.running("exporting the filter", "save/load", "define the plugin at the top level of a module"):
            write_folder(Path(scratch, "filter"), bench.graph, bench.node, bench.task_node, bench.read)
            loaded = load_filter(Path(scratch, "filter"))
        finding = "the filter decides differently after it is exported and loaded"
        exam.require("save/load", identical(result, episodes(x, u, loaded)), finding, "keep its settings in parameters")
    episodes(x[::-1], u[::-1], shield)
    exam.require(
        "seeding",
        identical(result, episodes(x, u, shield)),
        "after reset(), the filter's decisions still depend on earlier episodes",
        "let reset() clear the filter's memory, and make its generator anew from a seed drawn in build",
    )


def examine_metric(exam: Examination, bench: Bench) -> None:
    metric: Any = bench.plugin
    trace, names = bench.trace, list[str]()
    fields: dict[str, Any] = {name: value for name, value in vars(trace).items() if isinstance(value, np.ndarray)}

    def measure(*arrays: Array) -> Array:
        part: dict[str, Any] = dict(zip(fields, arrays, strict=True))
        columns = metric.measure(dataclasses.replace(trace, **part), bench.task)
        is_table = isinstance(columns, Mapping) and columns and all(isinstance(name, str) for name in columns)
        exam.require("shapes", is_table, "measure gave no named columns", 'return {"name": values}', fatal=True)
        for name, values in columns.items():
            finding = f"the column '{name}' has shape {np.shape(values)} for {len(arrays[0])} episodes"
            exam.require(
                "shapes", np.shape(values) == (len(arrays[0]),), finding, "give one number per episode", fatal=True
            )
        names[:] = columns
        return np.column_stack(
            [np.nan_to_num(np.asarray(values, float)) for values in columns.values()]
        )  # NaN is allowed

    exam.rowwise("measure", measure, list(fields.values()), (None,))
    from shieldbench.results.tables import EPISODE_COLUMNS, SUMMARY_COLUMNS  # needs pandas

    taken = sorted({*names} & {*EPISODE_COLUMNS, *SUMMARY_COLUMNS})
    exam.require("shapes", not taken, f"the tables have these columns already: {taken}", "rename them")


EXAMINERS: dict[str, Callable[[Examination, Bench], None]] = {
    "filter": examine_filter,
    "learner": examine_learner,
    "metric": examine_metric,
    "task": examine_task,
    "uncertainty": examine_uncertainty,
}
