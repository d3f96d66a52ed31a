"""The installed command, in processes of its own."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from comparing import assert_same_tables
from servers import free_port, serving

import shieldbench as sb
from shieldbench.tracking.tracking import Tracking

COMMAND = [sys.executable, "-m", "shieldbench"]
STRACE = ["strace", "--follow-forks", "--seccomp-bpf", "--signal=none", "--trace=bind,connect,sendto,sendmmsg"]


def shieldbench(*arguments, under=(), **options):
    done = subprocess.run([*under, *COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def vehicle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vehicle")
    home = tmp_path_factory.mktemp("home")
    tracing = [*STRACE, "--output", home / "sockets"] if shutil.which("strace") else []
    done = shieldbench(
        "run", "vehicle", "--workers", 2, under=tracing, cwd=folder, env=os.environ | {"HOME": str(home)}
    )
    assert [path.name for path in folder.iterdir()] == ["results"]
    assert not list(home.glob("*ray*"))
    return folder / "results", done, home / "sockets"


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_default_run_opens_only_loopback_sockets(vehicle):
    calls = [line for line in vehicle[2].read_text().splitlines() if "sa_family=AF_INET" in line]
    assert sum("bind(" in call for call in calls) > 3
    assert sum("connect(" in call for call in calls) > 3
    for call in calls:
        address = ipaddress.ip_address(re.search(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', call)[1])
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, call


def test_vehicle_reproduces_figure_3(vehicle):
    out, done, _ = vehicle
    results = sb.report("vehicle", out)
    violations = results.summary.set_index("label")["violation_rate"]
    assert list(violations.index) == ["unfiltered", "backup", "exact", "tightened", "risk"]
    assert violations["unfiltered"] > 0.05
    assert violations["exact"] == violations["tightened"] == 0
    x, y = np.abs(results.traces("risk")[0].states.reshape(-1, 2).T)
    assert x[y < 0.1].min() < 1.02
    assert y[x < 0.1].min() > 1.45
    assert list(results.folder.glob("figures/*paths.png"))
    assert "shieldbench ui" in done.stdout
    assert all(line.startswith("vehicle:") or "jobs" in line for line in done.stderr.splitlines()), done.stderr


def test_a_second_run_starts_no_ray_and_adds_no_mlflow_run(vehicle):
    def count():
        with Tracking(vehicle[0])._client() as client:
            return len(client.search_runs([client.get_experiment_by_name("vehicle").experiment_id]))

    before = count()
    script = (
        f"import sys, shieldbench; shieldbench.run('vehicle', out={str(vehicle[0])!r}); assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert count() == before


@pytest.mark.slow
def test_one_worker_gives_the_same_results(vehicle, tmp_path):
    shieldbench("run", "vehicle", "--workers", 1, cwd=tmp_path)
    assert_same_tables(tmp_path / "results/vehicle", vehicle[0] / "vehicle")


@pytest.mark.slow
def test_the_ui_serves_and_works_as_a_tracking_server(vehicle, cart_suite, tmp_path, cluster):
    with serving(vehicle[0], free_port()) as address:
        sb.run(cart_suite, out=tmp_path / "out", tracking_uri=address, quiet=True)
        with Tracking(tmp_path, address)._client() as client:
            assert {"vehicle", "cart"} <= {experiment.name for experiment in client.search_experiments()}
            assert len(client.search_runs([client.get_experiment_by_name("cart").experiment_id])) > 3
    assert not (tmp_path / "out/mlflow.db").exists()


def test_plugins_arrive_through_the_entry_point_and_a_broken_package_is_named(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import shieldbench as sb\n"
        "from shieldbench_plugins.filters.plain import Unfiltered\n"
        "class Mine(Unfiltered, name='mine'):\n    gain: float = 2.5\n"
        "@sb.hookimpl\ndef shieldbench_plugins():\n    return [Mine]\n"
    )
    for package, module in (("mine", "mine"), ("broken", "absent_module")):
        info = tmp_path / f"{package}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[shieldbench]\nbuiltin = {module}\n")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    listed = shieldbench("list", "filter", env=environment)
    assert "gain = 2.5" in listed.stdout
    assert "risk_sensitive" in listed.stdout
    assert "absent_module" in listed.stderr
    assert "roll out new" in shieldbench("plan", "vehicle", "filters.new=mine", env=environment, cwd=tmp_path).stdout
