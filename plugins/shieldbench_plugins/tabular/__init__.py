"""Learners for tasks with finitely many states and actions."""
