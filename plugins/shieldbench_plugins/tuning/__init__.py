"""Choosing a filter's settings by trying them on the belief."""
