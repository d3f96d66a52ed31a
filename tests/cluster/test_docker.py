"""The files in docker/. No test builds the image."""

import os
import re
import shlex
import subprocess

import pytest
import yaml
from cluster.conftest import DOCKER, SECRETS, compose_services

import shieldbench as sb


def test_ports_are_on_loopback_and_no_secret_has_a_default():
    services = compose_services()
    text = (DOCKER / "compose.yaml").read_text()
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 3
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert set(re.findall(r"\$\{(\w+):\?", text)) == set(SECRETS)
    for service in services.values():
        for name, value in service["environment"].items():
            assert value in SECRETS.values() or not re.search("TOKEN|SECRET|PASSWORD", name)
    assert services["head"]["environment"]["RAY_AUTH_MODE"] == "token"


def test_the_image_is_not_root_and_copies_what_its_context_holds():
    lines = (DOCKER / "Dockerfile").read_text().splitlines()
    assert f"FROM python:{(DOCKER.parent / '.python-version').read_text().strip()}-slim-bookworm" in lines
    assert [line for line in lines if line.startswith("USER")] == ["USER 1000"]
    copied = {name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]}
    assert copied == set(re.findall(r"^!(.*)", (DOCKER / "Dockerfile.dockerignore").read_text(), re.M))
    assert all((DOCKER.parent / name).exists() for name in copied)


def test_the_kuberay_job_names_a_shipped_suite_and_the_pinned_ray(tmp_path):
    job = yaml.safe_load((DOCKER / "rayjob.yaml").read_text())["spec"]
    assert sb.plan(shlex.split(job["entrypoint"])[2], out=tmp_path).missing
    assert f"ray=={job['rayClusterSpec']['rayVersion']}\n" in (DOCKER.parent / "constraints.txt").read_text()
    assert job["rayClusterSpec"]["authOptions"] == {"mode": "token"}


def test_the_kuberay_pool_can_shrink_to_nothing_and_grow_to_its_limit():
    job = yaml.safe_load((DOCKER / "rayjob.yaml").read_text())["spec"]
    (pool,) = job["rayClusterSpec"]["workerGroupSpecs"]
    cores = int(pool["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"])
    assert job["rayClusterSpec"]["enableInTreeAutoscaling"] is True
    assert pool["minReplicas"] == 0
    assert f"--workers {cores * pool['maxReplicas']} " in job["entrypoint"]


def test_no_two_services_build_one_tag():
    built = {name: service for name, service in compose_services().items() if "build" in service}
    tags = {service.get("image", f"shieldbench-{name}") for name, service in built.items()}
    assert len(tags) == len(built) == 3


@pytest.mark.slow
def test_compose_accepts_the_file_only_with_its_secrets():
    command = ["docker-compose", "--env-file", os.devnull, "--file", DOCKER / "compose.yaml", "config", "--quiet"]
    bare = {"PATH": os.environ["PATH"]}
    assert subprocess.run(command, env=bare | SECRETS).returncode == 0
    assert "set it in docker/.env" in subprocess.run(command, env=bare, capture_output=True, text=True).stderr
