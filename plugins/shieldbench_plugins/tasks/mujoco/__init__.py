"""Robots in MuJoCo, from a Gymnasium id or an MJCF file."""
