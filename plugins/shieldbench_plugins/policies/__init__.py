"""Policies: written by hand, trained, or imported."""
