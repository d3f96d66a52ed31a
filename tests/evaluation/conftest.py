from plateau import plateau  # noqa: F401
