"""Sensors, and the estimators that deal with them and with delay."""
