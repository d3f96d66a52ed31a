"""Failures that are too rare to count: how often they happen, and the likeliest way."""
