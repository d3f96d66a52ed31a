"""Fitting patterns to the latents of failed episodes, by weighted maximum likelihood (the cross-entropy method)."""

from dataclasses import replace

import numpy as np
import scipy

from shieldbench import Array
from shieldbench_plugins.evaluation.rare.denoising import denoised, smoothed_ends
from shieldbench_plugins.evaluation.rare.examples import Examples
from shieldbench_plugins.evaluation.rare.guesses import guesses
from shieldbench_plugins.evaluation.rare.layout import Layout
from shieldbench_plugins.evaluation.rare.patterns import Patterns, padded
from shieldbench_plugins.evaluation.rare.proposals import log_sum

FEWEST_PATTERNS = 2
MOST_PATTERNS = 10
ITERATIONS = 3
"""Of expectation and maximisation, before useless patterns are dropped and again after."""
LEAST_GAIN = 7.0
"""What a pattern must add to the log-likelihood."""
INERTIA = 5.0
"""In each iteration, a pattern's present form counts as this many examples."""
GUESSED_ENDS = 20.0
"""The ends of a new pattern are spread out as if they rested on this many examples."""
EVEN_SHARE = 0.3
"""Is dealt evenly among the patterns, since one that was just found may matter more than it seems."""
LARGEST_SHIFT = 12.0
"""The norm of a pattern. What lies further out has a probability under 1e-32."""
VARIANCES = (0.35, 16.0)
VARIANCE_NOISE = 2.0
"""How much more noise than a mean a variance is taken to have."""


def fit(examples: Examples, earlier: Patterns | None) -> Patterns:
    """Patterns under which the examples are likely, starting from the earlier ones and from some new guesses."""
    patterns = _with_guesses(earlier, examples)
    for _ in range(ITERATIONS):
        patterns = _improved(patterns, examples)
    patterns = _pruned(patterns, examples)
    for _ in range(ITERATIONS):
        patterns = _improved(patterns, examples)
    return _evened(patterns)


def _evened(patterns: Patterns) -> Patterns:
    totals = patterns.shares.sum(axis=1, keepdims=True)
    evened = (1 - EVEN_SHARE) * totals + EVEN_SHARE / len(patterns)
    return replace(patterns, shares=patterns.shares / totals * evened)


def _with_guesses(earlier: Patterns | None, examples: Examples) -> Patterns:
    layout = examples.layout
    explained = log_sum(log_sum(earlier.log_terms(examples))) if earlier else np.zeros(len(examples))
    means = guesses(examples, explained)
    lasts = np.bincount(examples.last, examples.weights, layout.steps)
    ends = smoothed_ends(lasts[None], np.array([GUESSED_ENDS]))
    guessed = Patterns(layout, means, np.ones_like(means), ends.repeat(len(means), axis=0) / len(means))
    return earlier.mixed(guessed, 0.3) if earlier else guessed


def _improved(patterns: Patterns, examples: Examples) -> Patterns:
    """One round of expectation and maximisation. What the examples do not show above their noise is dropped."""
    layout = examples.layout
    terms = _evened(patterns).log_terms(examples)
    credit = np.exp(np.maximum(terms - terms.max(axis=(1, 2), keepdims=True), -40))
    credit *= (examples.weights / credit.sum(axis=(1, 2)))[:, None, None]
    by_pattern = credit.sum(axis=2, dtype=float)
    mass = by_pattern.sum(axis=0)
    effective = np.square(mass) / np.square(by_pattern).sum(axis=0)
    seen, first, second = _moments(examples, credit / mass.astype(np.float32)[:, None])

    pace = effective / (effective + INERTIA)
    deviation = 1 / np.sqrt(effective + INERTIA)
    means = patterns.means + pace[:, None] * (first - seen * patterns.means)
    common = np.zeros((1, layout.size))
    common[:, : layout.lasting] = examples.weights @ examples.latents[:, : layout.lasting]
    common = denoised(layout, common, np.linalg.norm(examples.weights[None], axis=1))
    means = common + denoised(layout, means - common, deviation)
    means *= LARGEST_SHIFT / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), LARGEST_SHIFT)

    scatter = second - 2 * means * first + seen * np.square(means)
    excess = scatter - seen * patterns.variances
    level = _by_channel(layout, excess) / (_by_channel(layout, seen) + 1)
    variances = patterns.variances + pace[:, None] * (level + pace[:, None] * (excess - seen * level))
    variances = np.clip(1 + denoised(layout, variances - 1, VARIANCE_NOISE * deviation), *VARIANCES)

    shares = smoothed_ends(credit.sum(axis=0, dtype=float), effective)
    return Patterns(layout, means, variances, np.maximum(shares / shares.sum(), 1e-30))


