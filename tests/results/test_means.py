"""Means keep infinities, and pass over NaN."""

import numpy as np
import pandas as pd

import shieldbench as sb
from shieldbench.results.tables import summary_row
from shieldbench.simulation.outcomes import episode_columns, undefined_means


def trace_with(values, live=True):
    n, steps = np.shape(values)
    per_step = np.zeros((n, steps))
    return sb.Trace(
        states=np.zeros((n, steps + 1, 1)),
        margins=np.ones((n, steps + 1, 1)),
        constraints=("wall",),
        proposed=per_step[..., None],
        actions=per_step[..., None],
        corrections=per_step,
        rewards=per_step,
        status=per_step,
        live=np.broadcast_to(live, (n, steps)),
        diagnostics={"risk": np.array(values, float)},
        model_calls=None,
    )


def test_an_infinite_diagnostic_makes_the_means_infinite():
    columns = episode_columns(trace_with([[1, np.inf, 1], [1, np.nan, 3], [np.nan] * 3]))
    np.testing.assert_array_equal(columns["mean_risk"], [np.inf, 2, np.nan])
    assert summary_row(pd.DataFrame(columns | {"seed": 0}), [1.0])["mean_risk"] == np.inf


def test_steps_after_a_crash_do_not_count():
    assert episode_columns(trace_with([[1, 3, -np.inf]], [True, True, False]))["mean_risk"] == [2]


def test_infinities_of_both_signs_have_no_mean():
    assert undefined_means(trace_with([[np.inf, -np.inf], [1, 1]])) == ["mean_risk"]
    apart = trace_with([[np.inf, 0], [-np.inf, 0], [1, 1]])
    assert np.isnan(summary_row(pd.DataFrame(episode_columns(apart) | {"seed": 0}), [1.0])["mean_risk"])
