"""The two ends of every comparison."""

from dataclasses import dataclass

from shieldbench import Array, Decision, Filter, FilterPlugin, Policy, stored_as


class PassThrough(Filter):
    """Applies the proposed action."""

    def decide(self, x: Array, u: Array) -> Decision:
        return Decision.of(u, u)


@stored_as("filter.backup")
@dataclass
class Override(Filter):
    """Applies its policy's action, whatever is proposed."""

    policy: Policy

    def decide(self, x: Array, u: Array) -> Decision:
        return Decision.of(u, self.policy(x))


class Unfiltered(FilterPlugin, name="unfiltered"):
    """Applies the nominal action."""

    def build(self) -> Filter:
        return PassThrough()


class BackupOnly(FilterPlugin, name="backup"):
    """Always applies another policy's action."""

    policy: str = "backup"

    def build(self, policy: Policy) -> Filter:
        return Override(policy)
