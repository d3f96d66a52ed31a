"""What a run has stored, as objects and tables."""
