"""The services of docker/compose.yaml as plain processes, each with its own command and environment."""

import os
import re
import secrets
import shlex
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from cluster.network import Network
from servers import wait_until

DOCKER = Path(__file__).parents[2] / "docker"
SECRETS = {name: secrets.token_hex(16) for name in ("RAY_AUTH_TOKEN", "S3_SECRET", "POSTGRES_PASSWORD")}
UNPRIVILEGED = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def compose_services(**variables):
    text = (DOCKER / "compose.yaml").read_text()
    filled = re.sub(r"\$\{(\w+):[-?]([^}]*)\}", lambda found: (SECRETS | variables).get(found[1], found[2]), text)
    return yaml.safe_load(filled)["services"]


def boot(network, name, service):
    """A machine as the image sets it up."""
    machine = network.boot(name)
    image = dict(
        pair.split("=") for pair in re.search(r"^ENV (.*)", (DOCKER / "Dockerfile").read_text(), re.M)[1].split()
    )
    places = {
        "PYTHONUNBUFFERED": "1",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": ":".join(filter(None, [f"{network.disk}/site-packages", os.environ.get("PYTHONPATH")])),
    }
    machine.environment = image | places | dict.fromkeys(("HOME", "TMPDIR"), network.disk) | service["environment"]
    machine.path("ray_bootstrap_config.yaml").write_text("{}")
    machine.path("site-packages").mkdir()
    return machine


def start_postgres(machine):
    """What the image's entry point does with its two variables."""
    machine.path("password").write_text(machine.environment["POSTGRES_PASSWORD"])
    user = machine.environment["POSTGRES_USER"]
    machine.succeed(*UNPRIVILEGED, "initdb", "data", "-U", user, "--pwfile=password", "--auth=scram-sha-256")
    with machine.path("data/pg_hba.conf").open("a") as rules:
        rules.write("host all all all scram-sha-256\n")
    machine.await_port(5432, machine.start(*UNPRIVILEGED, "postgres", "-D", "data", "-h", "*", "-k", ""))
    wait_until(lambda: machine.run("pg_isready", "-h", "localhost").returncode == 0)
    password = machine.environment["POSTGRES_PASSWORD"]
    machine.succeed("createdb", "-h", "localhost", "-U", user, user, PGPASSWORD=password)


def start_ray(machine, command):
    wait_until(lambda: "Ray runtime started" in machine.log.read_text(), machine.start(*shlex.split(command)))


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A head without cores, a worker with two cores and a pretended GPU, one with a single core, and the servers."""
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    services = compose_services()
    names = ("postgres", "objects", "mlflow", "head", "large", "small")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as disk,  # Ray's sockets need a short path
        Network(names, disk, tmp_path_factory.mktemp("logs")) as network,
    ):
        site = SimpleNamespace(**{name: boot(network, name, services.get(name, services["worker"])) for name in names})
        start_postgres(site.postgres)
        site.objects.await_port(8333, site.objects.start("weed", *shlex.split(services["objects"]["command"])))
        site.mlflow.await_port(5000, site.mlflow.start(*shlex.split(services["mlflow"]["command"])))
        start_ray(site.head, services["head"]["command"])
        start_ray(site.large, compose_services(WORKER_CORES="2")["worker"]["command"] + " --num-gpus=1")
        start_ray(site.small, services["worker"]["command"])
        site.secrets = SECRETS
        yield site
