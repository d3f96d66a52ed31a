"""Numerical tools that know nothing of tasks or filters."""
