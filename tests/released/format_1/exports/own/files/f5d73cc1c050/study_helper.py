"""A user's helper module, which the plugin file beside it imports."""

from dataclasses import dataclass

import numpy as np

import shieldbench as sb


class Wall(sb.Parameters):
    place: float = 0.3


@dataclass(frozen=True)
class Room(sb.Barrier):
    wall: Wall
    weights: sb.Array

    def __call__(self, x: sb.Array) -> sb.Array:
        return self.wall.place - np.abs(x @ self.weights)
