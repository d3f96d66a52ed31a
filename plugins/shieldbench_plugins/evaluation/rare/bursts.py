"""The learned proposal for failures that take a run of rare events, such as lapses of a filter or lost readings."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.denoising import denoised, smoothed_ends
from shieldbench_plugins.evaluation.rare.events import Event, least_ordinary
from shieldbench_plugins.evaluation.rare.examples import Examples
from shieldbench_plugins.evaluation.rare.layout import Layout
from shieldbench_plugins.evaluation.rare.patterns import padded, spectra
from shieldbench_plugins.evaluation.rare.proposals import log_sum

LARGEST_RATE = 0.95
PRIOR = 0.05
"""A step that few examples reach is taken for ordinary, as if this share of them said so."""


@dataclass(frozen=True)
class Bursts:
    """One pattern, whose steps run backwards from an end that may be any step.

    In some channels the pattern forces events, which no normal density does well. It shifts the other latents.
    """

    layout: Layout
    means: Array
    """(size,); zero in a channel that has rates."""
    rates: Array
    """The probability that an event is forced, (steps, channels)."""
    events: list[Event]
    """One for each channel."""
    ends: Array
    """The probability of each, (steps,)."""

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        """By weighted maximum likelihood. Each channel gets rates or shifts, whichever explains it better."""
        layout = examples.layout
        deviation = np.linalg.norm(examples.weights[None], axis=1)
        aligned = layout.reversed(examples.latents, examples.last)
        step_weights = examples.weights[:, None] * examples.reached
        seen = step_weights.sum(axis=0, dtype=float)[:, None]
        stretch = (1 + PRIOR) / (seen + PRIOR)

        lasting, sums = layout.split((examples.weights @ aligned)[None].astype(float))
        lasting, shifts = layout.split(denoised(layout, layout.join(lasting, stretch * sums), deviation))
        gain_of_shifts = (shifts * sums - seen * np.square(shifts) / 2).sum(axis=(0, 1))

        _, stepwise = layout.split(aligned)
        events = [least_ordinary(latents, step_weights) for latents in stepwise.transpose(2, 0, 1)]
        counts = np.zeros((layout.steps, layout.channels))
        for channel, event in enumerate(events):
            counts[:, channel] = (step_weights * event.occurs(stepwise[..., channel])).sum(axis=0)
        chances = np.array([event.chance for event in events])
        rates = _rates(chances + stretch * (counts - seen * chances), chances, deviation)
        of_any, of_event = _log_ratios(rates, chances)
        has_rates = (seen * of_any + counts * of_event).sum(axis=0) > gain_of_shifts

        lasts = np.bincount(examples.last, examples.weights, layout.steps)
        ends = smoothed_ends(lasts[None], deviation**-2)[0]
        means = layout.join(lasting, shifts * ~has_rates)[0]
        return cls(layout, means, rates * has_rates, events, ends / ends.sum())

    def stronger(self, factor: float) -> Self:
        return replace(self, means=factor * self.means, events=[event.rarer(factor) for event in self.events])

    def sample(self, rng: Rng, n: int) -> Array:
        layout = self.layout
        ends = rng.choice(layout.steps, n, p=self.ends)
        latents = layout.sample(rng, n) + layout.reversed(self.means[None].repeat(n, axis=0), ends)
        lasting, stepwise = layout.split(latents)
        lags = ends[:, None] - np.arange(layout.steps)
        for channel in np.flatnonzero(self.rates.any(axis=0)):
            is_forced = (lags >= 0) & (rng.random(lags.shape) < self.rates[lags, channel])
            stepwise[is_forced, channel] = self.events[channel].sample(rng, is_forced.sum())
        return layout.join(lasting, stepwise).astype(np.float32)

    def log_ratio(self, latents: Array, last: Array) -> Array:
        layout = self.layout
        lasting, stepwise = layout.split(latents)
        lasting_means, shifts = layout.split(self.means[None])
        of_any, of_event = _log_ratios(self.rates[None], np.array([event.chance for event in self.events]))
        reached = np.arange(layout.steps) <= last[:, None]
        features = np.dstack([stepwise, reached])
        for channel in np.flatnonzero(self.rates.any(axis=0)):
            features[..., channel] = reached & self.events[channel].occurs(stepwise[..., channel])
        kernel = np.dstack([shifts + of_event, (of_any - np.square(shifts) / 2).sum(axis=2)])
        products = (spectra(features) * spectra(kernel)).sum(axis=2).T
        by_end = scipy.fft.irfft(products, padded(layout.steps))[:, : layout.steps]
        of_lasting = lasting @ lasting_means[0] - np.square(lasting_means).sum() / 2
        return np.asarray(log_sum(by_end + np.log(self.ends)) + of_lasting)


def _log_ratios(rates: Array, chances: Array) -> tuple[Array, Array]:
    """What every latent adds to the log of the density ratio, and what an event adds beyond that."""
    return np.log1p(-rates), np.log1p(rates / (1 - rates) / chances)


def _rates(frequencies: Array, chances: Array, deviation: Array) -> Array:
    """From the noisy frequencies of events, (steps, channels), to how often they are forced.

    Twice the arcsine of the root of a frequency has the same noise as the mean of a latent.
    """
    ordinary = 2 * np.arcsin(np.sqrt(chances))
    excess = 2 * np.arcsin(np.sqrt(np.clip(frequencies, 0, 1))) - ordinary
    cleaned = denoised(Layout(0, *excess.shape), excess.reshape(1, -1), deviation).reshape(excess.shape)
    cleaned_frequencies = np.square(np.sin(np.clip(ordinary + cleaned, ordinary, np.pi) / 2))
    return np.asarray(np.clip((cleaned_frequencies - chances) / (1 - chances), 0, LARGEST_RATE))
