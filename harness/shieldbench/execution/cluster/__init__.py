"""The one part of the core that touches Ray."""

from shieldbench.execution.cluster.pool import Pool
from shieldbench.execution.cluster.session import Session, connect

__all__ = ["Pool", "Session", "connect"]
