"""Judges filters against the true safe set, and by the freedom that they leave."""
