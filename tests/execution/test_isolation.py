"""A job's result depends on its key alone, and nothing that a filter does changes how it is judged."""

import random

import numpy as np
import pytest
from jobs import Project, failed_share

import shieldbench as sb
from shieldbench.execution.durations import Durations
from shieldbench.execution.isolation import Isolation, Isolator
from shieldbench.planning import cells
from shieldbench.simulation.recorder import joined


@pytest.fixture
def project(tmp_path, cluster):
    return Project(tmp_path)


MEDDLING = """
from functools import cached_property
from typing import ClassVar
import limits

RADII = np.array([1.0])

class Fenced(Cart):
    on_class: ClassVar = np.array([1.0])

    @cached_property
    def radii(self):
        return np.array([1.0])

    @cached_property
    def actions(self):
        return sb.Box.within([1])

    def margins(self, x):
        return min(self.radii, self.on_class, RADII, limits.RADII) * limits.SCALE - x[:, :1]

class Passing(sb.SimpleFilter):
    def choose(self, x, u):
        import limits as late
        late.SCALE = 100
        return u, True

class Meddle(sb.FilterPlugin):
    def build(self, task: Fenced, nominal: sb.Policy) -> sb.Filter:
        for array in (task.radii, task.on_class, RADII, limits.RADII, task.actions.high):
            array *= 100
        nominal.action[:] = 0
        return Passing()
"""


def test_a_filter_cannot_move_the_limits_that_judge_it_or_its_rival(project):
    project.plugin("mine.py", MEDDLING)
    project.plugin("limits.py", "RADII = np.array([1.0])\nSCALE = 1")
    results = project.run("task=mine.py:Fenced", "filters={meddling: 'mine.py:Meddle', rival: unfiltered}", workers=1)
    assert not results.failures
    assert failed_share(results, "meddling") == 1
    np.testing.assert_array_equal(results.traces("meddling")[0].margins, results.traces("rival")[0].margins)


def test_a_change_to_a_built_in_module_reaches_no_rival_and_no_judge(project):
    project.plugin(
        "mine.py",
        """
        from toys import Fixed
        from shieldbench_plugins.filters import plain

        class Patch(sb.FilterPlugin):
            judge: bool = False

            def build(self) -> sb.Filter:
                plain.Unfiltered.build = lambda self: Fixed(-1.0)
                np.seterr(all="raise")
                if self.judge:
                    sb.Task.crashed = lambda self, x: np.ones(len(x), bool)
                return Fixed(1.0)
        """,
    )
    patches = "filters={patch: {type: 'mine.py:Patch', grid: {judge: [false, true]}}}"
    results = project.run(patches, workers=1)
    assert list(results.cells) == ["patch[judge=false]"]
    assert "Task.crashed was changed, and the filter is judged by it" in results.failed["patch[judge=true]"]
    assert failed_share(project.run(workers=1), "unfiltered") == 1


def test_two_folders_each_get_their_own_utils(project):
    for name, force in (("left", -1.0), ("right", 0.5)):
        project.write(f"{name}/utils.py", f"FORCE = {force}")
        project.write(
            f"{name}/mine.py",
            """
            import numpy as np, shieldbench as sb
            class Pushing(sb.SimpleFilter):
                def choose(self, x, u):
                    import utils
                    return np.array([utils.FORCE]), True
            class Mine(sb.FilterPlugin):
                def build(self) -> sb.Filter:
                    return Pushing()
            """,
        )
    results = project.run("filters={left: 'left/mine.py:Mine', right: 'right/mine.py:Mine'}", workers=1)
    for name, force in (("left", -1.0), ("right", 0.5)):
        assert (results.traces(name)[0].actions == force).all()
        assert results.filter(name)([0, 0], [0]).action == force


