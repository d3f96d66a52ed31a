"""A safety filter that learns from its own prediction errors how far to trust its model."""