def _by_channel(layout: Layout, rows: Array) -> Array:
    """The sum of each channel at every one of its steps, and zero for the lasting entries, (k, size)."""
    lasting, stepwise = layout.split(rows)
    return layout.join(np.zeros_like(lasting), np.broadcast_to(stepwise.sum(axis=1, keepdims=True), stepwise.shape))


def _moments(examples: Examples, credit: Array) -> tuple[Array, Array, Array]:
    """For each entry of each pattern, the sums of 1, of the latents and of their squares, (k, size) each.

    Args:
        examples: Give the latents.
        credit: The weight of each example, pattern and end in those sums, (n, k, steps).
    """
    layout = examples.layout
    length = padded(layout.steps)
    products = np.ascontiguousarray(scipy.fft.rfft(credit, length).transpose(2, 1, 0)) @ examples.spectra.conj()
    by_lag = scipy.fft.irfft(products, length, axis=0)[: layout.steps].swapaxes(0, 1).astype(float)
    first, second = np.split(by_lag[..., :-1], 2, axis=2)
    lasting_first, lasting_second = np.split(credit.sum(axis=2).T @ examples.lasting, 2, axis=1)
    seen = layout.join(np.ones_like(lasting_first), np.broadcast_to(by_lag[..., -1:], first.shape))
    return seen, layout.join(lasting_first, first), layout.join(lasting_second, second)


def _pruned(patterns: Patterns, examples: Examples) -> Patterns:
    """Drop one pattern after another while the rest explain the examples nearly as well."""
    totals = patterns.shares.sum(axis=1)
    patterns = replace(patterns, shares=patterns.shares / totals[:, None])
    logs = log_sum(patterns.log_terms(examples)).astype(float)
    likelihoods = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -100))
    kept: Array = np.ones(len(patterns), bool)
    while kept.sum() > FEWEST_PATTERNS:
        without_each = kept & (np.arange(len(kept)) != np.flatnonzero(kept)[:, None])
        shares, fits = _refitted((totals + 1e-3) * np.vstack([without_each, kept]), likelihoods, examples.counts)
        best = fits[:-1].argmax()
        if fits[-1] - fits[best] > LEAST_GAIN and kept.sum() <= MOST_PATTERNS:
            break
        kept = without_each[best]
        totals = shares[best]
    shares = (patterns.shares * (totals[:, None] + 1e-12))[kept]
    return Patterns(patterns.layout, patterns.means[kept], patterns.variances[kept], shares / shares.sum())


def _refitted(shares: Array, likelihoods: Array, counts: Array) -> tuple[Array, Array]:
    """Improve several mixtures of the same patterns, and give their log-likelihoods.

    Args:
        shares: Of the patterns in each mixture, (mixtures, k).
        likelihoods: Of each example under each pattern, (n, k).
        counts: How often each example counts, (n,).
    """
    for _ in range(2):
        shares = shares * ((counts / (shares @ likelihoods.T)) @ likelihoods)
        shares /= shares.sum(axis=1, keepdims=True)
    return shares, np.log(shares @ likelihoods.T) @ counts
