"""Filters outside the benchmark: exported to a folder, and applied to a Gymnasium environment."""
