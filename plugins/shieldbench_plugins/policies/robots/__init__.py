"""Ready-made controllers for arms and multirotors in a `mujoco` task."""
