"""What the reinforcement learners share."""

from pydantic import Field, PositiveInt

from shieldbench import Learner, Model, Objective, Policy, Rng, Task, Training
from shieldbench_plugins.policies.visits import near_the_limit

START_STATES = 20_000


class EpisodicLearner(Learner):
    """Learns a policy from episodes of a fixed length."""

    objective: Objective = Field("reward", description="reward (eq. 49), cost (eq. 28), or peak: to brake")
    steps: PositiveInt = Field(400_000, description="environment steps")
    horizon: PositiveInt | None = Field(None, description="episode length; default 250 for reward, else 100")

    @property
    def episode_length(self) -> int:
        """`horizon`, or its default for the objective."""
        return self.horizon or (250 if self.objective == "reward" else 100)


class ReinforcementLearner(EpisodicLearner):
    """Learns on the belief, where episodes may start anywhere."""

    models: PositiveInt = Field(10, description="dynamics drawn from the belief to train on")
    starts: str | None = Field(None, description="a policy; 80% of episodes start where it nears a constraint")

    def training(self, task: Task, belief: Model, starts: Policy | None, rng: Rng) -> Training:
        """What to train on. `starts` is the policy that the parameter of that name gives."""
        states = near_the_limit(task, belief, starts, None, rng, START_STATES) if starts else None
        return Training(task, belief, self.objective, self.episode_length, belief.draw(rng, self.models), states)
