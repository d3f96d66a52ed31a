"""The pilot: learning a proposal under which failures are common, by annealing the size of the noise."""

import numpy as np

from shieldbench import Rng
from shieldbench_plugins.evaluation.rare.examples import Examples
from shieldbench_plugins.evaluation.rare.learned import Learned, proposal_from
from shieldbench_plugins.evaluation.rare.proposals import Mixture, Proposal
from shieldbench_plugins.evaluation.rare.simulator import SimulatedEpisodes, Simulator

SCALES = 1.25 ** np.arange(1, 9)
"""Factors on all latents that are tried in turn, until `COMMON` of the episodes fail."""
COMMON = 0.1
COOLING = 1.4
"""The most that the factor falls by from one stage to the next."""
STAGE_SHARE = 0.05
"""Of the budget."""
STAGE_EPISODES = (25, 10_000)
STAGE_LATENTS = 20_000_000
STAGES_AT_TRUE_SIZE = 3
ENOUGH_EXAMPLES = 40
"""Effective ones. With fewer the pilot goes on, as long as it leaves `FINAL_SHARE` of the budget."""
FINAL_SHARE = 0.4
EXPLORING = 0.25
"""The share of the pilot that looks for other ways to fail. The final sample has half of it."""


def adapt(simulator: Simulator, rng: Rng) -> Proposal | None:
    """Spend about half of the budget. None if no episode failed at the true size of the noise.

    A failure needs about the same push whatever the size of the noise around it. So patterns that are learned
    where failures are common serve the next stage, at less noise.
    """
    layout = simulator.layout
    fitting_memory = STAGE_LATENTS / (layout.size + layout.steps)
    size = int(min(np.clip(STAGE_SHARE * simulator.budget, *STAGE_EPISODES), fitting_memory))
    first_scale = _first_scale(simulator, max(10, size // 8), rng)
    coolings = max(3, int(np.ceil(np.log(first_scale) / np.log(COOLING))))
    learned: Learned | None = None
    for stage in range(coolings if first_scale > 1 else 0):
        scale = first_scale ** (1 - stage / coolings)
        examples, _ = _stage(simulator, size if stage else size * 3 // 2, learned, scale, rng)
        learned = Learned.fit(examples, learned and learned.reweighed(examples))
        learned = learned and learned.for_less_noise(first_scale ** (1 / coolings))

    failures = None
    stages = 0
    while simulator.left - size >= FINAL_SHARE * simulator.budget / (1 if failures else 2):
        examples, have_failed = _stage(simulator, size, learned, 1.0, rng)
        learned = learned and learned.reweighed(examples)
        if have_failed:
            failures = (failures + examples if failures else examples).thinned(rng)
            examples = failures
        learned = Learned.fit(examples, learned)
        stages += 1
        if stages >= STAGES_AT_TRUE_SIZE and failures and failures.effective >= ENOUGH_EXAMPLES:
            break
    return proposal_from(learned, layout, 1.0, EXPLORING / 2) if failures else None


def _stage(simulator: Simulator, size: int, learned: Learned | None, scale: float, rng: Rng) -> tuple[Examples, bool]:
    """Run episodes with all latents multiplied by `scale`. Gives the examples, and whether they are failures."""
    layout = simulator.layout
    proposal = proposal_from(learned, layout, scale, EXPLORING)
    latents = np.vstack([proposal.sample(rng, n) for n in simulator.batches(size)])
    outcomes = simulator.run(scale * latents)
    level = _level(outcomes)
    rows = outcomes.least < level
    last = outcomes.first_below(level)[rows]
    relevant = layout.until(latents[rows], last)
    examples = Examples(layout, relevant, last, -proposal.log_ratio(relevant, last))
    is_novel = learned is not None and Mixture(layout, [(1.0, learned.patterns)]).log_ratio(relevant, last) < 0
    return examples.thinned(rng, is_novel), level == 0


def _first_scale(simulator: Simulator, episodes: int, rng: Rng) -> float:
    """The least factor at which failures are common, or else near their most common; 1 if none helps."""
    rates = []
    for scale in SCALES:
        if simulator.left < simulator.budget / 2:
            break
        rates.append(simulator.run(scale * simulator.layout.sample(rng, episodes)).failed.mean())
        if rates[-1] >= COMMON:
            return float(scale)
    return float(SCALES[np.argmax(np.array(rates) >= max(rates) / 2)]) if any(rates) else 1.0


def _level(outcomes: SimulatedEpisodes) -> float:
    """The margin under which an episode is worth learning from: zero, unless too few have failed."""
    if outcomes.failed.sum() >= max(3, 0.005 * len(outcomes.least)):
        return 0.0
    return max(0.0, float(np.quantile(outcomes.least, COMMON, method="higher")))
