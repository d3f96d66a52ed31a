"""Makers of policies, values, barriers and critics."""
