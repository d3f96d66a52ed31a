import matplotlib.image
import pytest

import shieldbench as sb
from shieldbench.cli import main

PROBES = """\
sensor: {type: gaussian, std: 0.002}
delay: 1
probes:
  rare: {type: failure_probability, episodes: 600}
  worst: {type: falsify, episodes: 200}
"""


def test_both_probes_run_as_cached_jobs_and_reach_the_report(cluster, cart_suite, tmp_path, capsys):
    cart_suite.write_text(cart_suite.read_text().replace("grid: {margin: [0.1, 0.2]}", "margin: 0.1") + PROBES)
    results = sb.run(cart_suite, out=tmp_path)
    assert not results.failures
    summary = results.summary.set_index("label")
    unfiltered = summary.loc["unfiltered"]
    assert unfiltered["failure_probability"] == pytest.approx(1)
    assert (unfiltered["failure_probability_method"], unfiltered["falsify_distance"]) == ("counting", 0)
    shield = summary.loc["shield"]
    assert shield["failure_probability_lower"] < shield["failure_probability_upper"] < 0.5
    assert shield["falsified"]
    assert shield["failure_probability_episodes"] <= 2 * 600
    for probe in ("rare", "worst"):
        kept = results.probe_episodes("shield", probe, seed=7)
        assert kept.live.shape[1] == 30
        assert kept.violations.any(axis=1).all()
        assert (kept.estimates != kept.states[:, :-1]).any()
    for title in ("probability-that-an-episode-fails", "failing-episodes"):
        (picture,) = tmp_path.glob(f"cart/figures/*{title}.png")
        assert matplotlib.image.imread(picture).std() > 0
    assert main(["replay", str(cart_suite), "shield", "--probe", "rare", "--out", str(tmp_path)]) == 0
    assert "of the probe rare" in capsys.readouterr().out
    assert not sb.plan(cart_suite, out=tmp_path).missing
