"""More closed loops with exact probabilities of failure: nonlinear, long, wide, or with awkward samplers."""

from types import SimpleNamespace

import numpy as np
from exact_failures import NORMAL, Cliff, Noisy, Problem, Reading, Walls, any_of, gaussian, passage, streak_probability
from scipy import integrate, special, stats

import shieldbench as sb

PUSH = 0.5
BRAKE = 0.6


class Pushing(sb.Policy):
    def __call__(self, x):
        return np.full_like(x, PUSH)


def braked(x):
    """The action that keeps x at zero or below, as far as the brake reaches."""
    return np.clip(-x, -BRAKE, PUSH)


class Brake(sb.Filter):
    def decide(self, x, u):
        return sb.Decision.of(u, braked(x))


class Dozing(sb.Filter):
    """Cancels the push, but for one step in twenty."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def decide(self, x, u):
        return sb.Decision.of(u, u * (self.rng.random(u.shape) < 0.05))


class FourWays(Walls):
    """Axes 0 and 1 must not both pass their walls. Axis 2 holds the start, 3 a kick, and 4 drifts."""

    def start(self, rng, n):
        return rng.standard_normal((n, 1)) * np.eye(5)[2]

    def margins(self, x):
        room = self.high - x
        return np.column_stack([room[:, :2].max(axis=1), room[:, 2:]]).min(axis=1, keepdims=True)


class Summing(Walls):
    def margins(self, x):
        return self.high[0] - x @ np.cos(np.arange(len(self.high)))[:, None]


class Scaling(Noisy):
    """The episode's draw multiplies the noise."""

    def transition(self, x, u, draw, noise):
        return self.task.step(x, u, {}) + draw * noise


class Swing(Walls):
    """Axes 0 and 1 turn by 0.7 a step. The wall counts only at step 60, which axis 2 counts."""

    def step(self, x, u, physics):
        turned = 0.98 * np.exp(0.7j) * (x[:, 0] + 1j * x[:, 1])
        return np.column_stack([turned.real, turned.imag, x[:, 2] + 1])

    def margins(self, x):
        return np.where(x[:, 2:] == 60, self.high[0] - x[:, :1], 100.0)


def _box_muller(rng, n):
    radius = np.sqrt(-2 * np.log(rng.random((n, 1))))
    return radius * np.cos(2 * np.pi * rng.random((n, 1)))


def _by_rejection(rng, n):
    noise = rng.standard_normal(n)
    while (np.abs(noise) > 2).any():
        outside = np.abs(noise) > 2
        noise[outside] = rng.standard_normal(outside.sum())
    return noise[:, None]


def _dozing_truth():
    lapse = SimpleNamespace(
        cdf=lambda x: 0.95 * NORMAL.cdf(x / 0.1) + 0.05 * NORMAL.cdf((x - PUSH) / 0.1),
        sf=lambda x: 0.95 * NORMAL.sf(x / 0.1) + 0.05 * NORMAL.sf((x - PUSH) / 0.1),
    )
    return passage(lapse, 0.8, 2.05, 60, floor=-1.2)


def _four_ways_truth():
    drift = passage(NORMAL, 0.9, 13.0, 60, floor=-15)
    return NORMAL.sf(3.3) ** 2 + NORMAL.sf(5.0) + any_of(NORMAL.sf(5.75), 60) + drift


def _scaling_truth():
    levels = np.linspace(-2, 9, 2000)
    given = [any_of(NORMAL.sf(13.0 / np.exp(0.3 * level)), 60) for level in levels]
    return float(np.trapezoid(NORMAL.pdf(levels) * given, levels))


SWING_DEVIATION = np.linalg.norm(0.98 ** np.arange(60) * np.cos(0.7 * np.arange(60)))
SUM_DEVIATION = np.linalg.norm(np.cos(np.arange(12)))

