"""RLlib's own algorithms."""
