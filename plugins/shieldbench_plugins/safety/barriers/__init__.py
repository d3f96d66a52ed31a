"""Barriers from formulas and from linear regulators."""
