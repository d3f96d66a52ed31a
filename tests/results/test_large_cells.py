"""A large cell keeps few traces, and gives the same results as if it kept all."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shieldbench as sb
from shieldbench.cli import main
from shieldbench.reporting import files
from shieldbench.simulation import rollout
from shieldbench.store.codec import decode

EPISODES = 2100
SUITE = f"""\
task: {{type: 'toys.py:Cart'}}
plant: {{type: noise, std: 0.02}}
seeds: [3]
episodes: {EPISODES}
horizon: 20
learn: {{nominal: {{type: 'toys.py:Push'}}}}
filters:
  unfiltered: {{type: unfiltered}}
  brake: {{type: 'large_parts.py:Braking'}}
metrics: [chatter, {{type: 'large_parts.py:LastPosition'}}]
probes: {{witness: {{type: 'large_parts.py:Witness', filters: [brake]}}}}
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("large")
    shutil.copy(Path(__file__).parents[1] / "toys.py", folder)
    shutil.copy(Path(__file__).with_name("large_parts.py"), folder)
    (folder / "large.yaml").write_text(SUITE)
    return folder


@pytest.fixture(scope="module")
def whole(home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rollout, "MOST_WITH_ALL_TRACES", EPISODES)
        return sb.run(home / "large.yaml", out=home / "whole", quiet=True)


@pytest.fixture(scope="module")
def thinned(home):
    return sb.run(home / "large.yaml", out=home / "thinned", quiet=True)


def assert_same(trace, other):
    np.testing.assert_equal(vars(trace), vars(other))


def kept(results, cell):
    nodes = results.cell(cell).rollouts[3]
    return [1000 * index + row for index, node in enumerate(nodes) for row in decode(results.read(node)).kept_rows]


def test_the_tables_are_those_of_whole_traces(thinned, whole):
    pd.testing.assert_frame_equal(thinned.episodes, whole.episodes, check_exact=True)
    summaries = [results.summary.filter(regex="^(?!latency)") for results in (thinned, whole)]
    pd.testing.assert_frame_equal(*summaries, check_exact=True)
    assert thinned.summary.set_index("cell").loc["brake", "witnessed"] == 1000
    assert (thinned.folder / "episodes.csv").read_text() == whole.episodes.to_csv(index=False)


def test_the_first_and_the_failed_keep_their_traces_within_a_bound(thinned):
    failed = thinned.episodes_of("brake").query("violations > 0")["episode"]
    assert 0 < len(failed) < 60
    assert {*range(30), *failed} <= set(kept(thinned, "brake"))
    assert thinned.episodes_of("unfiltered")["violations"].all()
    for cell in thinned.cells.values():
        assert thinned.record(cell.rollouts[3][1]).size < 90 * 1000


def test_any_episode_is_computed_again(thinned, whole, capsys):
    for trace, other in zip(thinned.blocks("brake"), whole.blocks("brake"), strict=True):
        assert_same(trace, other)
    assert_same(thinned.first_episodes("brake", 1003), whole.first_episodes("brake", 1003))
    number = max(set(range(EPISODES)) - set(kept(thinned, "brake")))
    assert_same(thinned.episode("brake", number), whole.episode("brake", number))
    assert main(["replay", "large", "brake", "--episode", str(number), "--out", str(thinned.out)]) == 0
    assert f"episode {number}: 0 of 20 steps violate" in capsys.readouterr().out


def test_a_users_metric_is_measured_on_every_episode(thinned, whole):
    positions = np.concatenate([trace.states[:, -1, 0] for trace in whole.blocks("brake")])
    np.testing.assert_array_equal(thinned.episodes_of("brake")["last_position"], positions)


def test_a_filter_from_the_results_shares_no_module_with_another(thinned):
    first = thinned.filter("brake")
    second = thinned.filter("brake")
    type(first.inner).decide.__globals__["LIMIT"] = -9
    assert [one(np.zeros(2), np.ones(1)).action.item() for one in (first, second)] == [-1, 1]


def test_a_probes_episodes_are_replayed(thinned, capsys):
    def replay(*arguments):
        status = main(["replay", "large", *arguments, "--out", str(thinned.out)])
        return status, "".join(capsys.readouterr())

    trace = thinned.probe_episodes("brake", "witness")
    assert trace.violations.any(axis=1).all()
    last = len(trace.states) - 1
    status, shown = replay("brake", "--probe", "witness", "--episode", str(last))
    assert status == 0, shown
    assert f"episode {last} of the probe witness: {trace.violations[last].sum()} of 20 steps violate" in shown
    assert "has kept 0 to" in replay("--probe", "witness", "--episode", "999")[1]
    assert "'witness'" in replay("--probe", "witnes")[1]


def test_changed_code_is_refused_with_its_name_and_kept_episodes_still_open(home, thinned):
    def replay(*arguments):
        command = [sys.executable, "-m", "shieldbench", "replay", "large", "brake", "--out", thinned.out, *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    source = (home / "large_parts.py").read_text()
    number = max(set(range(EPISODES)) - set(kept(thinned, "brake")))
    try:
        (home / "large_parts.py").write_text(source.replace("LIMIT = ", "LIMIT = -1 + "))
        refused = replay("--episode", str(number))
        worst = replay()
    finally:
        (home / "large_parts.py").write_text(source)
    assert (refused.returncode, worst.returncode) == (2, 0)
    assert "now differs" in refused.stderr
    assert "filters.brake" in refused.stderr


def test_a_large_table_is_compressed_and_not_copied_to_mlflow(thinned, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGE_CSV", 1000)
    monkeypatch.setattr(files, "DISK_BUDGET", 1000)
    monkeypatch.setattr(files, "LARGEST_FOR_MLFLOW", 1000)
    monkeypatch.setattr(files, "ROWS_AT_ONCE", 999)
    results = sb.Results(thinned.manifest, thinned.out, tmp_path)
    assert not [path for path in files.write_files(results) if "episodes" in path.name]
    table = pd.read_csv(tmp_path / "episodes.csv.gz")
    pd.testing.assert_frame_equal(table, thinned.episodes, check_exact=True)
