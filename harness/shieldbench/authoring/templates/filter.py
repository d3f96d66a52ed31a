from dataclasses import dataclass

import shieldbench as sb


@dataclass
class MyPluginFilter(sb.SimpleFilter):
    models: sb.Sample
    value: sb.Value
    limit: float

    def choose(self, x: sb.Array, u: sb.Array) -> tuple[sb.Array, bool]:
        """For one state, (state,), and action, (action,): the action to apply, and whether it is safe."""
        for action in (u, self.value.backup(x[None])[0]):
            outcomes = self.models.step(x[None], action[None])[0]  # a next state per model
            if self.value(outcomes).max() <= self.limit:
                return action, True
        return action, False  # infeasible: the backup acts all the same


class MyPlugin(sb.FilterPlugin, name="my-plugin"):
    """Hands over to the backup policy unless the next state is safe on every sampled model."""

    models: int = 20
    margin: float = 0.0

    def build(self, belief: sb.Model, value: sb.Value, rng: sb.Rng) -> sb.Filter:
        limit = value.threshold - value.slack - self.margin
        return MyPluginFilter(belief.sample(rng, self.models), value, limit)
