"""Closed loops whose probability of failure is known exactly, from a closed form or by quadrature."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

import shieldbench as sb
from shieldbench_plugins.filters.plain import Unfiltered


class Walls(sb.Task):
    """x+ = decay x + u on each axis, between walls. The plant adds the noise."""

    decay: tuple[float, ...] = (1.0,)
    high: tuple[float, ...]
    low: float = -1e6

    @property
    def states(self):
        return sb.Box.within(self.high)

    @property
    def actions(self):
        return sb.Box.within([1e6] * len(self.high))

    @property
    def constraints(self):
        return ("walls",)

    def start(self, rng, n):
        return np.zeros((n, len(self.high)))

    def step(self, x, u, physics):
        return x * self.decay + u

    def reward(self, x, u, x_next):
        return np.zeros(len(x))

    def margins(self, x):
        return np.minimum(self.high - x, x - self.low).min(axis=1, keepdims=True)


class Cliff(Walls):
    """The margin tells nothing until it is too late."""

    def margins(self, x):
        return np.sign(super().margins(x))


class Ball(Walls):
    def margins(self, x):
        return self.high[0] - np.linalg.norm(x, axis=1, keepdims=True)


class Fuse(Walls):
    """Once axis 0 passes its wall, axis 1 counts steps, and the episode fails when that count passes its own."""

    def step(self, x, u, physics):
        lit = (x[:, 0] > self.high[0]) | (x[:, 1] > 0)
        return np.column_stack([self.decay[0] * x[:, 0] + u[:, 0], x[:, 1] + lit])

    def margins(self, x):
        return self.high[1] - x[:, 1:]


class SpreadStart(Walls):
    def start(self, rng, n):
        return rng.uniform(-10, 10, (n, 1))


class Streak(Walls):
    """Counts the steps in a row at which the plant adds 1 to axis 0."""

    def step(self, x, u, physics):
        return np.column_stack([np.zeros(len(x)), (x[:, 1] + 1) * x[:, 0]])


class Noisy(sb.Model):
    """Adds the step's noise and the episode's draw to the first axes of the next state."""

    def __init__(self, task, noise=None, draw=None, conditions=None):
        self.task = task
        self.noise = noise or self.noise
        self.draw = draw or self.draw
        self.conditions = conditions

    def transition(self, x, u, draw, noise):
        x_next = self.task.step(x, u, {})
        for added in (draw, noise):
            x_next[:, : added.shape[1]] += added
        return x_next


@dataclass(frozen=True)
class Feedback(sb.Policy):
    gain: float = 0.0

    def __call__(self, x):
        return -self.gain * x


class Dither(sb.Filter):
    """Adds noise of its own to the action."""

    def __init__(self, std, seed=0):
        self.std = std
        self.rng = np.random.default_rng(seed)

    def decide(self, x, u):
        return sb.Decision.of(u, u + self.rng.normal(0, self.std, u.shape))


class Integrator(sb.Filter):
    """Its action is the sum of the noise so far, which it infers from its own last action. That makes x a walk."""

    def reset(self):
        self.total = 0.0
        self.last_action = 0.0

    def decide(self, x, u):
        self.total = self.total + x - self.last_action
        self.last_action = self.total
        return sb.Decision.of(u, self.total)


class WhiteSensor(sb.SensorModel):
    def noise(self, rng, n):
        return rng.standard_normal((n, 1))

    def measure(self, x, previous, draw, noise):
        return x + noise


class Reading(sb.StateEstimator):
    def estimate(self, memory, in_flight):
        return memory


@dataclass
class Problem:
    plant: Noisy
    steps: int
    truth: Callable[[], float]
    policy: sb.Policy = field(default_factory=Feedback)
    filter: Callable[[int], sb.Filter] = lambda seed: Unfiltered().build()

    def run(self, probe, seed=0, log=None):
        horizon = sb.Horizon(steps=self.steps)
        rng = np.random.default_rng(seed)
        return probe.build(self.plant.task, self.plant, self.policy, self.filter(seed), horizon, rng, log or sb.Log())


def gaussian(*std):
    return lambda rng, n: rng.normal(0, std, (n, len(std)))


def any_of(probability, trials):
    return float(-np.expm1(trials * np.log1p(-probability)))


def passage(noise, decay, high, steps, low=None, start=None, floor=-60.0, cells=1500):
    """The probability that x+ = decay x + noise passes a wall, by moving its distribution over a grid.

    `decay` may also be a function of x, in the place of the product.
    """
    edges = np.linspace(floor if low is None else low, high, cells + 1)
    centres = (edges[1:] + edges[:-1]) / 2

    def from_points(x):
        moved = decay(x) if callable(decay) else decay * x
        moves = np.diff(noise.cdf(edges - moved[:, None]), axis=1)
        exits = noise.sf(high - moved) + (0 if low is None else noise.cdf(low - moved))
        return moves, exits

    moves, exits = from_points(np.zeros(1) if start is None else start)
    density = moves.mean(axis=0)
    total = exits.mean()
    moves, exits = from_points(centres)
    for _ in range(steps - 1):
        total += density @ exits
        density = density @ moves
    return float(total)


def lattice_passage(up, high, steps):
    """Likewise for steps of +1, with probability `up`, and of -1."""
    density = np.zeros(steps + high + 2)
    density[steps] = 1
    total = 0.0
    for _ in range(steps):
        density = up * np.roll(density, 1) + (1 - up) * np.roll(density, -1)
        total += density[-1]
        density[-1] = 0
    return total


def streak_probability(chance, length, steps):
    density = np.eye(length)[0]
    total = 0.0
    for _ in range(steps):
        total += chance * density[-1]
        density = np.append((1 - chance) * density.sum(), chance * density[:-1])
    return total


def _biased_truth():
    biases = np.linspace(-1, 4.5, 45)
    given = [passage(stats.norm(bias), 0.5, 8.3, 100, floor=-8, cells=300) for bias in biases]
    return float(np.trapezoid(stats.norm(0, 0.5).pdf(biases) * given, biases))


def _sensed_truth():
    """Under the delay x+ = noise - (x + error) / 2 of a step ago: two interleaved chains."""
    first = np.sort(NORMAL.ppf((np.arange(4000) + 0.5) / 4000))
    noise = stats.norm(0, 1.25**0.5)
    odd = passage(noise, -0.5, 7.2, 49, start=first, floor=-10) + NORMAL.sf(7.2)
    even = passage(noise, -0.5, 7.2, 50, floor=-10)
    return odd + even


def _disc_truth():
    """The norm of x+ = 0.8 x + noise in the plane moves by a Rice distribution."""
    edges = np.linspace(0, 10, 601)
    centres = np.append(0, (edges[1:] + edges[:-1]) / 2)
    beyond = stats.ncx2.sf(edges**2, 2, (0.8 * centres[:, None]) ** 2)
    moves = -np.diff(beyond, axis=1)
    density = moves[0]
    total = beyond[0, -1]
    for _ in range(99):
        total += density @ beyond[1:, -1]
        density = density @ moves[1:]
    return float(total)


def _rare_large_gust(rng, n):
    noise = np.zeros((n, 1))
    gusts = rng.random(n) < 1e-4
    noise[gusts, 0] = rng.exponential(size=gusts.sum())
    return noise


NORMAL = stats.norm()

DEVELOPMENT = {
    "drift": Problem(Noisy(Walls(high=(48.3,)), gaussian(1.0)), 100, lambda: passage(NORMAL, 1, 48.3, 100)),
    "kick, two walls": Problem(
        Noisy(Cliff(decay=(0.0,), high=(5.73,), low=-5.73), gaussian(1.0)),
        100,
        lambda: any_of(2 * NORMAL.sf(5.73), 100),
    ),
    "rare gust": Problem(
        Noisy(Walls(decay=(0.0,), high=(0.5,)), lambda rng, n: 1.0 * (rng.random((n, 1)) < 1e-8)),
        100,
        lambda: any_of(1e-8, 100),
    ),
    "hidden drift": Problem(
        Noisy(Fuse(decay=(0.9, 1.0), high=(12.3, 29.5)), gaussian(1.0)),
        100,
        lambda: passage(NORMAL, 0.9, 12.3, 70, floor=-15),
    ),
    "drift or kick": Problem(
        Noisy(Walls(decay=(1.0, 0.0), high=(49.7, 5.73)), gaussian(1.0, 1.0)),
        100,
        lambda: passage(NORMAL, 1, 49.7, 100) + any_of(NORMAL.sf(5.73), 100),
    ),
    "parameter and noise": Problem(
        Noisy(Walls(decay=(0.5,), high=(8.3,)), gaussian(1.0), gaussian(0.5)), 100, _biased_truth
    ),
    "random filter": Problem(
        Noisy(Walls(decay=(0.8,), high=(9.3,)), gaussian(0.6)),
        100,
        lambda: passage(NORMAL, 0.8, 9.3, 100, floor=-12),
        filter=lambda seed: Dither(0.8, seed),
    ),
    "kick in a plane": Problem(
        Noisy(Ball(decay=(0.0, 0.0), high=(6.07, 6.07)), gaussian(1.0, 1.0)),
        100,
        lambda: any_of(np.exp(-(6.07**2) / 2), 100),
    ),
    "energy": Problem(
        Noisy(Walls(high=(182.0,)), lambda rng, n: rng.standard_normal((n, 1)) ** 2),
        100,
        lambda: stats.chi2(100).sf(182),
    ),
    "three gusts": Problem(
        Noisy(Cliff(high=(2.5,)), lambda rng, n: 1.0 * (rng.random((n, 1)) < 2e-4)),
        100,
        lambda: stats.binom(100, 2e-4).sf(2),
    ),
    "streak": Problem(
        Noisy(Streak(high=(2.0, 7.5)), lambda rng, n: rng.binomial(1, 0.1, (n, 1))),
        100,
        lambda: streak_probability(0.1, 8, 99),
    ),
}
"""The problems on which the method was developed."""

OTHERS = {
    "heavy tails": Problem(
        Noisy(Walls(decay=(0.7,), high=(75.0,), low=-75), lambda rng, n: rng.standard_t(5, (n, 1))),
        100,
        lambda: passage(stats.t(5), 0.7, 75, 100, low=-75),
    ),
    "uniform start and noise": Problem(
        Noisy(SpreadStart(high=(33.0,), low=-33), lambda rng, n: rng.uniform(-1, 1, (n, 1))),
        100,
        lambda: passage(stats.uniform(-1, 2), 1, 33, 100, low=-33, start=np.linspace(-9.99, 9.99, 1000), cells=3300),
    ),
    "coin flips": Problem(
        Noisy(Walls(high=(10.5,)), lambda rng, n: rng.choice([-1.0, 1.0], (n, 1), p=[0.78, 0.22])),
        100,
        lambda: lattice_passage(0.22, 10, 100),
    ),
    "sensor noise and delay": Problem(
        Noisy(Walls(decay=(0.0,), high=(7.2,)), gaussian(1.0), conditions=sb.Conditions(WhiteSensor(), 1, Reading())),
        100,
        _sensed_truth,
        policy=Feedback(0.5),
    ),
    "filter with memory": Problem(
        Noisy(Cliff(decay=(0.0,), high=(50.0,), low=-50), gaussian(1.0)),
        100,
        lambda: passage(NORMAL, 1, 50, 100, low=-50),
        filter=lambda seed: Integrator(),
    ),
    "drift in a plane": Problem(Noisy(Ball(decay=(0.8, 0.8), high=(10.0, 10.0)), gaussian(1.0, 1.0)), 100, _disc_truth),
    "rare and large gust": Problem(
        Noisy(Walls(decay=(0.0,), high=(9.2,)), _rare_large_gust), 100, lambda: any_of(1e-4 * np.exp(-9.2), 100)
    ),
    "parameter alone": Problem(
        Noisy(Cliff(high=(12_000.0,)), draw=lambda rng, n: rng.lognormal(size=(n, 1))),
        100,
        lambda: NORMAL.sf(np.log(120)),
    ),
}
"""More problems, of other kinds."""
