"""A run that is killed outright goes on with the same command."""

from ledger import Study
from servers import wait_until

OVERRIDES = ["seeds=1", "learn.nominal.steps=80"]


def test_a_killed_training_resumes_from_its_checkpoint_to_the_same_results(tmp_path_factory, cluster):
    study = Study(tmp_path_factory.mktemp("killed"))
    driver = study.start(*OVERRIDES, "--workers", "1")
    undisturbed = Study(tmp_path_factory.mktemp("undisturbed"))
    try:
        wait_until(lambda: list(study.out.glob("_store/checkpoints/[!.]*")), driver)
    finally:
        driver.kill()
        driver.communicate()
    study.run(*OVERRIDES)
    undisturbed.run(*OVERRIDES)
    first, resumed, *rollouts = study.starts
    assert first == "walk from 0"
    assert int(resumed.removeprefix("walk from ")) > 0
    assert rollouts == undisturbed.starts[1:]
    study.assert_equals(undisturbed)
