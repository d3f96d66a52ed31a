"""A task on which every guarantee can be proved."""
