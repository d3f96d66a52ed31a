"""Guarantees, as plain functions and as entries under `certify`, and the audit of claims."""
