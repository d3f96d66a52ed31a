"""Metrics, probes and certifiers: what judges a filter."""
