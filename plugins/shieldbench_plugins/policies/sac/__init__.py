"""Soft actor-critic on a lean path through RLlib."""
