"""What the pilot has learned of the ways to fail, and the proposal that follows from it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import scipy

from shieldbench import Array
from shieldbench_plugins.evaluation.rare.bursts import Bursts
from shieldbench_plugins.evaluation.rare.examples import Examples
from shieldbench_plugins.evaluation.rare.fitting import fit
from shieldbench_plugins.evaluation.rare.jumps import Jumps
from shieldbench_plugins.evaluation.rare.layout import Layout
from shieldbench_plugins.evaluation.rare.patterns import Patterns
from shieldbench_plugins.evaluation.rare.proposals import Mixture, Proposal, Widened
from shieldbench_plugins.evaluation.rare.pulses import Pulses

FIRST_SHARES = np.array([0.55, 0.15, 0.3])
LEAST_SHARES = np.array([0.25, 0.05, 0.05])
"""Of patterns, jumps and bursts. Only the patterns can hold several ways to fail."""
WIDENED_SHARE = 0.02
LASTING_FACTOR = 3.5
LASTING_SHARE = 0.3
"""Of the exploring episodes, for failures that take several unusual parameters or starts at once."""


@dataclass(frozen=True)
class Learned:
    """Three descriptions of the same failures, each with its share of the proposal."""

    patterns: Patterns
    jumps: Jumps
    bursts: Bursts
    shares: Array = field(default_factory=FIRST_SHARES.copy)

    @classmethod
    def fit(cls, examples: Examples, earlier: Self | None) -> Self | None:
        """Improve on what was learned earlier, if there are examples."""
        if not examples:
            return earlier
        patterns = fit(examples, earlier.patterns if earlier else None)
        jumps = earlier.jumps if earlier else Jumps.first_guess(examples.layout)
        shares = earlier.shares if earlier else FIRST_SHARES
        return cls(patterns, jumps.fitted(examples), Bursts.fit(examples), shares)

    def reweighed(self, unseen: Examples) -> Self:
        """With the shares that best explain examples to which nothing has been fitted yet."""
        if not unseen:
            return self
        parts: list[Proposal] = [self.patterns, self.jumps, self.bursts]
        logs = np.column_stack([part.log_ratio(unseen.latents, unseen.last) for part in parts])
        shares = FIRST_SHARES
        for _ in range(10):
            best = unseen.weights @ scipy.special.softmax(logs + np.log(shares), axis=1)
            shares = np.maximum(best, LEAST_SHARES)
        return replace(self, shares=shares / shares.sum())

    def for_less_noise(self, factor: float) -> Self:
        return replace(
            self,
            patterns=self.patterns.hedged(factor),
            jumps=self.jumps.stronger(factor),
            bursts=self.bursts.stronger(factor),
        )


def proposal_from(learned: Learned | None, layout: Layout, scale: float, exploring: float) -> Proposal:
    """Its fixed parts bound every weight by 50, and reach the ways to fail that have been overlooked.

    Args:
        learned: None before the first failure.
        layout: Of the latents.
        scale: The factor by which the latents will be multiplied.
        exploring: The share of episodes that look for other ways to fail.
    """
    pulses = Pulses(layout, scale)
    if learned is None:
        return Mixture(layout, [(0.6, Widened(layout)), (0.4, pulses)])
    parts: list[tuple[float, Proposal]] = [(WIDENED_SHARE, Widened(layout, size, size)) for size in (1, 1.15, 1.4)]
    of_lasting = LASTING_SHARE * exploring * (layout.lasting > 1)
    parts.append((exploring - of_lasting, pulses))
    if of_lasting:
        parts.append((of_lasting, Widened(layout, max(1, LASTING_FACTOR / scale), 1)))
    rest = 1 - sum(share for share, _ in parts)
    parts += zip(
        rest * learned.shares, [learned.patterns.or_never_narrow(), learned.jumps, learned.bursts], strict=True
    )
    return Mixture(layout, parts)
