"""A point robot among hazards."""
