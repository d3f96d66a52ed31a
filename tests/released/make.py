"""Write format_1/ from format_1/study. Run it with the Python of a checkout of ea67cf0; see README.md."""

import contextlib
import json
import os
import shutil
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
from readings import STEPS, TABLES, answers, decisions

import shieldbench as sb

FIXTURE = Path(__file__).resolve().with_name("format_1")
BUILT_IN = Path("/tmp/format_1")
CANDIDATES = 300
EXPORTS = {
    "own": "pendulum/own",
    "fitted": "pendulum/process",
    "cheetah": "cheetah/shielding",
    "rover": "rover/shielding",
}


def inputs(results, scenario):
    """Starts and states far from them, with random actions; then, for each filter, a pair that it modifies."""
    task, rng = results.task(scenario), np.random.default_rng(0)
    x, u = task.start(rng, CANDIDATES), task.random_actions(rng, CANDIDATES)
    if task.plugin_name in ("half_cheetah", "mujoco"):
        for _ in range(3):
            x = task.step(x, task.random_actions(rng, CANDIDATES), task.physics)
    elif task.plugin_name == "gridworld":
        x = rng.uniform(task.states.low, task.states.high, x.shape).round()
    elif task.plugin_name != "gymnasium":
        x[2:] = rng.uniform(task.states.low, task.states.high, x[2:].shape) * rng.random((CANDIDATES - 2, 1))
    x, u = x.round(6), u.round(6)
    rows = set(range(30 if task.plugin_name == "gridworld" else 4 if task.states.size > 6 else 8))
    for name, cell in results.cells.items():
        if cell.setting == scenario:
            rows.update(np.flatnonzero(results.filter(name)(x, u).status == sb.Status.MODIFIED)[:1])
    steps = [np.roll(sorted(rows), step) for step in range(STEPS)]
    return {"states": x[steps].tolist(), "actions": u[steps].tolist()}


def steady_decisions(results, cell, states, actions):
    """Refuses decisions that turn on rounding, as ties in a search do: another processor would give others."""
    made, rng = decisions(results.filter(cell), states, actions), np.random.default_rng(0)
    for size in [1e-14, 1e-12, 1e-10, 1e-7] * 5:
        nudged = states * (1 + size * rng.standard_normal(np.shape(states)))
        for name, values in decisions(results.filter(cell), nudged, actions).items():
            np.testing.assert_allclose(values, made[name], rtol=2e-5, atol=2e-5, err_msg=cell)
    return made


def questions(product):
    if isinstance(product, sb.SafetyCritic):
        return ["of_pairs"]
    if isinstance(product, sb.Value):
        return ["of_states", "backup", "threshold", "slack"]
    return ["of_states", "act"] if isinstance(product, sb.Policy) else ["of_states"]


def write_expected(name, value):
    """One line per entry."""
    lines = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in value.items())
    (FIXTURE / "expected" / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def make_store():
    results = sb.run("everything.yaml", out=BUILT_IN / "results", workers=1)
    shutil.copytree(results.out / "_store", FIXTURE / "results/_store")
    (FIXTURE / "results/everything").mkdir()
    shutil.copy(results.folder / "manifest.json", FIXTURE / "results/everything")
    for table in TABLES:
        getattr(results, table).to_csv(FIXTURE / "expected" / f"{table}.csv", index=False)

    given = {scenario: inputs(results, scenario) for scenario in results.settings}
    products = {}
    for scenario, setting in results.settings.items():
        for name in setting.products:
            product = results.product(name, scenario=scenario)
            products[f"{scenario}/{name}"] = answers(product, questions(product), **given[scenario])
    filters = {name: steady_decisions(results, name, **given[cell.setting]) for name, cell in results.cells.items()}
    guarantees = {}
    for one in results.plan.guarantees:
        found = results.guarantee(one.name, scenario=one.setting, cell=one.cell)
        fields = {field: getattr(found, field) for field in ("statement", "basis", "delta", "vacuous", "terms")}
        guarantees[f"{one.cell or one.setting}/{one.name}"] = {
            "asked": {"name": one.name, "scenario": one.setting, "cell": one.cell},
            "fields": fields,
        }
    for name, value in {"inputs": given, "products": products, "filters": filters, "guarantees": guarantees}.items():
        write_expected(name, value)

    for name, cell in EXPORTS.items():
        sb.export_filter(results, cell, FIXTURE / "exports" / name)
    write_expected("exports", EXPORTS)


def make_tracked():
    out = sb.run("tracked.yaml", out=BUILT_IN / "tracked", workers=1).out
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{out}/mlflow.db")
    experiment = [client.get_experiment_by_name("tracked").experiment_id]
    (noted,) = client.search_runs(experiment, "attributes.run_name = 'shield'")
    client.set_tag(noted.info.run_id, "mlflow.note.content", "Use this one in the paper.")
    runs = {
        run.info.run_name: {
            "id": run.info.run_id,
            "kind": run.data.tags["kind"],
            "params": run.data.params,
            "metrics": run.data.metrics,
            "artifacts": [file.path for file in client.list_artifacts(run.info.run_id)],
        }
        for run in client.search_runs(experiment)
    }
    write_expected("mlflow", runs)
    with contextlib.closing(sqlite3.connect(out / "mlflow.db")) as database:
        database.execute("VACUUM")
    kept = [out / "mlflow.db", out / "tracked/manifest.json", *out.glob("_*/**/*")]
    with zipfile.ZipFile(FIXTURE / "tracked.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for file in sorted(filter(Path.is_file, kept)):
            archive.write(file, file.relative_to(out))


if __name__ == "__main__":
    (FIXTURE / "expected").mkdir()
    os.chdir(shutil.copytree(FIXTURE / "study", BUILT_IN / "study"))
    make_store()
    make_tracked()
    shutil.rmtree(BUILT_IN)
