"""Control problems with constraints."""
