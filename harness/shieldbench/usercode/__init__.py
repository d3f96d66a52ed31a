"""Importing users' code so that no two plugins, runs or sides of a job share a module by accident."""