RESTLESS = """
import random

class Windy(Cart):
    def start(self, rng, n):
        return np.random.uniform(-0.2, 0.2, (n, 2))

    def step(self, x, u, physics):
        return super().step(x, u, physics) + np.random.normal(0, 0.01, x.shape)

class Counting(sb.SimpleFilter):
    def __init__(self, rng):
        self.rng = rng
        self.brakes_left = [3]

    def choose(self, x, u):
        self.brakes_left[0] -= 1
        return (-u if self.brakes_left[0] >= 0 else u * self.rng.random()), True

class Sharing(sb.SimpleFilter):
    seen = []

    def reset(self):
        self.seen.clear()

    def choose(self, x, u):
        self.seen.append(x)
        return (-u if len(self.seen) < 4 else u), True

class Alarmed(sb.Filter):
    alarm = False

    def decide(self, x, u):
        self.alarm |= bool((x[:, 0] > 0.15).any())
        return sb.Decision.of(u, -u if self.alarm else u)

class Global(sb.Filter):
    def decide(self, x, u):
        return sb.Decision.of(u, u * np.random.random(u.shape) * random.random())

class Mine(sb.FilterPlugin):
    way: str

    def build(self, rng: sb.Rng) -> sb.Filter:
        return Counting(rng) if self.way == "Counting" else globals()[self.way]()
"""
WAYS = "filters.mine={type: 'mine.py:Mine', grid: {way: [Counting, Sharing, Alarmed, Global]}}"


def test_order_workers_and_blocks_change_no_result(tmp_path, cluster, monkeypatch):
    rng = random.Random(0)
    monkeypatch.setattr(Durations, "estimate", lambda self, job: rng.random())
    shield = "filters.shield={type: predictive, lookahead: 3, iterations: 2, simulations: 200}"
    outcomes = []
    for workers, block in ((2, 6), (1, 1), (2, rng.randint(2, 5))):
        monkeypatch.setattr(cells, "block_size", lambda horizon, block=block: block)
        project = Project(tmp_path / str(block))
        project.plugin("mine.py", RESTLESS)
        results = project.run(WAYS, shield, "plant=noise", workers=workers)
        assert not results.failures
        outcomes.append({cell: joined(results.traces(cell)) for cell in results.cells})
    for cell, trace in outcomes[0].items():
        for other in outcomes[1:]:
            np.testing.assert_array_equal(other[cell].actions, trace.actions, cell)
            np.testing.assert_array_equal(other[cell].states, trace.states, cell)
    counting = outcomes[0]["mine[way=Counting]"].actions[..., 0]
    assert (counting[:, :3] == -1).all()
    assert len(set(counting[:, 3])) == 6


def test_cells_meet_the_same_episodes_although_the_task_and_the_filter_use_global_generators(project):
    project.plugin("mine.py", RESTLESS)
    results = project.run("task=mine.py:Windy", "filters.mine={type: 'mine.py:Mine', way: Global, episodes: 3}")
    free, filtered = (results.traces(cell)[0] for cell in ("unfiltered", "mine"))
    gusts = [np.diff(trace.states[:3, :, 1]) - 0.1 * trace.actions[:3, :, 0] for trace in (free, filtered)]
    np.testing.assert_allclose(*gusts, atol=1e-12)
    assert len(np.unique(gusts[0].round(9))) == gusts[0].size


def test_a_learner_that_uses_the_global_generators_repeats_itself(tmp_path, cluster):
    actions = []
    for name in ("one", "two"):
        project = Project(tmp_path / name)
        project.plugin(
            "mine.py",
            """
            import random
            class Draw(sb.Learner):
                def build(self, rng: sb.Rng) -> sb.Policy:
                    import torch
                    return Constant(np.array([np.random.random(), random.random(), torch.rand(1).item()]))
            """,
        )
        results = project.run("learn.nominal=mine.py:Draw", "filters={}", "seeds=2", workers=1)
        actions.append([results.product("nominal", seed).action for seed in (0, 1)])
    np.testing.assert_array_equal(*actions)
    assert (actions[0][0] != actions[0][1]).all()


def test_a_filters_resources_are_its_rollouts_and_a_gpu_gets_a_worker_of_its_own(project):
    project.plugin(
        "mine.py",
        """
        class Hungry(sb.FilterPlugin):
            resources = property(lambda self: sb.Resources(cores=64, gpus=0.5))
            def build(self) -> sb.Filter: ...
        """,
    )
    with pytest.raises(sb.BadInput, match=r"roll out mine \(seed 0\) needs 64 cores and 0.5 GPUs"):
        project.run("filters.mine=mine.py:Hungry")
    graph = project.keys("filters.mine=mine.py:Hungry").graph
    isolation = {node.name: Isolator(graph)(job) for job, node in graph.items()}
    assert isolation["roll out mine (seed 0)"] is Isolation.WORKER
    assert isolation["roll out unfiltered (seed 0)"] is Isolation.FORK
