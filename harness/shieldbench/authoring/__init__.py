"""Tools for the authors of plugins: a package to start from, and conformance checks."""
