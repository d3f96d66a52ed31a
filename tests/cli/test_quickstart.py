"""The README's first commands, from the installed wheel, with tiny trainings."""

import pandas as pd
from installed import Installation

import shieldbench as sb

TINY_SAC = ["steps=1200", "warmup=400", "hidden=[16]"]
TINY = [
    *(f"learn.{policy}.{setting}" for policy in ("nominal", "backup") for setting in TINY_SAC),
    *(f"learn.value.{setting}" for setting in ("states=1000", "epochs=2", "hidden=[16]")),
    "episodes=2",
    "horizon=10",
]


def test_the_quickstart_runs_from_the_wheel_and_its_filter_can_be_exported(tmp_path):
    user = Installation(tmp_path)
    command = "shieldbench run quickstart " + " ".join(f"'{override}'" for override in TINY)
    assert "Report: results/quickstart/report.html" in user.shell(command)
    results = user.folder / "results"
    summary = pd.read_csv(results / "quickstart/summary.csv")
    assert list(summary["cell"]) == list(sb.plan("quickstart", TINY, tmp_path).plan.cells)
    assert summary[["violation_rate", "reward_per_step"]].notna().all(axis=None)
    assert list(results.glob("quickstart/figures/*.png"))
    assert (results / "mlflow.db").exists()
    assert "quickstart: 0 jobs to run" in user.shell(command)

    cell = summary.query("label == 'risk'")["cell"].iloc[0]
    user.shell(f"shieldbench export quickstart '{cell}' exported")
    shield = sb.load_filter(user.folder / "exported")
    (trace,) = sb.load("quickstart", results).traces(cell)
    assert (shield(trace.seen[:, 0], trace.proposed[:, 0]).action == trace.actions[:, 0]).all()
