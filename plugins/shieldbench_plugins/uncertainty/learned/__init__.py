"""Beliefs that are fitted to the plant's transitions (Assumption 1)."""
