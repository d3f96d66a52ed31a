"""Whether two runs came out the same."""

from collections import Counter
from pathlib import Path

import pandas as pd

from shieldbench.tracking.tracking import Tracking


def assert_same_tables(folder, other):
    for name in ("summary.csv", "episodes.csv"):
        one, two = (pd.read_csv(Path(place, name)).filter(regex="^(?!latency)") for place in (folder, other))
        pd.testing.assert_frame_equal(one, two, check_exact=True)


def mlflow_runs(out, suite, uri=None):
    """How many runs there are of each name and status, with the points of all their curves."""
    with Tracking(Path(out), uri)._client() as client:
        runs = client.search_runs([client.get_experiment_by_name(suite).experiment_id])
        points = [sum(len(client.get_metric_history(run.info.run_id, key)) for key in run.data.metrics) for run in runs]
    return Counter((run.info.run_name, run.info.status, count) for run, count in zip(runs, points, strict=True))
