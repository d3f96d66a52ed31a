"""Jobs that compute a guarantee."""
