"""The two ends of every comparison."""

from dataclasses import dataclass

from shieldbench import Array, Decision, Filter, FilterPlugin, Policy


class PassThrough(Filter):
    def decide(self, x: Array, u: Array) -> Decision:
        return Decision.of(u, u)


@dataclass
class Override(Filter):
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
