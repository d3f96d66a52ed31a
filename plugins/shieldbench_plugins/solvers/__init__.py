"""Searches for the nearest action that meets a risk constraint."""
