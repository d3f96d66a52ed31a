"""Policies that were made elsewhere."""
