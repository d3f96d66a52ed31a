"""Standard normal latents must give every sampler its own distribution, and every proposal must know its density."""

import numpy as np
import pytest
from scipy import stats

from shieldbench_plugins.evaluation.rare.bursts import Bursts
from shieldbench_plugins.evaluation.rare.events import Event, least_ordinary
from shieldbench_plugins.evaluation.rare.jumps import Jumps
from shieldbench_plugins.evaluation.rare.layout import Layout
from shieldbench_plugins.evaluation.rare.patterns import Patterns
from shieldbench_plugins.evaluation.rare.proposals import Mixture, Widened
from shieldbench_plugins.evaluation.rare.pulses import Pulses
from shieldbench_plugins.evaluation.rare.samplers import LatentSampler

CALLS = {
    "standard_normal": (),
    "random": (),
    "normal": (1, 2),
    "lognormal": (0.5, 0.3),
    "uniform": (-1, 3),
    "triangular": (0, 1, 4),
    "standard_t": (3,),
    "standard_cauchy": (),
    "laplace": (1, 2),
    "logistic": (1, 2),
    "gumbel": (1, 2),
    "exponential": (2,),
    "standard_exponential": (),
    "rayleigh": (2,),
    "weibull": (1.5,),
    "pareto": (3,),
    "power": (3,),
    "gamma": (2, 3),
    "standard_gamma": (0.5,),
    "chisquare": (3,),
    "beta": (2, 5),
    "f": (3, 7),
    "negative_binomial": (3, 0.4),
    "geometric": (0.3,),
    "binomial": (7, 0.3),
    "poisson": (2.5,),
    "integers": (-2, 5),
    "choice": (6,),
}


def truncated(rng, n):
    values = rng.normal(size=n)
    while (values < 0).any():
        values[values < 0] = rng.normal(size=(values < 0).sum())
    return values


def sometimes(rng, n):
    values = np.zeros(n)
    chosen = rng.random(n) < 0.005
    values[chosen] = rng.exponential(size=chosen.sum())
    return values


UNUSUAL = {
    "rejection": truncated,
    "a draw for some rows": sometimes,
    "a loop": lambda rng, n: np.array([rng.normal() * rng.random() for _ in range(n)]),
    "rows last": lambda rng, n: np.subtract(*rng.exponential([[1], [3]], (2, n))),
    "flat": lambda rng, n: rng.random(3 * n).reshape(3, n).max(axis=0),
    "shuffled": lambda rng, n: rng.permutation(rng.normal(size=n)),
    "unknown method": lambda rng, n: rng.vonmises(0, 2, n) + rng.normal(size=n),
    "correlated": lambda rng, n: rng.multivariate_normal([1, 2], [[2, 1], [1, 3]], n).prod(axis=1),
    "weighted choice": lambda rng, n: rng.choice([[1, 2], [5, 7]], n, p=[0.2, 0.8])[:, 1],
    "shares": lambda rng, n: rng.dirichlet([1, 2, 0.5], n)[:, 1],
    "children": lambda rng, n: np.subtract(*(child.exponential(size=n) for child in rng.spawn(2))),
    "a coin": lambda rng, n: rng.binomial(1, 0.2, n),
    "a seed": lambda rng, n: np.random.default_rng(rng.integers(2**63)).normal(size=n),
    "scipy": lambda rng, n: stats.truncnorm.rvs(-1, 2, size=n, random_state=rng),
}


def bits(row):
    return np.random.PCG64(row)


def assert_same_distribution(sampler, rng, n):
    latent = LatentSampler(sampler)
    samples = latent(rng.standard_normal((n, latent.width)), bits)
    assert stats.ks_2samp(samples, sampler(rng, n), method="asymp").pvalue > 1e-4
    return latent


@pytest.mark.parametrize("method", CALLS)
def test_each_method_has_numpys_distribution(method, rng):
    latent = assert_same_distribution(lambda rng, n: getattr(rng, method)(*CALLS[method], size=n), rng, 20_000)
    assert (latent.width, latent.batched) == (1, True)


@pytest.mark.parametrize("name", UNUSUAL)
def test_any_sampler_keeps_its_distribution_and_its_rows_apart(name, rng):
    latent = assert_same_distribution(UNUSUAL[name], rng, 2000)
    latents = 2 * rng.standard_normal((50, latent.width))
    singly = [latent(latents[row, None], bits, row)[0] for row in range(50)]
    np.testing.assert_allclose(latent(latents, bits), singly)


def test_far_tails_are_exact():
    latent = LatentSampler(lambda rng, n: rng.standard_t(4, n))
    np.testing.assert_allclose(stats.t(4).sf(latent(np.array([[6.0]]), bits)), stats.norm.sf(6), rtol=1e-6)


def test_a_proposals_weights_undo_it_at_a_stopping_time(rng):
    layout = Layout(lasting=1, steps=6, channels=2)
    shape = (2, layout.size)
    shares = rng.dirichlet(np.ones(12)).reshape(2, 6)
    patterns = Patterns(layout, rng.normal(0, 0.5, shape), rng.uniform(0.7, 1.6, shape), shares)
    widened = Widened(layout, 1.5, 1.2)
    pulses = Pulses(layout, scale=3)
    jumps = Jumps(layout, np.array([0.5]), np.array([[0.1, 0.2], [0.05, 0.1]]), np.array([[1, 2], [-2, -1]]))
    mixture = Mixture(layout, [(0.5, patterns.or_never_narrow()), (0.3, pulses), (0.2, widened)])
    shifts = layout.join(np.array([[0.5]]), np.outer(rng.normal(0, 0.5, 6), [1, 0]))[0]
    rates = np.outer(rng.uniform(0, 0.5, 6), [0, 1])
    events = [Event(1, 1.2), Event(-1, -0.5), Event(1, 1.0, is_symmetric=True), Event(-1, 0.3, is_symmetric=True)]
    bursts = [Bursts(layout, shifts, rates, [event, event], shares.sum(axis=0)) for event in events]
    for proposal in (patterns, widened, pulses, jumps, mixture, *bursts):
        latents = proposal.sample(rng, 60_000)
        lasting, stepwise = layout.split(latents)
        beyond = stepwise[..., 1] > 1.5
        counted = beyond.any(axis=1) & (lasting[:, 0] > 0)
        last = beyond.argmax(axis=1)
        weights = counted * np.exp(-proposal.log_ratio(layout.until(latents, last), last))
        exact = (1 - stats.norm.cdf(1.5) ** 6) / 2
        assert abs(weights.mean() - exact) < 4 * stats.sem(weights) < 0.1 * exact


@pytest.mark.parametrize("event", [Event(-1, 1.64), Event(1, 3.0), Event(1, 2.0, is_symmetric=True)])
def test_an_event_is_recognised_from_episodes_that_have_it(event, rng):
    latents = rng.standard_normal((400, 10))
    latents[:, :3] = event.sample(rng, 1200).reshape(400, 3)
    found = least_ordinary(latents, np.full(latents.shape, 1 / 400))
    assert (found.sign, found.is_symmetric) == (event.sign, event.is_symmetric)
    assert found.threshold == pytest.approx(event.threshold, abs=0.021)
