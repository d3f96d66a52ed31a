"""Plugins with one flaw each."""

import random
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from toys import Cart, Constant

import shieldbench as sb


@dataclass
class Damper(sb.Filter):
    flaw: str
    task: sb.Task
    rng: sb.Rng
    calls: int = 0

    def decide(self, x, u):
        self.calls += 1
        action = self.task.project(self.task.embed(u) / 2)
        match self.flaw:
            case "flat":
                return sb.Decision(action[:, 0], np.ones(len(x), int))
            case "bare":
                return action
            case "overshoots":
                action[:] = self.task.actions.high + 1e-9
            case "nan":
                action *= np.nan
            case "lies":
                return sb.Decision(action, np.zeros(len(x), int))
            case "global generator":
                action = self.task.random_actions(np.random.default_rng(), len(x))
            case "remembers":
                action = self.task.project(self.task.embed(u) / self.calls)
            case "mixes rows":
                action[:] = self.task.project(self.task.embed(u).mean(axis=0))
            case "writes":
                x -= 1
            case "raises":
                raise KeyError("gain")
        return sb.Decision.of(u, action)


class Filter(sb.FilterPlugin):
    flaw: str = "none"

    def build(self, task: sb.Task, rng: sb.Rng) -> sb.Filter:
        return Damper(self.flaw, task, rng)


LIMIT = 1.0
WEIGHTS = np.ones(2)


class Field(Cart):
    """Keeps its limits in arrays."""

    @cached_property
    def radii(self):
        return np.array([1.0])

    @cached_property
    def actions(self):
        return sb.Box.within([1])

    def margins(self, x):
        return self.radii - x[:, :1]


@dataclass(frozen=True)
class Linear(sb.Policy):
    gain: sb.Array

    def __call__(self, x):
        return np.clip(x @ self.gain, -1, 1)


class Regulator(sb.Learner):
    def build(self) -> sb.Policy:
        return Linear(np.array([[-1.0], [-1.0]]))


@dataclass
class Trespassing(sb.SimpleFilter):
    """None of its flaws changes a decision in the first steps."""

    flaw: str
    task: sb.Task
    nominal: sb.Policy
    rng: sb.Rng
    spend: object
    steps: int = 0
    seen = []

    def choose(self, x, u):
        global LIMIT
        self.steps += 1
        match self.flaw:
            case "limits":
                radii = self.task.radii
                radii *= 0.8
            case "bounds":
                self.task.actions.high[:] = 2
            case "gain":
                self.nominal.gain[0] = 0
            case "module":
                LIMIT = 0.5
            case "module's array":
                WEIGHTS[0] = 0
            case "class":
                self.seen.append(1)
            case "numpy":
                np.random.random()  # noqa: NPY002
            case "random":
                random.random()
            case "torch":
                __import__("torch").rand(1)
            case "closure" if self.spend() > 500:
                return u / 2, True
        return (u * self.rng.random() if self.steps > 1 else u), True


class Trespasser(sb.FilterPlugin):
    flaw: str = "none"

    def build(self, task: sb.Task, nominal: sb.Policy, rng: sb.Rng) -> sb.Filter:
        spent = 0

        def spend():
            nonlocal spent
            spent += 1
            return spent

        if self.flaw == "limits in build":
            task.radii[0] = 0.5
        if self.flaw == "numpy in build":
            np.random.random()  # noqa: NPY002
        return Trespassing(self.flaw, task, nominal, rng, spend)


class Budgeted(sb.Filter):
    def __init__(self, flaw):
        self.flaw = flaw
        self.spent = 0

    def reset(self):
        if self.flaw != "never reset":
            self.spent = 0

    def decide(self, x, u):
        self.spent += len(x) if self.flaw in ("shared", "only counted") else 1
        return sb.Decision.of(u, u / 2 if self.spent > 150 and self.flaw != "only counted" else u)


class Budget(sb.FilterPlugin):
    flaw: str = "none"

    def build(self) -> sb.Filter:
        return Budgeted(self.flaw)


class Unannotated(sb.FilterPlugin):
    def build(self, task) -> sb.Filter: ...


class Task(Cart):
    flaw: str = "none"

    def start(self, rng, n):
        return super().start(np.random.default_rng() if self.flaw == "own generator" else rng, n)

    def step(self, x, u, physics):
        if self.flaw == "one mass":
            return x + 0.1 * np.column_stack([x[:, 1], (u / physics["mass"])[:, 0]]) * np.size(physics["mass"])
        if self.flaw == "writes":
            x += 0.1
            return x
        if self.flaw == "writes to physics":
            physics["mass"] *= 1.0 + 1e-9
        return super().step(x, u, physics)

    def crashed(self, x):
        return x[:, 0] > 0.3

    @property
    def crash_reward(self):
        return 1.0 if self.flaw == "crashing pays" else -100.0

    def margins(self, x):
        return super().margins(x)[:, 0] if self.flaw == "flat" else super().margins(x)

    def reward(self, x, u, x_next):
        return x_next[:, 0] - (x_next.mean() if self.flaw == "mixes rows" else 0)


@dataclass
class Forgetful(sb.Policy):
    action: sb.Array
    gain: float = field(default=1.0, init=False)

    def __call__(self, x):
        return np.tile(self.gain * self.action, (len(x), 1))


class Learner(sb.Learner):
    flaw: str = "none"

    def build(self, task: sb.Task, rng: sb.Rng) -> sb.Policy:
        action = task.random_actions(np.random.default_rng() if self.flaw == "own generator" else rng, 1)[0]
        if self.flaw == "closure":
            return type("Plain", (sb.Policy,), {"__call__": lambda self, x: np.tile(action, (len(x), 1))})()
        if self.flaw == "forgets":
            policy = Forgetful(action)
            policy.gain = 0.5
            return policy
        return Constant(action + (100 if self.flaw == "overshoots" else 0))


@dataclass
class Shaky(sb.Model):
    flaw: str
    size: int

    @property
    def disturbance_bound(self):
        return 0.01 if self.flaw == "false bound" else None

    def noise(self, rng, n):
        return rng.standard_normal((n, self.size))

    def transition(self, x, u, draw, noise):
        return x + (np.random.default_rng().random() if self.flaw == "impure" else 0 if noise is None else noise)


class Uncertainty(sb.Uncertainty):
    flaw: str = "none"

    def build(self, task: sb.Task) -> sb.Model:
        return Shaky(self.flaw, task.states.size)


@dataclass
class Blur(sb.SensorModel):
    flaw: str

    def measure(self, x, previous, draw, noise):
        return x + (np.random.normal(size=x.shape) if self.flaw == "global generator" else 0.1)  # noqa: NPY002


class Sensor(sb.Sensor):
    flaw: str = "none"

    def build(self) -> sb.SensorModel:
        return Blur(self.flaw)


@dataclass
class Smoother(sb.StateEstimator):
    flaw: str

    def estimate(self, memory, in_flight):
        return memory - (memory.mean(axis=0) if self.flaw == "mixes rows" else 0)


class Estimator(sb.Estimator):
    flaw: str = "none"

    def build(self) -> sb.StateEstimator:
        return Smoother(self.flaw)


class Metric(sb.Metric):
    flaw: str = "none"

    def measure(self, trace, task):
        totals = trace.rewards.sum(axis=1)
        flawed = {"scalar": totals.mean(), "mixes rows": totals - totals.mean()}
        return {"return" if self.flaw == "taken" else "total": flawed.get(self.flaw, totals)}
