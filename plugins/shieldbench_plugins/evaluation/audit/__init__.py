"""Measures, on the plant, the event that a filter's claim is about."""
