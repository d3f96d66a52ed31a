"""Small control problems with hand-written equations."""