HARDER = {
    "drift under a weak brake": Problem(
        Noisy(Cliff(high=(13.5,)), gaussian(1.0)),
        100,
        lambda: passage(NORMAL, lambda x: x + braked(x), 13.5, 100, floor=-15),
        policy=Pushing(),
        filter=lambda seed: Brake(),
    ),
    "four ways": Problem(
        Noisy(
            FourWays(decay=(0.0, 0.0, 1.0, 0.0, 0.9), high=(3.3, 3.3, 5.0, 5.75, 13.0)),
            lambda rng, n: rng.standard_normal((n, 2)) @ np.eye(5)[3:],
            gaussian(1.0, 1.0),
        ),
        60,
        _four_ways_truth,
    ),
    "dozing filter": Problem(
        Noisy(Walls(decay=(0.8,), high=(2.05,)), gaussian(0.1)), 60, _dozing_truth, policy=Pushing(), filter=Dozing
    ),
    "resonance": Problem(
        Noisy(Swing(high=(16.0, 1.0, 1.0)), gaussian(1.0)), 60, lambda: NORMAL.sf(16 / SWING_DEVIATION)
    ),
    "noise of unknown size": Problem(
        Scaling(Walls(decay=(0.0,), high=(13.0,)), gaussian(1.0), lambda rng, n: rng.lognormal(0, 0.3, (n, 1))),
        60,
        _scaling_truth,
    ),
    "product of two noises": Problem(
        Noisy(Cliff(decay=(0.0,), high=(15.5,)), lambda rng, n: rng.normal(size=(n, 2)).prod(axis=1, keepdims=True)),
        60,
        lambda: any_of(integrate.quad(special.k0, 15.5, 60, epsabs=0)[0] / np.pi, 60),
    ),
    "Box-Muller sampler": Problem(
        Noisy(Walls(decay=(0.8,), high=(9.1,)), _box_muller), 60, lambda: passage(NORMAL, 0.8, 9.1, 60, floor=-12)
    ),
    "rejection sampler": Problem(
        Noisy(Walls(high=(17.0,)), _by_rejection), 20, lambda: passage(stats.truncnorm(-2, 2), 1, 17, 20, floor=-20)
    ),
    "twelve axes": Problem(
        Noisy(Summing(decay=(0.7,) * 12, high=(18.5,) * 12), gaussian(*[1.0] * 12)),
        30,
        lambda: passage(NORMAL, 0.7, 18.5 / SUM_DEVIATION, 30, floor=-10),
    ),
    "500 steps": Problem(
        Noisy(Walls(decay=(0.97,), high=(23.0,), low=-23), gaussian(1.0)),
        500,
        lambda: passage(NORMAL, 0.97, 23, 500, low=-23),
    ),
}
"""The method was improved on `four ways`, `dozing filter`, `resonance` and `Box-Muller sampler`."""


class Sticky(sb.SensorModel):
    """Repeats its last reading at one step in ten."""

    def noise(self, rng, n):
        return rng.random((n, 1))

    def measure(self, x, previous, draw, noise):
        return x if previous is None else np.where(noise < 0.1, previous, x)


class Staleness(sb.Filter):
    """Axis 0 is a clock. Its action on axis 1 is the number of steps for which the reading has not changed."""

    def reset(self):
        self.steps = 0

    def decide(self, x, u):
        age = self.steps - x[:, 0]
        self.steps += 1
        return sb.Decision.of(u, np.column_stack([np.ones(len(x)), age]))


class Corner(Cliff):
    def start(self, rng, n):
        return rng.beta(2, 2, (n, 3))

    def margins(self, x):
        return np.sign(self.high - x).max(axis=1, keepdims=True)


def _double_well(x):
    return x - 0.2 * x * (x - 1) * (x - 2) / (1 + 0.1 * x**2)


class Well(Walls):
    def step(self, x, u, physics):
        return _double_well(x)


def _spiky(rng, n):
    """Wider by 4 at one step in a hundred."""
    return stats.norm.rvs(scale=np.where(rng.random(n) < 0.01, 4.0, 1.0), random_state=rng).reshape(n, 1)


SPIKY = SimpleNamespace(
    cdf=lambda x: 0.99 * NORMAL.cdf(x) + 0.01 * NORMAL.cdf(x / 4),
    sf=lambda x: 0.99 * NORMAL.sf(x) + 0.01 * NORMAL.sf(x / 4),
)

UNSEEN = {
    "double well": Problem(
        Noisy(Well(high=(1.5,)), gaussian(0.115)),
        40,
        lambda: passage(stats.norm(0, 0.115), _double_well, 1.5, 40, floor=-1.5),
    ),
    "stuck sensor": Problem(
        Noisy(Cliff(decay=(1.0, 0.0), high=(1e3, 6.5)), conditions=sb.Conditions(Sticky(), 0, Reading())),
        30,
        lambda: streak_probability(0.1, 7, 29),
        filter=lambda seed: Staleness(),
    ),
    "start in a corner": Problem(
        Noisy(Corner(decay=(1.0,) * 3, high=(0.94,) * 3), gaussian(0.0)), 10, lambda: stats.beta(2, 2).sf(0.94) ** 3
    ),
    "drift with spikes": Problem(
        Noisy(Walls(decay=(0.9,), high=(21.0,), low=-21), _spiky), 40, lambda: passage(SPIKY, 0.9, 21, 40, low=-21)
    ),
}
"""Written once the method was settled."""
