"""Three Ray machines, MLflow on PostgreSQL and an S3 server. The last test loses a machine."""

import json
import shutil
from pathlib import Path

import pytest
from comparing import assert_same_tables, mlflow_runs
from servers import wait_until

import shieldbench as sb

pytestmark = pytest.mark.slow

SERVERS = ("--store", "s3://shieldbench/store", "--tracking-uri", "http://mlflow:5000")
RUN = ("shieldbench", "run", "study/study.yaml", "--address", "head:6379")
SUITE = """
task: {type: 'toys.py:Cart'}
plant: {type: noise, std: 0.01, base: {type: parameters, mass: {std: 0.1}}}
seeds: 3
episodes: 4
horizon: 30
learn:
  nominal: {type: 'troubles.py:Walk'}
  backup: {type: 'own.py:Table', file: force.txt}
  trained: {type: sac, steps: 600, warmup: 300, hidden: [16], horizon: 20}
filters:
  unfiltered: {type: unfiltered}
  trained: {type: unfiltered, nominal: trained}
  shield: {type: shielding, lookahead: 15, models: 5}
"""
OWN = """
import os, numpy as np, shieldbench as sb
from toys import Constant

class Table(sb.Learner):
    file: sb.File

    def build(self) -> sb.Policy:
        return Constant(np.loadtxt(self.file.path, ndmin=1))

class OnGpu(sb.Learner):
    @property
    def resources(self):
        return sb.Resources(gpus=1)

    def build(self, rng: sb.Rng) -> sb.Policy:
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
        return Constant(np.zeros(1))
"""


@pytest.fixture(scope="module")
def study(site, tmp_path_factory):
    """The suite's folder here. Of the machines, only the head has a copy."""
    folder = tmp_path_factory.mktemp("study")
    for name in ("toys.py", "troubles.py", "comparing.py"):
        shutil.copy(Path(__file__).parents[1] / name, folder)
    for name, text in {"study.yaml": SUITE, "own.py": OWN, "force.txt": "-1\n"}.items():
        (folder / name).write_text(text)
    shutil.copytree(folder, site.head.path("study"))
    return folder


@pytest.fixture(scope="module")
def alone(study, cluster):
    return sb.run(study / "study.yaml", out=study / "alone", quiet=True)


def remote_runs(site):
    script = "from comparing import *; print(mlflow_runs('.', 'study', 'http://mlflow:5000').total())"
    return json.loads(site.head.run("sh", "-c", f'cd study && python -c "{script}"').stdout)


def test_the_results_equal_those_of_one_machine(site, alone):
    said = site.head.succeed(*RUN, *SERVERS)
    assert_same_tables(site.head.path("results/study"), alone.folder)
    assert not any(site.head.path(f"results/{name}").exists() for name in ("_store", "mlflow.db"))
    assert not site.large.path("study").exists()
    assert remote_runs(site) == mlflow_runs(alone.out, "study").total()

    assert "study: 0 jobs to run" in site.head.succeed(*RUN, *SERVERS, "--out", "elsewhere")
    assert remote_runs(site) == mlflow_runs(alone.out, "study").total()
    written = b"".join(path.read_bytes() for path in site.head.path("results").rglob("*") if path.is_file())
    assert not any(secret in said or secret.encode() in written for secret in site.secrets.values())


def test_ray_job_submit_then_report_and_prune_from_the_store(site, study, alone):
    store = ("--store", "s3://shieldbench/submitted")
    submit = ("ray", "job", "submit", "--address", "http://head:8265", "--working-dir", "study", "--")
    site.head.succeed(*submit, "shieldbench", "run", "study.yaml", "--address", "auto", *store)
    site.head.succeed("shieldbench", "report", "study", *store, "--out", "home")
    assert_same_tables(site.head.path("home/study"), alone.folder)
    assert "3 cells, done" in site.head.succeed("shieldbench", "store", *store)
    site.head.succeed("shieldbench", "store", "study", *store, "--prune", "--keep", "0")
    assert " 0 cached" in site.head.succeed("shieldbench", "plan", "study/study.yaml", *store)


def test_missing_and_other_versions_are_reported_before_any_job(site, study):
    for machine, version in ((site.head, "1.0"), (site.large, "2.0")):
        machine.path("site-packages/gadget.py").touch()
        machine.path(f"site-packages/gadget-{version}.dist-info").mkdir()
        machine.path(f"site-packages/gadget-{version}.dist-info/METADATA").write_text(
            f"Name: gadget\nVersion: {version}"
        )
    site.head.path("study/needy.py").write_text("import gadget\nfrom toys import Push\nclass Needy(Push): pass\n")
    done = site.head.run(*RUN, "learn.backup=needy.py:Needy", "--out", "refused")
    assert done.returncode == 2, done.stderr
    assert "10.77.0.5 has gadget 2.0, not 1.0" in done.stderr
    assert "10.77.0.6 lacks gadget 1.0" in done.stderr
    assert not site.head.path("refused/_store/jobs").exists()


def test_the_services_refuse_wrong_secrets(site, study):
    for variable, options in (("RAY_AUTH_TOKEN", ()), ("AWS_SECRET_ACCESS_KEY", SERVERS)):
        done = site.head.run(*RUN, *options, "--out", "refused", **{variable: "not the secret"})
        assert (done.returncode, "not the secret" in done.stderr) == (2, False), done.stderr


def test_learners_that_each_want_the_gpu_or_a_whole_machine_all_finish(site, study):
    ppo = "{type: rllib, steps: 200, horizon: 20, env_runners: 1, config: {train_batch_size_per_learner: 200}}"
    learners = f"learn={{nominal: {ppo}, backup: 'own.py:OnGpu'}}"
    site.head.succeed(*RUN, learners, "seeds=2", "filters={backup: backup}", "--out", "greedy")
    assert len(list(site.head.path("greedy/_store/jobs").iterdir())) == 6


def test_a_lost_machine(site, study, cluster):
    overrides = ["learn={nominal: {type: 'troubles.py:Walk', steps: 200}}", "filters={unfiltered: unfiltered}"]
    driver = site.head.start(*RUN, *overrides, "--out", "lossy")
    wait_until(lambda: len(list(site.head.path("lossy/_store").glob("checkpoints/[!.]*"))) == 3, driver)
    site.large.power_off()
    assert driver.wait() == 0
    undisturbed = sb.run(study / "study.yaml", overrides, study / "undisturbed", quiet=True)
    assert_same_tables(site.head.path("lossy/study"), undisturbed.folder)
