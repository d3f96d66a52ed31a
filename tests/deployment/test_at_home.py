"""An exported filter behaves as it did in the benchmark, whatever its caller does."""

import json
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest
from toys import Cart

import shieldbench as sb
from shieldbench.deployment.exported import ExportedFilter
from shieldbench.deployment.warming import warmed
from shieldbench.planning.graph import Builder
from shieldbench.simulation.checked import CheckedFilter


def test_an_action_beyond_the_bounds_is_filtered_as_the_motor_would_take_it(export):
    shield = sb.load_filter(export("navigation"))
    decision = shield([-2.5, 0, 0, 0], [0, 50])
    assert decision.action.tolist() == [0, 2]
    assert decision.status == sb.Status.MODIFIED


def test_a_pd_controller_on_a_saturating_motor_is_kept_safe(export):
    shield = sb.load_filter(export("navigation"))
    task = shield.task

    def failures(protect):
        x = task.start(np.random.default_rng(0), 20)
        failed = np.zeros(len(x), bool)
        for _ in range(120):
            wanted = 50 * (task.target - x[:, :2]) - 10 * x[:, 2:]
            x = task.step(x, task.actions.clip(protect(x, wanted)), task.physics)
            failed |= task.margin(x) < 0
        return failed.sum()

    assert failures(lambda x, u: u) >= 10
    assert failures(lambda x, u: shield(x, u).action) == 0


@pytest.mark.parametrize("scenario", ["cart", "noisy"])
def test_wrong_input_is_refused_and_advances_nothing(export, scenario):
    folder = export(scenario)
    shield = sb.load_filter(folder)
    undisturbed = sb.load_filter(folder)
    for x, u, words in [
        ([0, 0, 0], [1], r"expected states \(n, 2\)"),
        ([0, 0], [1, 1], r"actions \(n, 1\)"),
        ([np.nan, 0], [1], "not finite"),
        ([0, 0], [np.inf], "not finite"),
    ]:
        assert shield([0.5, 0.5], [1]).action == undisturbed([0.5, 0.5], [1]).action
        with pytest.raises(ValueError, match=words):
            shield(x, u)
        np.testing.assert_array_equal(shield.estimate([0.5, 0.4]), undisturbed.estimate([0.5, 0.4]))


@pytest.fixture(scope="module")
def noisy(study):
    """The benchmark's episodes under noise and delay, and their measurements, (episodes, steps + 1, state)."""
    (trace,) = study.traces("shield", scenario="noisy")
    chance = sb.EpisodeChance(0, range(2))
    graph = study.plan.graph
    sensor = Builder(graph, study.read).obtain(graph[study.cell("noisy/shield").estimator[0]].needs["sensor"])
    draw = chance.per_episode("sensor draw", sensor.draw, 2)
    measured = [
        sensor.measure(x, None, draw, chance.per_step("sensor", sensor.noise, 2)) for x in trace.states.swapaxes(0, 1)
    ]
    assert (trace.actions != trace.proposed).any()
    return trace, np.stack(measured, axis=1)


def test_under_noise_and_delay_it_repeats_the_benchmarks_estimates_and_decisions(export, noisy):
    trace, measured = noisy
    folder = export("noisy")
    assert "1.2" not in str(json.loads((folder / "filter.json").read_text())["graph"])  # the plant's mass
    shield = sb.load_filter(folder)
    for rows in (0, 1, slice(None)):
        shield.reset()
        for step in range(trace.actions.shape[1]):
            for _ in range(step % 3):
                np.testing.assert_allclose(shield.estimate(measured[rows, step]), trace.estimates[rows, step])
            decision = shield(measured[rows, step], trace.proposed[rows, step])
            np.testing.assert_array_equal(decision.action, trace.actions[rows, step])


class Playback(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-9, 9, (2,), float)
    action_space = gymnasium.spaces.Box(-1, 1)

    def __init__(self, measured):
        self.measured = measured

    def reset(self, *, seed=None, options=None):
        self.remaining = iter(self.measured)
        return next(self.remaining), {}

    def step(self, action):
        return next(self.remaining), 0.0, False, False, {}


def test_so_does_the_wrapper(export, noisy):
    trace, measured = noisy
    env = sb.FilterWrapper(Playback(measured[0]), export("noisy"))
    for _ in range(2):
        _, info = env.reset()
        for estimate, proposed, action in zip(trace.estimates[0], trace.proposed[0], trace.actions[0], strict=True):
            np.testing.assert_allclose(info["filter_estimate"], estimate)
            *_, info = env.step(proposed)
            assert info["filter_action"] == action


class Lazy(sb.Filter):
    solver = None

    def decide(self, x, u):
        near = x[:, :1] > 0.9
        if near.any():
            self.solver = self.solver or "compiled"
        return sb.Decision.of(u, np.where(near, -1.0, u))


def test_the_warm_up_reaches_what_a_filter_does_only_near_a_limit():
    assert warmed(lambda: CheckedFilter(Lazy(), Cart())).inner.solver == "compiled"


@dataclass
class Dither(sb.SimpleFilter):
    rng: sb.Rng

    def choose(self, x, u):
        return u * self.rng.random(), True


@dataclass
class NeverForgets(sb.Filter):
    memory: str
    rng: sb.Rng
    calls: int = 0
    latched: bool = False

    def decide(self, x, u):
        if self.memory == "latch":
            self.latched |= bool((x[:, 0] > 0.9).any())
            return sb.Decision.of(u, -np.ones_like(u) if self.latched else u)
        if self.memory == "counter":
            self.calls += 1
            return sb.Decision.of(u, u / 2 if self.calls > 5 else u)
        return sb.Decision.of(u, u * self.rng.random())


@pytest.mark.parametrize("memory", ["per episode", "latch", "counter", "generator"])
def test_the_warm_up_changes_no_decision(memory):
    def build():
        rng = np.random.default_rng(0)
        return CheckedFilter(Dither(rng) if memory == "per episode" else NeverForgets(memory, rng), Cart())

    benchmark = build()
    home = ExportedFilter(warmed(build), {})
    home.reset()
    for episode in range(2):
        benchmark.begin([episode])
        home.reset()
        for _ in range(8):
            assert home([0, 0], [1]).action == benchmark([0, 0], [1]).action
