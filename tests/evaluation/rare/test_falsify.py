import numpy as np
import pytest
from exact_failures import NORMAL, Cliff, Noisy, Problem, Reading, Walls, WhiteSensor, gaussian
from exact_failures import Feedback as Gain

import shieldbench as sb
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.evaluation.rare.falsify import Falsify


def problem_of(plant, steps=20, **others):
    return Problem(plant, steps, lambda: 0, **others)


def test_the_likeliest_failure_of_a_linear_system_is_its_design_point():
    plant = Noisy(Walls(decay=(0.8,), high=(12.0,)), gaussian(1.0), gaussian(0.3))
    influence = 0.8 ** np.arange(20)[::-1]
    slope = np.append(0.3 * influence.sum(), influence)
    probe = Falsify(episodes=2000)
    worst = problem_of(plant).run(probe)
    columns = probe.columns([decode(encode(worst))])
    assert 1 <= columns["falsify_distance"] / (12 / np.linalg.norm(slope)) < 1.01
    assert columns["falsify_probability"] == pytest.approx(NORMAL.sf(worst.distance))
    found = np.append(worst.latents["plant"], worst.latents["noise"])
    assert found @ slope / np.linalg.norm(slope) / worst.distance > 0.99
    assert columns["falsify_cause"].startswith("plant noise 5")
    assert probe.kept_episodes(worst).violations.any()
    assert plant.calls <= 20 * worst.episodes <= 20 * 2000


def test_it_finds_a_kick_that_a_hundred_times_as_many_random_episodes_miss(rng):
    problem = problem_of(Noisy(Cliff(decay=(0.0,), high=(6.0,)), gaussian(1.0)))
    worst = problem.run(Falsify(episodes=500))
    assert worst.failed
    assert worst.distance == pytest.approx(6, rel=0.02)
    task = problem.plant.task
    loop = sb.ClosedLoop(task, problem.plant, task.start(rng, 50_000), rng, policy=problem.policy)
    assert not sb.record(loop, 20).violations.any()


def test_it_searches_the_sensors_noise_under_a_delay():
    plant = Noisy(Walls(decay=(0.0,), high=(3.0,)), conditions=sb.Conditions(WhiteSensor(), 1, Reading()))
    worst = problem_of(plant, policy=Gain(0.5)).run(Falsify(episodes=1000))
    assert worst.distance == pytest.approx(3 / np.linalg.norm(0.5 ** np.arange(1, 11)), rel=0.02)
    assert worst.cause == "sensor noise 100%"


@pytest.mark.parametrize(("bounds", "reach"), [({"radius": 4}, 4 * 20**0.5), ({"limit": 0.5}, 0.5 * 20)])
def test_within_bounds_that_allow_no_failure_it_reports_the_least_margin(bounds, reach):
    probe = Falsify(episodes=600, **bounds)
    worst = problem_of(Noisy(Walls(high=(30.0,)), gaussian(1.0))).run(probe)
    columns = probe.columns([worst])
    assert (columns["falsified"], columns["falsify_distance"], columns["falsify_probability"]) == (False, None, None)
    assert 0.99 * reach < 30 - columns["falsify_margin"] <= reach + 1e-9
    assert worst.trace.margins.min() == pytest.approx(worst.margin)


@pytest.mark.parametrize(("wall", "failed"), [(-1.0, True), (1.0, False)])
def test_without_randomness_a_few_episodes_tell_all(wall, failed):
    worst = problem_of(Noisy(Walls(high=(wall,)))).run(Falsify())
    assert (worst.failed, worst.distance, worst.episodes, worst.cause) == (failed, 0, 5, "nothing unusual")


def test_a_failure_that_rests_on_a_seed_is_found_by_trying_and_gets_no_probability():
    def from_seeds(rng, n):
        return np.array([np.random.default_rng(seed).normal(size=1) for seed in rng.integers(2**63, size=n)])

    worst = problem_of(Noisy(Walls(high=(2.0,)), draw=from_seeds), steps=1).run(Falsify(episodes=500))
    assert (worst.failed, worst.probability, worst.cause) == (True, None, "randomness outside the search")
    assert worst.trace.violations.any()


@pytest.mark.parametrize("episodes", [50, 51, 83])
@pytest.mark.parametrize("plant", [{"noise": gaussian(1.0)}, {"draw": gaussian(1.0)}])
def test_one_step_and_a_small_budget_suffice(episodes, plant):
    worst = problem_of(Noisy(Walls(high=(3.0,)), **plant), steps=1).run(Falsify(episodes=episodes))
    assert 3 <= worst.distance < 4.5
    assert worst.episodes <= episodes
